"""A run's results, less whatever rests on too few people. The report is written from these.

This happens when the report is drawn, so the stored tables stay whole and older runs gain it too.
"""

from dataclasses import replace

from cohortlens.report.shareable import cohort, markers, selection, sites
from cohortlens.results import MarkersResults, PredictResults, Results, SelectResults
from cohortlens.stats.privacy import too_few


def shareable(results: Results) -> Results:
    shown = results
    match results:
        case SelectResults():
            shown = replace(results, tables=selection.tables(results))
        case MarkersResults():
            skipped = markers.reasons(results.summary.skipped)
            summary = results.summary.model_copy(update={"skipped": skipped})
            shown = replace(results, summary=summary, tables=markers.tables(results))
        case PredictResults() if too_few(results.cohort.n_subjects):
            unchecked = results.tables.feature_check[:0]
            shown = replace(results, tables=replace(results.tables, feature_check=unchecked))
    external = cohort.shareable(results.external) if results.external else None
    return replace(cohort.shareable(sites.shareable(shown)), external=external)
