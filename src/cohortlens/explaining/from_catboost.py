"""CatBoost's models, read from their binary form: writing JSON takes longer than explaining."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import catboost
import numpy as np
import pandas as pd

from cohortlens.arrays import Array, Bools, Floats, Ints
from cohortlens.explaining.converted import Converted, numbers
from cohortlens.explaining.flatbuffer import Table
from cohortlens.explaining.forms import LOG_ODDS, PREDICTION, SCORE, SOFTMAX_INPUT, TreeForm
from cohortlens.explaining.splits import within_trees
from cohortlens.kernels.trees import LEAF, end_to_end

_HEADER = 8  # "CBM1" and a length
# The fields of TModelTrees in CatBoost's model.fbs.
_OUTPUTS, _SPLITS, _SIZES, _ONE_HOTS, _TARGET_CODES = 0, 1, 2, 6, 7
_STEPS, _LEAF_OF_NODE, _ESTIMATED = 10, 11, 13
_IDENTITY_LINKS = ("RMSE", "MultiRMSE", "MAE", "MAPE", "Quantile", "MultiQuantile", "Expectile")
_UNITS = {
    **dict.fromkeys((*_IDENTITY_LINKS, "Huber", "Lq", "LogCosh"), PREDICTION),
    **dict.fromkeys(("Logloss", "CrossEntropy", "MultiClassOneVsAll"), LOG_ODDS),
    **dict.fromkeys(("MultiLogloss", "MultiCrossEntropy"), LOG_ODDS),
    "MultiClass": SOFTMAX_INPUT,
}


class _Shape(NamedTuple):
    """Trees with numbered splits and leaves. A node's children are numbered within its tree."""

    sizes: Ints
    split: Ints
    left: Ints
    right: Ints
    leaf: Ints


def _symmetric(splits: Ints, depths: Ints) -> _Shape:
    """Each level has one split, which gives one bit of the leaf's number, the last the highest."""
    n_leaves = 1 << depths.astype(int)
    sizes = 2 * n_leaves - 1
    node = within_trees(sizes)
    leaf = node - np.repeat(n_leaves - 1, sizes)
    level = np.frexp(node + 1)[1] - 1
    split = np.append(splits, 0)[
        np.where(leaf < 0, np.repeat(depths.cumsum() - 1, sizes) - level, -1)
    ]
    left = np.where(leaf < 0, 2 * node + 1, LEAF)
    return _Shape(
        sizes, split, left, left + 1, leaf + np.repeat(n_leaves.cumsum() - n_leaves, sizes)
    )


def _uneven(splits: Ints, sizes: Ints, steps: Ints, leaves: Ints) -> _Shape:
    """A step of zero ends at the node's own value. Where the other goes on, that needs a leaf."""
    copies = 1 + ((steps > 0).sum(axis=1) == 1)
    node, place = np.repeat(np.arange(copies.size), copies), copies.cumsum() - copies
    sizes = np.add.reduceat(copies, sizes.cumsum() - sizes)
    is_split = steps[node].any(axis=1) & (np.arange(node.size) == place[node])
    child = np.where(steps > 0, place[np.arange(place.size)[:, None] + steps], place[:, None] + 1)
    left, right = child[node].T - np.repeat(sizes.cumsum() - sizes, sizes)
    split = np.where(is_split, splits[node], 0)
    return _Shape(sizes, split, np.where(is_split, left, LEAF), right, leaves[node])


def _category_splits(stored: Table) -> list[tuple[int, int]] | None:
    """Return each one's place among the category columns, and among that column's splits."""
    counts = [(each.integer(0), each.size(1)) for each in stored.tables(_ONE_HOTS)]  # Index, Values
    for code in stored.tables(_TARGET_CODES):
        inputs = code.table(0).table(0).table(0)  # Ctr, Base, FeatureCombination
        if inputs.size(0) != 1 or inputs.size(1) or inputs.size(2):
            return None  # the code depends on several features together
        counts.append((inputs.vector(0)[0], code.size(1)))  # CatFeatures, Borders
    return [(int(column), place) for column, count in counts for place in range(count)]


