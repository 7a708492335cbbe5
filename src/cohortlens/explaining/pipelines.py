"""Trace each column that scikit-learn's transformers make back to the one that it comes from."""

from copy import copy
from typing import Any

import numpy as np
from sklearn import impute, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import FeatureUnion, Pipeline

from cohortlens.arrays import Ints

# Subclasses are not trusted, since they may transform in any way.
_ONE_TO_ONE = (
    preprocessing.Binarizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.OrdinalEncoder,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
_NAMED_AFTER_THEIR_SOURCE = (
    impute.MissingIndicator,
    impute.SimpleImputer,
    preprocessing.KBinsDiscretizer,
    preprocessing.OneHotEncoder,
    preprocessing.SplineTransformer,
    preprocessing.TargetEncoder,
)
_MARK = "\x1f"


class _Mixes(Exception):
    """A step may make one column out of several."""


def source_after(steps: list[Any]) -> Ints | None:
    """Return the input column behind each output column, if each has only one."""
    try:
        return _through(steps, np.arange(getattr(steps[0], "n_features_in_", 0)))
    except _Mixes:
        return None


def _through(steps: list[Any], source: Ints) -> Ints:
    for step in steps:
        if step not in (None, "passthrough"):
            source = source[_source(step, source.size)]
    return source


def _source(step: Any, n_inputs: int) -> Ints:
    inputs, kind = np.arange(n_inputs), type(step)
    if not n_inputs or getattr(step, "n_features_in_", n_inputs) != n_inputs:
        raise _Mixes
    if kind in _ONE_TO_ONE or (kind is preprocessing.FunctionTransformer and _is_cellwise(step)):
        return inputs
    if kind in _NAMED_AFTER_THEIR_SOURCE:
        return _by_names(step, n_inputs)
    if isinstance(step, SelectorMixin) and kind.transform is SelectorMixin.transform:
        return inputs[step.get_support()]
    if kind is Pipeline:
        return _through([each for _, each in step.steps], inputs)
    if kind is FeatureUnion:
        return _side_by_side([(each, inputs) for _, each in step.transformer_list])
    if kind is ColumnTransformer:
        taken = step._transformer_to_input_indices  # however the columns were named
        return _side_by_side([(each, inputs[taken[name]]) for name, each, _ in step.transformers_])
    if kind.__module__ == "sksurv.preprocessing" and kind.__name__ == "OneHotEncoder":
        return _by_levels(step)
    raise _Mixes


def _is_cellwise(step: Any) -> bool:
    return step.func is None or (isinstance(step.func, np.ufunc) and step.func.signature is None)


def _side_by_side(parts: list[tuple[Any, Ints]]) -> Ints:
    made = (_through([step], source) for step, source in parts if step != "drop" and source.size)
    return np.concatenate([np.empty(0, int), *made])


def _by_names(step: Any, n_inputs: int) -> Ints:
    """Ask what the outputs would be called if the inputs were called by their numbers."""
    unnamed = copy(step)
    vars(unnamed).pop("feature_names_in_", None)
    if "feature_name_combiner" in vars(unnamed):  # the user's might leave the number out
        unnamed.feature_name_combiner = "concat"
    names = unnamed.get_feature_names_out([f"{_MARK}{place}{_MARK}" for place in range(n_inputs)])
    return np.array([name.split(_MARK)[1] for name in names], int)


def _by_levels(step: Any) -> Ints:
    """scikit-survival's encoder calls its indicators "column=level"."""
    place = {name: number for number, name in enumerate(step.feature_names_in_)}
    for name, levels in step.categories_.items():
        place |= {f"{name}={level}": place[name] for level in levels}
    if not place.keys() >= set(step.encoded_columns_):
        raise _Mixes
    return np.array([place[name] for name in step.encoded_columns_])
