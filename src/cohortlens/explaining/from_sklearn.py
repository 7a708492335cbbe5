"""scikit-learn's trees, forests, boosting and linear models."""

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import ensemble, linear_model, tree
from sklearn.base import is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble._gradient_boosting import predict_stages
from sklearn.svm import LinearSVC, LinearSVR
from sklearn.utils import check_array

from cohortlens.arrays import Floats
from cohortlens.errors import CohortError
from cohortlens.explaining import from_histograms
from cohortlens.explaining.converted import Converted, class_units, numbers, require_width
from cohortlens.explaining.forms import (
    LOG_ODDS,
    PREDICTION,
    PROBABILITY,
    SCORE,
    LinearForm,
    TreeForm,
)
from cohortlens.explaining.splits import in_own_outputs
from cohortlens.kernels.trees import Trees, end_to_end

_TREES = (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor)
_FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
_BOOSTING = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
_HISTOGRAMS = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
_NODE_FIELDS = ("feature", "threshold", "left_child", "right_child", "missing_go_to_left")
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
    cells = np.ascontiguousarray(numbers(rows), np.float32)
    require_width(cells, members[0].n_features)
    return np.asarray(sum(member.predict(cells) for member in members) / len(members))


def trees_of(members: list[Any], value: Floats) -> Trees:
    """Return scikit-learn's `Tree`s end to end, with this value at each node."""
    nodes = [member.__getstate__()["nodes"] for member in members]  # a view, like its attributes
    feature, threshold, *routes = (
        np.concatenate([each[name] for each in nodes]) for name in _NODE_FIELDS
    )
    return end_to_end(list(map(len, nodes)), (feature, _rounded_down(threshold), *routes, value))


def boosted_trees(model: Any, scales: Floats | float = 1.0) -> Trees:
    """Return a gradient boosting model's trees. It keeps no rounds past an early stop."""
    members = [member.tree_ for member in model.estimators_.ravel()]
    sizes = [member.node_count for member in members]
    rates = np.repeat(np.broadcast_to(model.learning_rate * scales, len(sizes)), sizes)
    value = np.concatenate([member.value for member in members]).ravel() * rates
    outputs = np.arange(len(members)) % model.estimators_.shape[1]
    return trees_of(members, in_own_outputs(value, sizes, outputs))


def _finite(rows: Any) -> Floats:
    cells = np.ascontiguousarray(numbers(rows), np.float32)
    return cells if np.isfinite(cells).all() else check_array(cells)  # which is slow, and says why


def _raw_prediction(model: Any, start: Floats, rows: Floats) -> Floats:
    """Like `_raw_predict`, which mostly checks the rows again and asks for the same `start`."""
    require_width(rows, model.n_features_in_)
    raw = start.repeat(len(rows), axis=0)
    predict_stages(model.estimators_, rows, model.learning_rate, raw)
    return raw


def _boosting(model: Any) -> Converted:
    trees = boosted_trees(model)
    units = class_units(trees.value.shape[1]) if is_classifier(model) else PREDICTION
    units = SCORE if model.loss == "exponential" else units  # half the log-odds
    start = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))
    return Converted(TreeForm(trees, units, partial(_raw_prediction, model, start)), (_finite,))


def _tree_form(model: Any) -> TreeForm:
    members = [member.tree_ for member in getattr(model, "estimators_", [model])]
    value = np.concatenate([member.value for member in members])
    trees = trees_of(members, value.reshape(len(value), -1) / len(members))
    units = PROBABILITY if is_classifier(model) else PREDICTION
    if type(model) in _FORESTS:
        return TreeForm(trees, units, partial(_mean_of_members, members))
    return TreeForm(trees, units, model.predict_proba if is_classifier(model) else model.predict)


def _linear_form(model: Any) -> LinearForm:
    coefficients = np.atleast_2d(model.coef_.toarray() if issparse(model.coef_) else model.coef_).T
    if not is_classifier(model):
        return LinearForm(coefficients, PREDICTION, model.predict)
    units = class_units(coefficients.shape[1]) if isinstance(model, _LOG_ODDS_MODELS) else SCORE
    if units != SCORE and (model.solver == "liblinear" or vars(model).get("multi_class") == "ovr"):
        units = LOG_ODDS  # of each class against the rest
    return LinearForm(coefficients, units, model.decision_function)


def convert(model: Any) -> Converted | None:
    if is_classifier(model) and getattr(model, "n_outputs_", 1) > 1:
        raise CohortError(
            "A classifier with several label columns cannot be explained. Fit one per column."
        )
    if isinstance(model, _TREES + _FORESTS):
        return Converted(_tree_form(model))
    if isinstance(model, _HISTOGRAMS):
        return from_histograms.convert(model)
    if isinstance(model, _BOOSTING):  # any other `init` is a model of its own, under the trees
        return _boosting(model) if model.init in (None, "zero") else None
    is_linear = isinstance(model, (*_LOG_ODDS_MODELS, LinearSVC, LinearSVR))
    is_linear |= type(model).__module__.startswith("sklearn.linear_model")
    if is_linear and hasattr(model, "coef_") and not isinstance(model, _LINKED):
        return Converted(_linear_form(model))
    return None
