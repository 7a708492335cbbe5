"""scikit-learn's trees, forests and linear models."""

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import ensemble, linear_model, tree
from sklearn.base import is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import LinearSVC, LinearSVR

from cohortlens.arrays import Floats
from cohortlens.errors import CohortError
from cohortlens.explaining.forms import (
    LOG_ODDS,
    PREDICTION,
    PROBABILITY,
    SCORE,
    Form,
    LinearForm,
    TreeForm,
)
from cohortlens.kernels.trees import joined

_TREES = (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor)
_FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
_LOG_ODDS_MODELS = (linear_model.LogisticRegression, LinearDiscriminantAnalysis)
_LINKED = (
    linear_model.PoissonRegressor,
    linear_model.GammaRegressor,
    linear_model.TweedieRegressor,
)


def _rounded_down(thresholds: Floats) -> Floats:
    """scikit-learn compares float32 rows with float64 thresholds; rounding down is the same."""
    rounded = thresholds.astype(np.float32)
    return np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)


def _mean_of_members(members: list[Any], rows: Any) -> Floats:
    """Predict with scikit-learn's own trees. A forest's method mostly dispatches."""
    numbers = np.ascontiguousarray(rows, np.float32)
    if numbers.shape[1] != members[0].n_features:
        raise ValueError(
            f"it was fitted on {members[0].n_features} features, not {numbers.shape[1]}"
        )
    return np.asarray(sum(member.predict(numbers) for member in members) / len(members))


def form_of(model: Any) -> Form | None:
    classifies = is_classifier(model)
    if classifies and getattr(model, "n_outputs_", 1) > 1:
        raise CohortError(
            "A classifier with several label columns cannot be explained. Fit one per column."
        )
    if isinstance(model, _TREES + _FORESTS):
        members = [member.tree_ for member in getattr(model, "estimators_", [model])]
        trees = joined(
            [
                (
                    member.feature,
                    _rounded_down(member.threshold),
                    member.children_left,
                    member.children_right,
                    member.missing_go_to_left,
                    member.value.reshape(member.node_count, -1) / len(members),
                )
                for member in members
            ]
        )
        units, output = (
            (PROBABILITY, model.predict_proba) if classifies else (PREDICTION, model.predict)
        )
        return TreeForm(
            trees, units, partial(_mean_of_members, members) if type(model) in _FORESTS else output
        )
    is_linear = type(model).__module__.startswith("sklearn.linear_model") or isinstance(
        model, (*_LOG_ODDS_MODELS, LinearSVC, LinearSVR)
    )
    if is_linear and hasattr(model, "coef_") and not isinstance(model, _LINKED):
        coefficients = np.atleast_2d(
            model.coef_.toarray() if issparse(model.coef_) else model.coef_
        ).T
        if not classifies:
            return LinearForm(coefficients, PREDICTION, model.predict)
        return LinearForm(
            coefficients,
            LOG_ODDS if isinstance(model, _LOG_ODDS_MODELS) else SCORE,
            model.decision_function,
        )
    return None
