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
from cohortlens.kernels.trees import end_to_end

_TREES = (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor)
_FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
_NODE_ARRAYS = (
    "feature",
    "threshold",
    "children_left",
    "children_right",
    "missing_go_to_left",
    "value",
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
    return np.nextafter(rounded, np.float32(-np.inf), out=rounded, where=rounded > thresholds)


def _mean_of_members(members: list[Any], rows: Any) -> Floats:
    """Predict with scikit-learn's own trees. A forest's method mostly dispatches."""
    numbers = np.ascontiguousarray(rows, np.float32)
    if numbers.shape[1] != members[0].n_features:
        raise ValueError(
            f"it was fitted on {members[0].n_features} features, not {numbers.shape[1]}"
        )
    return np.asarray(sum(member.predict(numbers) for member in members) / len(members))


def _tree_form(model: Any) -> TreeForm:
    members = [member.tree_ for member in getattr(model, "estimators_", [model])]
    feature, threshold, left, right, missing_left, value = (
        np.concatenate([getattr(member, name) for member in members]) for name in _NODE_ARRAYS
    )
    value = value.reshape(feature.size, -1) / len(members)
    trees = end_to_end(
        [member.node_count for member in members],
        (feature, _rounded_down(threshold), left, right, missing_left, value),
    )
    units = PROBABILITY if is_classifier(model) else PREDICTION
    if type(model) in _FORESTS:
        return TreeForm(trees, units, partial(_mean_of_members, members))
    return TreeForm(trees, units, model.predict_proba if is_classifier(model) else model.predict)


def _linear_form(model: Any) -> LinearForm:
    coefficients = np.atleast_2d(model.coef_.toarray() if issparse(model.coef_) else model.coef_).T
    if not is_classifier(model):
        return LinearForm(coefficients, PREDICTION, model.predict)
    units = LOG_ODDS if isinstance(model, _LOG_ODDS_MODELS) else SCORE
    return LinearForm(coefficients, units, model.decision_function)


def form_of(model: Any) -> Form | None:
    if is_classifier(model) and getattr(model, "n_outputs_", 1) > 1:
        raise CohortError(
            "A classifier with several label columns cannot be explained. Fit one per column."
        )
    if isinstance(model, _TREES + _FORESTS):
        return _tree_form(model)
    is_linear = isinstance(model, (*_LOG_ODDS_MODELS, LinearSVC, LinearSVR))
    is_linear |= type(model).__module__.startswith("sklearn.linear_model")
    if is_linear and hasattr(model, "coef_") and not isinstance(model, _LINKED):
        return _linear_form(model)
    return None
