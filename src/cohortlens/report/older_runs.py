"""Figures and texts that the report gives, and that runs of 0.2.0 did not store."""

from dataclasses import replace

import pandas as pd

from cohortlens.report.words import value_description
from cohortlens.results import MarkersResults, Results, SelectResults, ValueResults
from cohortlens.results.summaries import CohortSummary

_MODELS = {
    "forest": "a random forest of 50 Gini trees (Breiman, 2001)",
    "logistic": "L2 logistic regression (C = 1) on standardised features",
    "xgboost": "XGBoost (100 rounds, depth 6, learning rate 0.3, subsample 0.6)",
}
_REMOVAL_RULE = (
    "A subject was removed if a blend of out-of-bag predictions from two forests and a logistic "
    "model favoured another class by more than 0.15, both before and after correcting for class "
    "sizes. No one was removed unless 5% of subjects met that rule, or 1.5% by a margin of 0.7, "
    "and no class lost more than half."
)


def with_methods(results: Results) -> Results:
    """Describe the model and the removal rule as 0.2.0 had them, whatever they are now."""
    if not isinstance(results, ValueResults | SelectResults) or results.methods.model:
        return results
    texts = {
        "model": _MODELS.get(results.summary.model, results.summary.model),
        "valuation": value_description(results),
        "removal_rule": _REMOVAL_RULE,
    }
    whole: Results = results
    return replace(whole, methods=results.methods.model_copy(update=texts))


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
