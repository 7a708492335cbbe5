"""LightGBM's boosters and its scikit-learn wrappers, read from their text form."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import from_json

from cohortlens.arrays import Array, Floats, Ints
from cohortlens.explaining.converted import Converted, numbers
from cohortlens.explaining.forms import LOG_ODDS, PREDICTION, SCORE, SOFTMAX_INPUT, TreeForm
from cohortlens.explaining.splits import Categories, Recoding, in_own_outputs, recoded, within_trees
from cohortlens.kernels.trees import LEAF, end_to_end

_ZERO = np.float32(1e-35)  # anything smaller is read as zero
_IS_CATEGORICAL, _DEFAULTS_LEFT = 1, 2  # bits of `decision_type`; the next two say what is missing
_NOTHING, _ZERO_AND_NAN = 0, 1
_IDENTITY_LINKS = ("regression", "regression_l1", "huber", "fair", "quantile", "mape")

Lines = dict[str, list[str]]


def _booster(model: Any) -> Any:
    return getattr(model, "booster_", model)


def features_of(model: Any, given: list[str]) -> tuple[list[str] | None, int]:
    """Return any names as `given` spells them, and their number. LightGBM has "_" for " "."""
    stored = _booster(model).feature_name()
    if stored == [f"Column_{place}" for place in range(len(stored))] and set(stored) - set(given):
        return None, len(stored)
    spelling = {name.replace(" ", "_"): name for name in given} | {name: name for name in given}
    return [spelling.get(name, name) for name in stored], len(stored)


def _coded(levels: list[list[Any]] | None, table: Any) -> Floats:
    """Return numbers, with pandas categories as their places among the training `levels`."""
    if not isinstance(table, pd.DataFrame):
        return table.astype(np.float32) if _holds_integers(table) else numbers(table)
    kinds = enumerate(table.dtypes.tolist())
    places = [place for place, kind in kinds if isinstance(kind, pd.CategoricalDtype)]
    if levels is not None and len(levels) != len(places):
        raise ValueError(
            f"it was fitted on {len(levels)} category columns, not {len(places)}. Give the columns "
            "the types that they had in training."
        )
    table = table.copy(deep=False)
    for number, place in enumerate(places):
        cells = table.iloc[:, place].array
        codes = (cells.set_categories(levels[number]) if levels else cells).codes
        table.isetitem(place, np.where(codes < 0, np.nan, codes))
    return numbers(table)


def _holds_integers(table: Any) -> bool:
    return isinstance(table, np.ndarray) and table.dtype.kind in "iu"


def _raw_score(booster: Any, divisor: int, rows: Floats) -> Floats:
    return booster.predict(rows, raw_score=True, num_threads=1) / divisor


def _tested(recoding: Recoding, zeros_missing: Ints, rows: Floats) -> Floats:
    """Add a copy, with NaN for zero, of each feature whose splits take zero as missing."""
    rows = np.where(np.abs(rows) <= _ZERO, 0, rows)
    if zeros_missing.size:
        copies = rows[:, zeros_missing]
        rows = np.hstack([rows, np.where(copies == 0, np.nan, copies)])
    return recoding(rows)


def _units(objective: str) -> str:
    name, *options = objective.split()
    if name == "multiclass":
        return SOFTMAX_INPUT
    if name == "cross_entropy" or (name in ("binary", "multiclassova") and "sigmoid:1" in options):
        return LOG_ODDS
    return PREDICTION if name in _IDENTITY_LINKS and "sqrt" not in options else SCORE


def _lines(booster: Any) -> Lines:
    """Return the text after each key, tree by tree. Like `predict`, it ends at the best round."""
    lines = defaultdict(list)
    for line in booster.model_to_string().partition("\nend of trees")[0].split("\n"):
        key, _, text = line.partition("=")
        lines[key].append(text)
    return lines


def _joined(lines: Lines, key: str, kind: type = int) -> Array:
    text = ",".join(filter(None, lines[key])).replace(" ", ",").replace("inf", "Infinity")
    return np.array(from_json(f"[{text}]"), kind)  # several times as fast as NumPy's parser


def _categories(lines: Lines, nodes: Ints) -> Categories:
    n_words = np.diff(_joined(lines, "cat_boundaries"))  # each tree's start again from zero
    return Categories.left_of_bitsets(nodes, _joined(lines, "cat_threshold"), n_words[n_words > 0])


def convert(model: Any) -> Converted | None:
    booster = _booster(model)
    lines = _lines(booster)
    if "1" in lines["is_linear"] or not lines["num_leaves"]:
        return None
    n_features, n_outputs = booster.num_feature(), booster.num_model_per_iteration()
    n_splits = _joined(lines, "num_leaves") - 1
    sizes = 2 * n_splits + 1
    first_leaf = np.repeat(n_splits, sizes)  # a tree's leaves follow its splits
    splits = within_trees(sizes) < first_leaf

    def per_node(key: str, kind: type = int) -> Array:
        cells: Array = np.zeros(splits.size, kind)
        cells[splits] = _joined(lines, key, kind)
        return cells

    def children(key: str) -> Ints:
        child = per_node(key)
        return np.where(splits, np.where(child < 0, first_leaf + ~child, child), LEAF)

    feature, threshold = per_node("split_feature"), per_node("threshold", float)
    decision = per_node("decision_type")
    by_set, missing = decision & _IS_CATEGORICAL > 0, decision >> 2
    # NaN is in no set, and is read as zero where nothing was missing in training.
    missing_left = np.where(missing == _NOTHING, threshold >= 0, decision & _DEFAULTS_LEFT > 0)
    on_copy = (missing == _ZERO_AND_NAN) & ~by_set
    zeros_missing, copy = np.unique(feature[on_copy], return_inverse=True)
    feature[on_copy] = n_features + copy

    divisor = sizes.size // n_outputs if "average_output" in lines else 1  # a forest's mean
    value: Floats = np.zeros(splits.size)
    value[~splits] = _joined(lines, "leaf_value", float) / divisor
    value = in_own_outputs(value, sizes, np.arange(sizes.size) % n_outputs)
    left, right = children("left_child"), children("right_child")
    nodes = (feature, np.zeros(splits.size), left, right, missing_left & ~by_set, value)
    copied = np.append(np.arange(n_features), zeros_missing)
    categories = _categories(lines, np.flatnonzero(by_set))
    trees, recoding = recoded(end_to_end(sizes.tolist(), nodes), copied.size, categories, threshold)
    units = _units(next(iter(lines["objective"]), "custom"))
    return Converted(
        TreeForm(trees, units, partial(_raw_score, booster, divisor)),
        (partial(_coded, booster.pandas_categorical),),
        partial(_tested, recoding, zeros_missing),
        copied[recoding.source],
    )
