"""What may be said about a model's check on another cohort."""

from dataclasses import replace
from typing import TypeVar

import pandas as pd

from cohortlens.report.outcomes import presenter_of
from cohortlens.report.shareable import clinical_use
from cohortlens.report.shareable.people import calibration_of
from cohortlens.results import ValidateResults
from cohortlens.results.summaries import CohortSummary
from cohortlens.results.tables import CheckTables, ValidateTables
from cohortlens.stats.privacy import LEAST_PEOPLE, too_few, withheld

AnyChecks = TypeVar("AnyChecks", bound=CheckTables)


def checks(stored: AnyChecks, rows: pd.DataFrame, cohort: CohortSummary) -> AnyChecks:
    """`rows` are the cohort's predictions."""
    presenter = presenter_of(cohort)
    thin, unscored = presenter.withheld_outputs(rows), presenter.too_few_to_score(rows)

    def scored(table: pd.DataFrame | None) -> pd.DataFrame | None:
        if table is None or unscored:
            return None
        return table[~table["class"].isin(thin)] if "class" in table else table

    shown = {name: scored(getattr(stored, name)) for name in vars(CheckTables())}
    if (table := shown["calibration"]) is not None:
        shown["calibration"] = calibration_of(table, rows, presenter)
    if (table := shown["risk_groups"]) is not None:
        shown["risk_groups"] = table[table["at_risk"] >= LEAST_PEOPLE]
    if (table := shown["thresholds"]) is not None:
        shown["thresholds"] = clinical_use.thresholds(table)
    if (table := shown["subgroup_scores"]) is not None:
        shown["subgroup_scores"] = clinical_use.subgroup_scores(
            table, presenter.outcome.headline_name
        )
    if (table := stored.shift) is not None and not too_few(cohort.n_subjects):
        hidden = table.groupby("feature")["people"].transform(withheld).astype(bool)
        shown["shift"] = table[~hidden]
    return replace(stored, **shown)


def tables(results: ValidateResults) -> ValidateTables:
    stored, presenter = results.tables, presenter_of(results.cohort)
    rows, scores = stored.predictions, stored.performance
    hidden = scores["class"].isin(presenter.withheld_outputs(rows))
    return replace(
        checks(stored, rows, results.cohort),
        performance=scores[~(hidden | presenter.too_few_to_score(rows))],
        feature_check=stored.feature_check[: 0 if too_few(results.cohort.n_subjects) else None],
    )
