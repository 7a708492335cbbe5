"""Each kind of model that may be passed on, and how it is made fit for that."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.errors import CohortError
from cohortlens.explaining.forms import TreeForm
from cohortlens.kernels.trees import LEAF, Trees, predict_trees
from cohortlens.learners.base import Model
from cohortlens.learners.blend.model import TREE_MEMBERS, BlendModel
from cohortlens.learners.foreign import CheckedModel
from cohortlens.learners.forest import ForestModel
from cohortlens.learners.logistic import LogisticModel
from cohortlens.learners.ridge import RidgeModel
from cohortlens.learners.summed_trees import SummedTrees
from cohortlens.learners.survival.blend_model import SurvivalBlendModel
from cohortlens.learners.survival.cox import CoxModel
from cohortlens.sharing.trees import off_rare_values, pruned, sum_of


@dataclass(frozen=True, eq=False)
class Learnt:
    """The encoded rows that a model learnt from.

    The `blanked` columns are rare categories. They are constant here, and zero in the export.
    """

    rows: Floats
    people: Ints
    blanked: Bools

    @property
    def constants(self) -> Floats:
        return np.asarray(self.rows[0] * self.blanked)


def shared_model(model: Any, learnt: Learnt) -> Model:
    rows, people = learnt.rows, learnt.people
    match model:
        case BlendModel():
            scaled = model.scaling.apply(rows)
            trees = {key: off_rare_values(model.parts[key], scaled, people) for key in TREE_MEMBERS}
            return replace(model, parts=model.parts | trees)
        case SurvivalBlendModel():
            scaled = model.scaling.apply(rows)
            return replace(
                model,
                boosted=off_rare_values(model.boosted, scaled, people),
                bagged=off_rare_values(model.bagged, scaled, people),
            )
        case ForestModel():
            return replace(model, trees=pruned(model.trees, rows, people))
        case LogisticModel() | RidgeModel():
            slopes, intercepts = model.coefficients[:-1], model.coefficients[-1]
            parts = [slopes * ~learnt.blanked[:, None], intercepts + learnt.constants @ slopes]
            return replace(model, coefficients=np.vstack(parts))
        case CoxModel():
            shift = model.slopes @ (learnt.constants - model.centre * learnt.blanked)
            baselines = model.baselines * np.exp(shift)[:, None]
            return CoxModel(
                model.slopes * ~learnt.blanked, model.centre * ~learnt.blanked, baselines
            )
        case CheckedModel() if hasattr(model.model, "native"):
            return SummedTrees(_boosted(model.model.native, learnt), model.n_outputs)
    if hasattr(model, "event_booster"):  # asking for its class would load XGBoost
        by_cause = (_boosted(booster, learnt) for booster in model.boosters)
        pairs = zip(by_cause, np.eye(len(model.boosters)), strict=True)
        both = sum_of([each._replace(value=each.value * cause) for each, cause in pairs])
        return SummedTrees(both, 1 + model.baselines.shape[1], model.baselines)
    raise CohortError(f"A {type(model).__name__} has no form that is safe to export.")


def _boosted(booster: Any, learnt: Learnt) -> Trees:
    """XGBoost's own files also hold each node's sums, and cut at people's own values."""
    from cohortlens.explaining import from_xgboost

    converted, row = from_xgboost.convert(booster), learnt.rows[:1]
    form = converted and converted.form
    assert isinstance(form, TreeForm)
    start = form.output(row).ravel() - predict_trees(form.trees, row.astype(np.float32))[0]
    trees = pruned(form.trees, learnt.rows, learnt.people)
    first_leaves = np.flatnonzero(trees.feature[: [*trees.roots, None][1]] == LEAF)
    trees.value[first_leaves] += start
    return trees
