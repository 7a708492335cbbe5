"""L2 logistic regression on many subsets of one table.

Each fit minimises `|w|**2 / 2 + sum(weight * log(1 + exp(-sign * row @ w)))`. The caller rotates
the features so that the whole table's curvature is diagonal. A rotation leaves the penalty
unchanged, and a subset's curvature is then close to a known diagonal, so conjugate gradients
converge in a few steps and no matrix is ever formed.
"""

from typing import NamedTuple

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.jit import inner, inner_sum, kernel

MAX_STEPS = 5000


class Design(NamedTuple):
    """One class against the rest."""

    rows: Floats  # (n_rows, n_columns), each times its sign; columns in multiples of four
    weights: Floats  # (n_rows,)
    curvature: Floats  # (n_columns,): the loss's Hessian diagonal on all rows
    start: Floats  # (n_columns,): the solution on all rows, or zeros
    tolerance: float  # on the estimated distance of the objective from its minimum


@inner_sum
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for place in range(a.size):
        total += a[place] * b[place]
    return total


@inner_sum
def _project(rows: Floats, members: Ints, vector: Floats, output: Floats) -> None:
    """Set `output = rows[members] @ vector`, four rows to each pass over the vector."""
    last = members.size - 1
    for place in range(0, members.size, 4):
        a, b = rows[members[place]], rows[members[min(place + 1, last)]]
        c, d = rows[members[min(place + 2, last)]], rows[members[min(place + 3, last)]]
        sum_a = sum_b = sum_c = sum_d = 0.0
        for column in range(vector.size):
            sum_a += a[column] * vector[column]
            sum_b += b[column] * vector[column]
            sum_c += c[column] * vector[column]
            sum_d += d[column] * vector[column]
        output[place], output[place + 1] = sum_a, sum_b
        output[place + 2], output[place + 3] = sum_c, sum_d


@inner_sum
def _subtract_rows(rows: Floats, members: Ints, factors: Floats, vector: Floats) -> None:
    """Set `vector -= factors @ rows[members]`. Three spare factors must be zero."""
    last = members.size - 1
    for place in range(0, members.size, 4):
        a, b = rows[members[place]], rows[members[min(place + 1, last)]]
        c, d = rows[members[min(place + 2, last)]], rows[members[min(place + 3, last)]]
        by_a, by_b, by_c, by_d = (
            factors[place],
            factors[place + 1],
            factors[place + 2],
            factors[place + 3],
        )
        for column in range(vector.size):
            vector[column] -= (
                by_a * a[column] + by_b * b[column] + by_c * c[column] + by_d * d[column]
            )


@inner_sum
def _chance_of_error(margin: float) -> float:
    """Return `1 / (1 + exp(margin))` to 1e-10, in arithmetic that vectorises as `exp` does not."""
    x = min(max(margin, -32.0), 32.0) / 256
    power = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for _ in range(8):
        power *= power
    return 1 / (1 + power)


@inner_sum
def _step_along(per_row: Floats, size: int, step: float) -> tuple[float, float]:
    """Move the margins by `step` and return the loss's slope along the direction there."""
    margin, change, weight, pull, bend = per_row[0], per_row[1], per_row[2], per_row[3], per_row[4]
    slope = curvature = 0.0
    for place in range(size):
        margin[place] += step * change[place]
    for place in range(size):
        bend[place] = _chance_of_error(margin[place])
    for place in range(size):
        pull[place] = weight[place] * bend[place]
        bend[place] = pull[place] * (1 - bend[place])
        slope -= pull[place] * change[place]
        curvature += bend[place] * change[place] * change[place]
    return slope, curvature


@inner_sum
def _line_search(per_row: Floats, size: int, slope: float, along: float, length: float) -> float:
    """Take Newton steps along a direction, within a bracket, until the slope has mostly gone.

    `along` is coefficients @ direction and `length` is direction @ direction.
    """
    change, bend, curvature = per_row[1], per_row[4], length
    for place in range(size):
        curvature += bend[place] * change[place] * change[place]
    step, low, high, enough = 0.0, 0.0, -slope / length, -0.2 * slope
    for _ in range(60):
        target = step - slope / curvature
        if not low < target <= high:
            target = (low + high) / 2
        slope, curvature = _step_along(per_row, size, target - step)
        step = target
        slope, curvature = slope + along + step * length, curvature + length
        if abs(slope) <= enough:
            break
        low, high = (step, high) if slope < 0 else (low, step)
    return step


@inner
def _fit(design: Design, members: Ints, per_row: Floats, per_column: Floats, w: Floats) -> bool:
    """Minimise into `w` by preconditioned Polak-Ribiere steps. Return whether they converged."""
    size, share = members.size, members.size / design.weights.size
    gradient, scaled, direction, scale = per_column[0], per_column[1], per_column[2], per_column[3]
    for column in range(w.size):
        w[column] = design.start[column] * min(1.0, 4 * share)
        scale[column] = 1 / (1 + share * design.curvature[column])
        direction[column] = scaled[column] = 0.0
    for place in range(size):
        per_row[2, place] = design.weights[members[place]]
    for place in range(size, size + 3):
        per_row[3, place] = 0.0
    _project(design.rows, members, w, per_row[0])
    _step_along(per_row, size, 0.0)

    previous = 1.0
    for _ in range(MAX_STEPS):
        for column in range(w.size):
            gradient[column] = w[column]
        _subtract_rows(design.rows, members, per_row[3], gradient)
        overlap = _dot(gradient, scaled)
        for column in range(w.size):
            scaled[column] = gradient[column] * scale[column]
        remaining = _dot(gradient, scaled)
        if remaining <= design.tolerance:
            return True
        carry = max(0.0, (remaining - overlap) / previous)
        if carry * _dot(gradient, direction) >= remaining:  # would not lead downhill
            carry = 0.0
        previous = remaining
        for column in range(w.size):
            direction[column] = carry * direction[column] - scaled[column]
        _project(design.rows, members, direction, per_row[1])
        slope, length = _dot(gradient, direction), _dot(direction, direction)
        step = _line_search(per_row, size, slope, _dot(w, direction), length)
        for column in range(w.size):
            w[column] += step * direction[column]
    return False


@kernel
def fit_subsets(design: Design, rows: Ints, offsets: Ints) -> Floats:
    """Return coefficients (n_subsets, n_columns) for each `rows[offsets[i]:offsets[i + 1]]`.

    A fit that does not converge is NaN.
    """
    n_subsets, n_columns, longest = offsets.size - 1, design.start.size, 0
    for subset in range(n_subsets):
        longest = max(longest, offsets[subset + 1] - offsets[subset])
    coefficients = np.empty((n_subsets, n_columns))
    per_row, per_column = np.zeros((5, longest + 3)), np.zeros((4, n_columns))
    for subset in range(n_subsets):
        members = rows[offsets[subset] : offsets[subset + 1]]
        if not _fit(design, members, per_row, per_column, coefficients[subset]):
            coefficients[subset, 0] = np.nan
    return coefficients