def _by_leaves(model: Any, tree: Ints, bit: Ints, table: Any) -> Array:
    """Return each split's side from a symmetric tree that has it, where it is a bit of the leaf."""
    return model.calc_leaf_indexes(table, thread_count=1)[:, tree] >> bit & 1


def _by_values(model: Any, splits: list[tuple[int, int]], table: Any) -> Bools:
    """Return whether each row holds each one-hot split's value, which is stored as a hash."""
    place_of, places = model._object._calc_cat_feature_perfect_hash, {}
    for number, column in enumerate(model.get_cat_feature_indices()):
        codes, levels = pd.factorize(pd.DataFrame(table).iloc[:, column], use_na_sentinel=False)
        texts = (level if isinstance(level, str) else str(int(level)) for level in levels)
        places[number] = np.array([place_of(text, number) for text in texts])[codes]
    return np.column_stack([places[number] == place for number, place in splits])


def _tested(measured: list[int], sides: Callable[[Any], Array] | None, table: Any) -> Floats:
    cells = numbers(table.iloc[:, measured] if hasattr(table, "iloc") else table[:, measured])
    return np.hstack([cells] if sides is None else [cells, sides(table)], dtype=np.float32)


def _raw_score(model: Any, table: Any) -> Floats:
    # The subclasses' methods differ in their options.
    return catboost.CatBoost.predict(model, table, prediction_type="RawFormulaVal", thread_count=1)


def convert(model: Any) -> Converted | None:
    stored = Table.pointed_to(model._serialize_model(), _HEADER).table(1)
    splits, sizes, n_outputs = (
        stored.vector(_SPLITS),
        stored.vector(_SIZES),
        stored.integer(_OUTPUTS),
    )
    steps = stored.vector(_STEPS, "<2u2").astype(int)
    on_categories = _category_splits(stored)
    if on_categories is None or stored.size(_ESTIMATED) or not splits.size:
        return None
    if steps.size and stored.size(_TARGET_CODES):
        return None  # only a symmetric tree's leaves tell the side of every split
    if 1 < n_outputs < len(model.classes_):
        return None  # a class that was declared but never seen scores minus infinity

    # Splits are numbered: each measurement's borders, then those on categories.
    borders, gaps = model.get_borders(), model._get_nan_treatments()
    measured, counts = list(borders), list(map(len, borders.values()))
    n_borders, n_added = sum(counts), len(on_categories)
    counts += [1] * n_added
    feature = np.repeat(np.arange(len(counts)), counts)
    threshold = np.concatenate([*borders.values(), np.full(n_added, 0.5)])
    gaps_left = [gaps[column] != "AsTrue" for column in measured] + [True] * n_added

    sides: Callable[[Any], Array]
    if steps.size:
        shape = _uneven(splits, sizes, steps, stored.vector(_LEAF_OF_NODE, "<u4") // n_outputs)
        sides = partial(_by_values, model, on_categories)
    else:
        shape = _symmetric(splits, sizes)
        use = np.zeros(feature.size, int)
        use[splits] = np.arange(splits.size)
        tree, bit = np.repeat(np.arange(sizes.size), sizes), within_trees(sizes)
        sides = partial(_by_leaves, model, tree[use[n_borders:]], bit[use[n_borders:]])
    leaves = model.get_leaf_values().reshape(-1, n_outputs) * model.get_scale_and_bias()[0]
    value = leaves[np.where(shape.left < 0, shape.leaf, 0)]
    column = feature[shape.split]
    routes = (column, threshold[shape.split], shape.left, shape.right, np.array(gaps_left)[column])
    trees = end_to_end(shape.sizes.tolist(), (*routes, value))

    loss = model._object._get_loss_function_name().partition(":")[0]
    form = TreeForm(trees, _UNITS.get(loss, SCORE), partial(_raw_score, model))
    if len(measured) == len(model.feature_names_):
        return Converted(form, (numbers,))
    categories = model.get_cat_feature_indices()
    source = np.array(measured + [categories[number] for number, _ in on_categories], int)
    return Converted(form, (), partial(_tested, measured, sides if n_added else None), source)
