"""The flat tree format that serves prediction, explanation and storage."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.kernels.jit import inner, kernel

LEAF = -1
_ROWS_IN_STEP = 256


class Trees(NamedTuple):
    """An ensemble whose output is the sum of one leaf per tree.

    Rows are float32. A row goes left if `row[feature] <= threshold`, and by `missing_left` if
    that value is NaN. All arrays but `roots` have one entry per node.
    """

    roots: Ints  # int32, (n_trees,)
    feature: Ints  # int32, LEAF at leaves
    threshold: Floats  # float32
    left: Ints  # int32
    right: Ints  # int32
    missing_left: Bools
    value: Floats  # float64, (n_nodes, n_outputs); read at leaves only


@inner
def goes_left(trees: Trees, node: int, value: float) -> bool:
    """Return whether the node sends a row with this value of its feature to the left."""
    return bool((value <= trees.threshold[node]) | (np.isnan(value) & trees.missing_left[node]))


@inner
def find_leaves(trees: Trees, root: int, rows: Floats, nodes: Ints, moving: Ints) -> None:
    """Fill `nodes` with the rows' leaves. Rows descend in step, so no load waits for another."""
    for row in range(len(rows)):
        nodes[row], moving[row] = root, row
    n_moving = len(rows) if trees.feature[root] != LEAF else 0
    while n_moving:
        kept = 0
        for row in moving[:n_moving]:
            node = nodes[row]
            value, right = rows[row, np.uint32(trees.feature[node])], trees.right[node]
            is_left = goes_left(trees, node, value)
            nodes[row] = right + is_left * (trees.left[node] - right)  # so as not to branch
            moving[np.uint64(kept)] = row
            kept += trees.feature[nodes[row]] != LEAF
        n_moving = kept


@kernel
def predict_trees(trees: Trees, rows: Floats) -> Floats:
    """Return the output (n_rows, n_outputs) for float32 `rows` (n_rows, n_features)."""
    output = np.zeros((rows.shape[0], trees.value.shape[1]))
    nodes, moving = np.empty(_ROWS_IN_STEP, np.uint32), np.empty(_ROWS_IN_STEP, np.uint32)
    for root in trees.roots:
        for first in range(0, len(rows), _ROWS_IN_STEP):
            sums = output[first : first + _ROWS_IN_STEP]
            find_leaves(trees, root, rows[first : first + _ROWS_IN_STEP], nodes, moving)
            for row in range(len(sums)):
                for column in range(sums.shape[1]):
                    sums[row, column] += trees.value[nodes[row], column]
    return output


def by_feature(rows: Any) -> Floats:
    """Return a float32 copy (n_features, n_rows), as the kernels that grow and explain take it."""
    return np.array(np.asarray(rows).T, np.float32, order="C")


def is_well_formed(trees: Trees, n_features: int, n_outputs: int) -> bool:
    """Return whether the kernels, which check no bounds, may be given these trees."""
    nodes = np.arange(len(trees.feature))
    if (
        [array.dtype.str[1:] for array in trees] != ["i4", "i4", "f4", "i4", "i4", "b1", "f8"]
        or any(array.shape != nodes.shape for array in trees[1:-1])
        or trees.value.shape != (nodes.size, n_outputs)
    ):
        return False
    inner = trees.feature != LEAF
    children = np.concatenate([trees.left[inner], trees.right[inner]])
    return bool(
        np.array_equal(np.sort(np.concatenate([trees.roots, children])), nodes)
        and np.all(children > np.tile(nodes[inner], 2))
        and np.all((trees.feature >= LEAF) & (trees.feature < n_features))
    )


def end_to_end(sizes: Sequence[int], nodes: Sequence[Any]) -> Trees:
    """Make an ensemble of trees that each number their own nodes, with these `sizes`.

    `nodes` holds the per-node arrays of `Trees`, tree after tree, with a negative `left` at leaves.
    """
    feature, threshold, left, right, missing_left, value = map(np.asarray, nodes)
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    shift = np.repeat(roots, sizes)
    return Trees(
        roots,
        np.where(left < 0, LEAF, feature).astype(np.int32),
        threshold.astype(np.float32, copy=False),
        left.astype(np.int32) + shift,
        right.astype(np.int32) + shift,
        missing_left.astype(bool),
        value.astype(float, copy=False),
    )


def mean_of(ensembles: Sequence[Trees]) -> Trees:
    """Return one ensemble whose output is the mean of theirs."""
    whole = Trees(*map(np.concatenate, zip(*ensembles, strict=True)))
    sizes = [trees.feature.size for trees in ensembles]
    starts = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    return whole._replace(
        roots=whole.roots + np.repeat(starts, [trees.roots.size for trees in ensembles]),
        left=whole.left + np.repeat(starts, sizes),
        right=whole.right + np.repeat(starts, sizes),
        value=whole.value / len(ensembles),
    )
