"""Figures that the report gives, and that runs of 0.2.0 did not store."""

from dataclasses import replace

import pandas as pd

from cohortlens.results import MarkersResults, Results, SelectResults
from cohortlens.results.summaries import CohortSummary


def _commonest_share(cohort: CohortSummary, rows: pd.DataFrame) -> float:
    if cohort.kaplan_meier_risk:  # scores are then weighted to match this risk
        return max(cohort.kaplan_meier_risk[0], 1 - cohort.kaplan_meier_risk[0])
    return float(rows["label"].value_counts(normalize=True).max())


def with_commonest_class(results: Results) -> Results:
    """Put the accuracy of guessing the commonest class below each accuracy that lacks it."""
    if not isinstance(results, SelectResults | MarkersResults):
        return results
    table = results.tables.performance
    guesses = table[table["metric"] == "accuracy"]
    if guesses.empty or (table["metric"] == "commonest_class").any():
        return results
    guesses = guesses.drop(columns=["low", "high"]).assign(
        metric="commonest_class",
        estimate=_commonest_share(results.cohort, results.tables.predictions),
    )
    if external := results.external:
        share = _commonest_share(external.cohort, external.predictions)
        guesses.loc[guesses["cohort"] == "external", "estimate"] = share
    table = pd.concat([table, guesses]).sort_index(kind="stable").reset_index(drop=True)
    whole: Results = results
    return replace(whole, tables=replace(results.tables, performance=table))
