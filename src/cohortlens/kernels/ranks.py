"""Replace float64 cells by their ranks among a model's thresholds, which float32 holds exactly."""

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.jit import lean_kernel


@lean_kernel
def rank_among(cuts: Floats, starts: Ints, rows: Floats, ranks: Floats) -> None:
    """Fill `ranks` (n_features, n_rows) with the number of its feature's cuts below each cell.

    `cuts` holds each feature's in order, from its place in `starts` to the next. NaN stays NaN.
    """
    for row in range(rows.shape[0]):
        for feature in range(starts.size - 1):
            cell, below = rows[row, feature], starts[feature]
            n_open = starts[feature + 1] - below
            while n_open:  # as many turns for any cell, so that no branch is mispredicted
                half = n_open // 2
                below += (cuts[np.uint64(below + half)] < cell) * (n_open - half)
                n_open = half
            ranks[feature, row] = cell if np.isnan(cell) else below - starts[feature]
