"""Ridge and lasso paths by coordinate descent (Friedman, Hastie and Tibshirani, 2010)."""

from typing import NamedTuple

import numpy as np

from cohortlens.arrays import Floats
from cohortlens.kernels.jit import inner, inner_any_order, kernel
from cohortlens.kernels.links import expect

_MOST_STEPS, _MOST_SWEEPS = 8, 12


class Regression(NamedTuple):
    """Minimise the weighted loss, plus `l1 * sum(|b|) + l2 * sum(b ** 2) / 2` over the slopes."""

    columns: Floats  # float32 (n_columns, n_rows); the last holds ones, and is not penalised
    targets: Floats  # (n_scores, n_rows)
    weights: Floats
    of_classes: bool
    tolerance: float  # stop when no step lowers twice the loss by this much


@inner_any_order
def _moments(column: Floats, residuals: Floats, curvatures: Floats) -> tuple[float, float]:
    pull, stiffness = np.float32(0), np.float32(0)
    for row in range(column.size):
        pull += column[row] * residuals[row]
        stiffness += column[row] * column[row] * curvatures[row]
    return pull, stiffness  # type: ignore[return-value]


@inner
def _sweep(columns: Floats, work: Floats, slopes: Floats, l1: float, l2: float) -> float:
    """Update each coefficient once, and return the largest gain."""
    residuals, curvatures, moved = work[0], work[1], work[2]
    largest = 0.0
    for place in range(len(columns) - 1, -1, -1):
        column = columns[place]
        pull, stiffness = _moments(column, residuals, curvatures)
        free = pull + stiffness * slopes[place]
        if place == len(columns) - 1:
            new = free / (stiffness + 1e-12)
        else:
            new = np.sign(free) * max(abs(free) - l1, 0.0) / (stiffness + l2)
        step = np.float32(new - slopes[place])
        if step != 0:
            slopes[place] += step
            largest = max(largest, step * step * (stiffness + l2))
            for row in range(column.size):
                residuals[row] -= step * column[row] * curvatures[row]
                moved[row] += step * column[row]
    return largest


@inner
def _newton_step(
    problem: Regression, scores: Floats, output: int, work: Floats, slopes: Floats, penalty: Floats
) -> float:
    """Minimise a quadratic model of the loss in one score, and return the first sweep's gain."""
    for row in range(scores.shape[1]):
        expected, curvature = expect(scores, row, output, problem.of_classes)
        error = problem.targets[output, row] - expected
        work[0, row] = problem.weights[row] * error
        # A row that is badly missed has little curvature, and would make the step overshoot.
        least = abs(error) / 4 if problem.of_classes else 0.0
        work[1, row] = problem.weights[row] * max(curvature, least)
        work[2, row] = 0
    first = 0.0
    for _ in range(_MOST_SWEEPS):
        gain = _sweep(problem.columns, work, slopes, penalty[0], penalty[1])
        first = max(first, gain)
        if gain < problem.tolerance:
            break
    for row in range(scores.shape[1]):
        scores[output, row] += work[2, row]
    return first


@kernel
def fit_path(problem: Regression, start: Floats, penalties: Floats) -> Floats:
    """Return coefficients (n_penalties, n_scores, n_columns) for each row `(l1, l2)`.

    The first fit begins at the intercepts `start`, and each later one at the fit before it.
    """
    n_scores, n_rows = problem.targets.shape
    path = np.zeros((len(penalties), n_scores, len(problem.columns)))
    scores, work = np.empty((n_scores, n_rows)), np.empty((3, n_rows), np.float32)
    for output in range(n_scores):
        path[0, output, -1] = start[output]
        for row in range(n_rows):
            scores[output, row] = start[output]
    for place in range(len(penalties)):
        for output in range(n_scores):
            for column in range(path.shape[2]):
                path[place, output, column] = path[max(place - 1, 0), output, column]
        for _ in range(_MOST_STEPS):
            gain = 0.0
            for output in range(n_scores):
                slopes = path[place, output]
                gain = max(
                    gain, _newton_step(problem, scores, output, work, slopes, penalties[place])
                )
            if gain < problem.tolerance:
                break
    return path
