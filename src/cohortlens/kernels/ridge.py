"""Ridge regression on many subsets of one table.

Each fit minimises `sum(weight * (target - row @ w - intercept)**2) + penalty * |w|**2`.
"""

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.jit import inner, kernel

_LEAST_WEIGHT = 1e-100  # so that rows which all weigh nothing still have a mean


@inner
def _solve(matrix: Floats, penalty: float, vector: Floats) -> None:
    """Overwrite `vector` with the solution of `(matrix + penalty * I) @ x = vector`.

    The matrix is symmetric and positive definite, so elimination needs no pivoting.
    """
    size = vector.size
    for step in range(size):
        matrix[step, step] = inverse = 1 / (matrix[step, step] + penalty)
        for row in range(step + 1, size):
            factor = matrix[step, row] * inverse
            vector[row] -= factor * vector[step]
            for column in range(np.uint64(row), np.uint64(size)):
                matrix[row, column] -= factor * matrix[step, column]
    for row in range(size - 1, -1, -1):
        rest = vector[row]
        for column in range(row + 1, size):
            rest -= matrix[row, column] * vector[column]
        vector[row] = rest * matrix[row, row]


@inner
def _centre(table: Floats, weights: Floats, rows: Ints, mean: Floats, centred: Floats) -> None:
    """Write the rows' `mean`, and their deviations from it times the roots of their weights."""
    total = 0.0
    for row in rows:
        total += max(weights[row], _LEAST_WEIGHT)
    for row in rows:
        share = max(weights[row], _LEAST_WEIGHT) / total
        for column in range(mean.size):
            mean[column] += share * table[row, column]
    for place in range(rows.size):
        row = rows[place]
        root = np.sqrt(weights[row])
        for column in range(mean.size):
            centred[place, column] = root * (table[row, column] - mean[column])


@kernel
def fit_subsets(
    features: Floats, targets: Floats, weights: Floats, penalty: float, members: Ints, offsets: Ints
) -> Floats:
    """Return coefficients (n_subsets, n_features + 1), intercept last. `targets` is one column.

    A subset with fewer rows than features solves for a factor per row, which is the smaller system.
    """
    n_features = features.shape[1]
    coefficients = np.empty((offsets.size - 1, n_features + 1))
    for subset in range(offsets.size - 1):
        rows = members[offsets[subset] : offsets[subset + 1]]
        centre, design = np.zeros(n_features), np.empty((rows.size, n_features))
        mean, residuals = np.zeros(1), np.empty(rows.size)
        _centre(features, weights, rows, centre, design)
        _centre(targets, weights, rows, mean, residuals.reshape(rows.size, 1))
        if rows.size < n_features:
            _solve(design @ design.T, penalty, residuals)
            slopes = residuals @ design
        else:
            slopes = residuals @ design
            _solve(design.T @ design, penalty, slopes)
        intercept = mean[0]
        for feature in range(n_features):
            coefficients[subset, feature] = slopes[feature]
            intercept -= centre[feature] * slopes[feature]
        coefficients[subset, n_features] = intercept
    return coefficients
