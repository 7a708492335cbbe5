"""scikit-survival's trees, forests, boosting and Cox model, read from their attributes alone."""

from functools import partial
from typing import Any

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.errors import CohortError
from cohortlens.explaining.converted import Converted
from cohortlens.explaining.forms import LOG_HAZARD, PREDICTION, RISK, LinearForm, TreeForm
from cohortlens.explaining.from_sklearn import boosted_trees, trees_of

_HAZARD, _SURVIVAL = 0, 1  # a node's value is (n_times, 2)
_ROWS_AT_ONCE = 1024  # its own methods hold every row's whole curve


def _is_a(model: Any, *names: str) -> bool:
    return any(kind.__name__ in names for kind in type(model).__mro__)


def is_forest(model: Any) -> bool:
    return _is_a(model, "SurvivalTree", "RandomSurvivalForest", "ExtraSurvivalTrees")


def _members(model: Any) -> list[Any]:
    return [member.tree_ for member in getattr(model, "estimators_", [model])]


def convert(model: Any) -> Converted | None:
    """Explain `predict`. A forest's is its cumulative hazard, summed over the events' times."""
    if _is_a(model, "GradientBoostingSurvivalAnalysis") and model.loss == "coxph":
        trees = boosted_trees(model, getattr(model, "_scale", 1.0))  # which dropout leaves
        return Converted(TreeForm(trees, LOG_HAZARD, model.predict))
    if _is_a(model, "CoxPHSurvivalAnalysis"):
        return Converted(LinearForm(model.coef_[:, None], LOG_HAZARD, model.predict))
    if not is_forest(model):
        return None
    members = _members(model)
    summed = np.ones(1) if model.low_memory else model.is_event_time_.astype(float)
    value = np.concatenate([member.value[:, :, _HAZARD] @ summed for member in members])
    trees = trees_of(members, value[:, None] / len(members))
    return Converted(TreeForm(trees, PREDICTION, model.predict))


def _risks(model: Any, n_passed: Ints, rows: Any) -> Floats:
    parts = (
        rows[start : start + _ROWS_AT_ONCE] for start in range(0, rows.shape[0], _ROWS_AT_ONCE)
    )
    curves = (model.predict_survival_function(part, return_array=True) for part in parts)
    return np.vstack([(1 - each[:, n_passed - 1]) * (n_passed > 0) for each in curves])


def risks_at(model: Any, times: Any) -> Converted:
    """Explain one minus the survival function, at each of these times."""
    if model.low_memory:
        raise CohortError(
            "A forest fitted with low_memory=True has no risks over time. Leave out times, or fit "
            "it without that."
        )
    wanted, last = np.atleast_1d(times), model.unique_times_[-1]
    is_list = wanted.dtype.kind in "fiu" and wanted.ndim == 1 and wanted.size
    if not (is_list and np.all((wanted >= 0) & (wanted <= last))):
        raise CohortError(f"times must be numbers from 0 to the longest follow-up, {last:g}.")
    members, n_passed = _members(model), np.searchsorted(model.unique_times_, wanted, "right")
    survival = np.concatenate([member.value[:, n_passed - 1, _SURVIVAL] for member in members])
    trees = trees_of(members, (1 - survival) * (n_passed > 0) / len(members))
    return Converted(TreeForm(trees, RISK, partial(_risks, model, n_passed)))
