"""The flat tree format that serves prediction, explanation and storage."""

from typing import Any, NamedTuple

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.kernels.jit import kernel

LEAF = -1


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


@kernel
def predict_trees(trees: Trees, rows: Floats) -> Floats:
    """Return the output (n_rows, n_outputs) for float32 `rows` (n_rows, n_features)."""
    output = np.zeros((rows.shape[0], trees.value.shape[1]))
    for root in trees.roots:
        for row in range(rows.shape[0]):
            node = root
            while trees.feature[node] != LEAF:
                value = rows[row, trees.feature[node]]
                goes_left = (value <= trees.threshold[node]) | (
                    np.isnan(value) & trees.missing_left[node]
                )
                node = trees.left[node] if goes_left else trees.right[node]
            for column in range(output.shape[1]):
                output[row, column] += trees.value[node, column]
    return output


def joined(parts: list[tuple[Any, ...]]) -> Trees:
    """Join trees given as the per-node arrays of `Trees`, with a negative `left` at leaves."""
    sizes = [len(part[0]) for part in parts]
    roots = np.cumsum([0, *sizes[:-1]])
    feature, threshold, left, right, missing_left, value = map(
        np.concatenate, zip(*parts, strict=True)
    )
    shift = np.repeat(roots, sizes)
    return Trees(
        roots.astype(np.int32),
        np.where(left < 0, LEAF, feature).astype(np.int32),
        threshold.astype(np.float32),
        (left + shift).astype(np.int32),
        (right + shift).astype(np.int32),
        missing_left.astype(bool),
        value.astype(float),
    )
