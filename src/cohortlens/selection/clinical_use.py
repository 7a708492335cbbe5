"""Decision curves and subgroups' scores, for any predictions whose outcomes are known."""

import numpy as np
import pandas as pd

from cohortlens.arrays import Ints
from cohortlens.cohort.model import Cohort
from cohortlens.outcomes import Outcome
from cohortlens.seeds import Seed
from cohortlens.selection.audit import LEAST_GROUP, groups_of
from cohortlens.selection.evaluation import BASE, SELECTED
from cohortlens.stats.intervals import interval_columns
from cohortlens.stats.performance import Predictions, ScoredRows


def subgroup_scores(
    outcome: Outcome,
    groups: dict[str, pd.Series],
    predictions: Predictions,
    rows: ScoredRows,
    seed: Seed,
) -> pd.DataFrame:
    """Return a row for every group, and one without a `group` for those who lack the variable.

    A group that is too small, or has one outcome only, has no scores.
    """
    table = []
    for variable, column in groups.items():
        named = {str(group): column == group for group in column.cat.categories}
        for group, mask in (*named.items(), (None, column.isna())):
            if not (members := np.flatnonzero(mask)).size:
                continue
            part = rows.take(members)
            row: dict[str, object] = {
                "variable": variable,
                "group": group,
                "subjects": part.n_subjects(),
            }
            if part.n_subjects() >= LEAST_GROUP and np.unique(part.labels).size > 1:
                row["second_class"] = outcome.fewest_in_a_group(part)
                for name, score in outcome.scores(predictions.take(members), part, seed).items():
                    row |= zip(interval_columns(name), score, strict=True)
            table.append(row)
    figures = interval_columns(*outcome.score_names)
    columns = ["variable", "group", "subjects", *figures, "second_class"]
    return pd.DataFrame(table, columns=columns).astype({"group": "str"})


def clinical_use(
    cohort: Cohort, rows: Ints, scored: ScoredRows, models: dict[str, Predictions], seed: Seed
) -> dict[str, pd.DataFrame]:
    """Return `subgroup_scores`, and `thresholds` if the outcome has risks.

    `models` hold predictions for `rows` of the cohort: the selected model's, and the base model's
    if there is one.
    """
    outcome, groups = cohort.outcome, groups_of(cohort, rows, scored.subjects)
    tables = {"subgroup_scores": subgroup_scores(outcome, groups, models[SELECTED], scored, seed)}
    shown = {name: models[name] for name in (SELECTED, BASE) if name in models}
    if (thresholds := outcome.thresholds(shown, scored, seed)) is not None:
        tables["thresholds"] = thresholds
    return tables
