"""The flat tree format that serves prediction, explanation and storage."""

from typing import NamedTuple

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
