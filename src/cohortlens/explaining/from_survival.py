"""Our models of a time to an event: forests in risk, and the others in the event's log hazard."""

from dataclasses import replace
from typing import Any

import numpy as np

from cohortlens.arrays import Ints
from cohortlens.explaining.forms import LOG_HAZARD, RISK, Form, LinearForm, SumForm, TreeForm
from cohortlens.learners.summed_trees import SummedTrees
from cohortlens.learners.survival.blend_model import ScaledForest, SurvivalBlendModel
from cohortlens.learners.survival.cox import CoxModel
from cohortlens.learners.survival.leaves import SurvivalForestModel


def score_only(model: Any) -> Any:
    """Return a survival forest without its risks over time, and any other model as it is."""
    return model.with_outputs([0]) if isinstance(model, SurvivalForestModel) else model


def with_outputs(model: Any, places: Ints) -> SurvivalForestModel | ScaledForest | None:
    """Return the survival forest that a model is or holds, with only these outputs."""
    if isinstance(model, SurvivalBlendModel):
        return ScaledForest(model.scaling, model.forest.grown.with_outputs(places))
    return model.with_outputs(places) if isinstance(model, SurvivalForestModel) else None


def form_of(model: Any) -> Form | None:
    if isinstance(model, SurvivalForestModel):
        return TreeForm(model.trees, RISK, model.predict)
    if isinstance(model, ScaledForest):
        trees = model.grown.trees
        flat = np.zeros((model.scaling.medians.size, trees.value.shape[1]))
        return SumForm(model.scaling.apply, flat, flat, trees, RISK, model.predict)
    if isinstance(model, SurvivalBlendModel):
        return SumForm(model.scaling.apply, *model.terms(), LOG_HAZARD, model.log_hazard)
    if isinstance(model, CoxModel):
        return LinearForm(model.slopes[:1].T, LOG_HAZARD, model.log_hazard)
    if isinstance(model, SummedTrees) and model.baselines is not None:
        trees = model.trees._replace(value=model.trees.value[:, :1].copy())
        return TreeForm(trees, LOG_HAZARD, replace(model, trees=trees).scores)
    if hasattr(model, "event_booster"):  # asking for its class would load XGBoost
        from cohortlens.explaining import from_xgboost

        converted = from_xgboost.convert(model.event_booster)  # its rows need no recoding
        return replace(converted.form, units=LOG_HAZARD) if converted else None
    return None
