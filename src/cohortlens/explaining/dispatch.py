"""Find a model's converter. A library is imported only if the model comes from it."""

from collections.abc import Callable
from dataclasses import replace
from math import nan
from typing import Any

from cohortlens.arrays import Floats
from cohortlens.errors import CohortError
from cohortlens.explaining import from_lightgbm, from_survival
from cohortlens.explaining.converted import Converted, class_units
from cohortlens.explaining.forms import (
    LOG_ODDS,
    PREDICTION,
    PROBABILITY,
    SCORE,
    Form,
    LinearForm,
    SumForm,
    TreeForm,
)
from cohortlens.explaining.over_gaps import GapForm
from cohortlens.learners.averaging import AveragingForest
from cohortlens.learners.blend.model import BlendModel
from cohortlens.learners.foreign import CheckedModel
from cohortlens.learners.forest import ForestModel
from cohortlens.learners.logistic import LogisticModel
from cohortlens.learners.ridge import RidgeModel
from cohortlens.learners.summed_trees import SummedTrees


def _libraries(model: Any) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(model).__mro__}


def _unwrapped(model: Any) -> tuple[list[Any], Any]:
    """Return the transformers that rows pass through, and the estimator that they reach."""
    while hasattr(model, "best_estimator_"):
        model = model.best_estimator_
    if type(model).__name__ == "FrozenEstimator":
        return _unwrapped(model.estimator)
    if type(model).__module__ != "sklearn.pipeline" or not hasattr(model, "steps"):
        return [], model
    *before, last = (step for _, step in model.steps)
    further, last = _unwrapped(last)
    return [step for step in before if step not in (None, "passthrough")] + further, last


def features_of(model: Any, given: list[str]) -> tuple[list[str] | None, int | None]:
    """Return the names of the model's features and their number, each if the model knows it."""
    steps, last = _unwrapped(model)
    first = steps[0] if steps else last
    libraries = _libraries(first)
    if "lightgbm" in libraries:
        return from_lightgbm.features_of(first, given)
    if "catboost" in libraries:
        names = first.feature_names_
        return None if names == list(map(str, range(len(names)))) else names, len(names)
    names = getattr(first, "feature_names_in_", getattr(first, "feature_names", None))
    return None if names is None else list(map(str, names)), getattr(first, "n_features_in_", None)


def convert(model: Any, missing: float | None = None, times: Any = None) -> Converted | None:
    """Return the model as trees, a linear function or their sum, if it is one.

    `missing` is the number that an XGBoost model takes as missing. With `times`, a survival
    forest's outputs are its risks at those.
    """
    steps, last = _unwrapped(model)
    if missing is not None and "xgboost" not in _libraries(last):
        raise CohortError(
            f"Only XGBoost takes a number as missing, not a {type(last).__name__}. Leave out "
            "missing, and give the rows as the model's predict takes them."
        )
    converted = _estimator(last, missing) if times is None else _over_time(last, times)
    if converted is None or not steps:
        return converted
    from cohortlens.explaining.pipelines import source_after

    if (source := source_after(steps)) is not None:
        source = source if converted.source is None else source[converted.source]
        before = (step.transform for step in steps)
        return replace(converted, steps=(*before, *converted.steps), source=source)
    if times is not None or missing is not None:
        option = "missing" if times is None else "times"
        raise CohortError(
            f"A pipeline whose steps mix columns cannot be explained with {option}. Explain its "
            "last step, on the transformed rows."
        )
    return None


def _estimator(model: Any, missing: float | None = None) -> Converted | None:
    if isinstance(model, CheckedModel):
        return _in_a_study(model)
    if hasattr(model, "explained_model_"):  # our estimators wrap the model that predicts
        return convert(model.explained_model_)
    if form := from_survival.form_of(model) or _own_form(model):
        return Converted(form)
    libraries = _libraries(model)
    if "lightgbm" in libraries:
        return from_lightgbm.convert(model)
    if "xgboost" in libraries:
        from cohortlens.explaining import from_xgboost

        return from_xgboost.convert(model, missing)
    if "catboost" in libraries:
        from cohortlens.explaining import from_catboost

        return from_catboost.convert(model)
    if "sksurv" in libraries:
        from cohortlens.explaining import from_sksurv

        return from_sksurv.convert(model)
    if "sklearn" in libraries:
        from cohortlens.explaining import from_sklearn

        return from_sklearn.convert(model)
    return None


def _in_a_study(model: CheckedModel) -> Converted | None:
    """A study needs values for each of its classes, or in the units of its number."""
    native = getattr(model.model, "native", None)
    converted = convert(native, nan if hasattr(native, "inplace_predict") else None)
    if converted is None or model.held.size < model.n_outputs:
        return None
    return converted if model.n_outputs > 1 or converted.form.units == PREDICTION else None


def _own_form(model: Any) -> Form | None:
    if isinstance(model, AveragingForest):
        return GapForm.of(model)
    if isinstance(model, ForestModel):
        units = PROBABILITY if model.gives_probabilities else PREDICTION
        return TreeForm(model.trees, units, model.predict)
    if isinstance(model, BlendModel):
        units = class_units(model.link.n_scores) if model.link.of_classes else PREDICTION
        return SumForm(model.scaling.apply, *model.terms(), units, model.scores)
    if isinstance(model, SummedTrees) and model.baselines is None:
        units = class_units(model.trees.value.shape[1]) if model.n_outputs > 1 else PREDICTION
        return TreeForm(model.trees, units, model.scores)
    if isinstance(model, RidgeModel):
        return LinearForm(model.coefficients[:-1], PREDICTION, model.predict)
    if isinstance(model, LogisticModel):  # each class against the rest
        return LinearForm(model.coefficients[:-1], LOG_ODDS, model.log_odds)
    return None


def _over_time(model: Any, times: Any) -> Converted | None:
    if hasattr(model, "explained_at"):
        return _estimator(model.explained_at(times))
    if "sksurv" in _libraries(model):
        from cohortlens.explaining import from_sksurv

        if from_sksurv.is_forest(model):
            return from_sksurv.risks_at(model, times)
    raise CohortError(
        f"Only a SurvivalForest's risk, or that of scikit-survival's forests, can be explained "
        f"over time, not a {type(model).__name__}'s. Leave out times to explain what it predicts."
    )


def own_output(model: Any) -> tuple[Callable[[Any], Floats], str]:
    """Return what to estimate values of, for a model that cannot be converted, and its units."""
    while hasattr(model, "explained_model_"):
        model = model.explained_model_
    if hasattr(model, "inplace_predict"):  # an XGBoost booster's `predict` takes no plain table
        return model.inplace_predict, PREDICTION
    if isinstance(model, CheckedModel):
        return model.predict, PROBABILITY if model.n_outputs > 1 else PREDICTION
    for method, units in (
        ("predict_proba", PROBABILITY),
        ("decision_function", SCORE),
        ("predict", PREDICTION),
        ("__call__", PREDICTION),
    ):
        if hasattr(model, method):
            return getattr(model, method), units
    raise CohortError(f"{type(model).__name__} is not a model: it has no predict method.")
