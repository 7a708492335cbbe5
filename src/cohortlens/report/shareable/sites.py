"""What may be said about each site."""

from dataclasses import replace

from cohortlens.report.outcomes import presenter_of
from cohortlens.results import Results
from cohortlens.results.tables import PredictionTables, SiteTables
from cohortlens.stats.privacy import withheld


def shareable(results: Results) -> Results:
    """Drop the sites with a small group, and those that would give its outcomes back."""
    if not isinstance(tables := results.tables, SiteTables) or (rows := tables.sites) is None:
        return results
    if isinstance(tables, PredictionTables) and presenter_of(results.cohort).too_few_to_score(
        tables.predictions
    ):
        summary = results.summary.model_copy(update={"sites": None})
        return replace(results, summary=summary, tables=replace(tables, sites=None))
    by_site = rows.groupby("site", sort=False)
    people = by_site["people"].agg(list)
    counts = [[size, *own] for size, own in zip(by_site["subjects"].first(), people, strict=True)]
    shown = rows[rows["site"].isin(people.index[~withheld(counts)])]
    return replace(results, tables=replace(tables, sites=shown))
