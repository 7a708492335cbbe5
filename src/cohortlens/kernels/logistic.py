"""L2 logistic regression on many subsets of one table.

Each fit minimises `|w|**2 / 2 + sum(weight * log(1 + exp(-sign * row @ w)))`. The caller rotates
the features so that the whole table's curvature is diagonal. A rotation leaves the penalty
unchanged, and a subset's curvature is then close to a known diagonal, so conjugate gradients
converge in a few steps and no matrix is ever formed.

Arrays are float32, and columns come in whole tiles.
"""

from typing import Any, NamedTuple

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.jit import inner, inner_sum, kernel
from cohortlens.kernels.lanes import TILE, if_less, lane_sum, load_tile, store

MAX_STEPS = 5000
_CLOSEST = 2e-12  # per row: about as near to the minimum as float32 can tell


class Design(NamedTuple):
    """One class against the rest."""

    rows: Floats  # (n_rows * n_columns,): each row times its sign
    weights: Floats  # (n_rows,)
    curvature: Floats  # (n_columns,): the loss's Hessian diagonal on all rows
    start: Floats  # (n_columns,): the solution on all rows, or zeros
    tolerance: float  # the share of the objective's first distance from its minimum that may stay


class _Rows(NamedTuple):
    """The subset being fitted, filled up to whole tiles with rows that weigh nothing."""

    starts: Ints  # in `Design.rows`
    weight: Floats
    margin: Floats  # row @ w
    change: Floats  # row @ direction
    pull: Floats  # the loss's downward slope in the margin
    bend: Floats  # and its curvature


@inner_sum
def _dot(a: Floats, b: Floats) -> Any:
    total = load_tile(a, 0) * load_tile(b, 0)
    for place in range(TILE, a.size, TILE):
        total = total + load_tile(a, place) * load_tile(b, place)
    return lane_sum(total)


@inner_sum
def _project(table: Floats, starts: Ints, vector: Floats, output: Floats) -> None:
    """Set `output = rows @ vector`, four rows to each pass over the vector."""
    for first in range(0, starts.size, 4):
        four, sums = starts[first : first + 4], output[first : first + 4]
        part = load_tile(vector, 0)
        a, b = part * load_tile(table, four[0]), part * load_tile(table, four[1])
        c, d = part * load_tile(table, four[2]), part * load_tile(table, four[3])
        for column in range(TILE, vector.size, TILE):
            part = load_tile(vector, column)
            a = a + part * load_tile(table, four[0] + column)
            b = b + part * load_tile(table, four[1] + column)
            c = c + part * load_tile(table, four[2] + column)
            d = d + part * load_tile(table, four[3] + column)
        sums[0], sums[1], sums[2], sums[3] = lane_sum(a), lane_sum(b), lane_sum(c), lane_sum(d)


@inner_sum
def _subtract_rows(table: Floats, starts: Ints, factors: Floats, vector: Floats) -> None:
    """Set `vector -= factors @ rows`, likewise."""
    for first in range(0, starts.size, 4):
        four, by = starts[first : first + 4], factors[first : first + 4]
        a, b, c, d = four[0], four[1], four[2], four[3]
        by_a, by_b, by_c, by_d = by[0], by[1], by[2], by[3]
        for column in range(0, vector.size, TILE):
            total = by_a * load_tile(table, a + column) + by_b * load_tile(table, b + column)
            total = total + by_c * load_tile(table, c + column)
            total = total + by_d * load_tile(table, d + column)
            store(vector, column, load_tile(vector, column) - total)


@inner_sum
def _chance_of_error(margin: Any) -> Any:
    """Return `1 / (1 + exp(margin))` to 5e-7, in arithmetic that works on vectors."""
    margin = if_less(margin, 20, margin, 20)
    x = if_less(-20, margin, margin, -20) * (1 / 16)
    # exp(x) - 1, whose doubling loses fewer digits than squaring exp(x) would.
    rise = x + x * x * ((1 / 2 + x * (1 / 6)) + x * x * (1 / 24 + x * (1 / 120)))
    for _ in range(4):
        rise = rise * (rise + 2)
    return 1 / (2 + rise)


@inner_sum
def _step_along(rows: _Rows, step: float) -> tuple[Any, Any]:
    """Move the margins by `step`. Return the loss's slope and curvature along the direction."""
    slope = curvature = load_tile(rows.weight, 0) * 0
    for place in range(0, rows.starts.size, TILE):
        margin = load_tile(rows.margin, place) + step * load_tile(rows.change, place)
        store(rows.margin, place, margin)
        store(rows.bend, place, _chance_of_error(margin))
    for place in range(0, rows.starts.size, TILE):
        chance, change = load_tile(rows.bend, place), load_tile(rows.change, place)
        pull = load_tile(rows.weight, place) * chance
        bend = pull - pull * chance
        store(rows.pull, place, pull)
        store(rows.bend, place, bend)
        slope, curvature = slope - pull * change, curvature + bend * change * change
    return lane_sum(slope), lane_sum(curvature)


@inner_sum
def _line_search(rows: _Rows, slope: Any, along: Any, length: Any) -> Any:
    """Take Newton steps along a direction, within a bracket, until the slope has mostly gone.

    `along` is w @ direction and `length` is direction @ direction.
    """
    bent = load_tile(rows.weight, 0) * 0
    for place in range(0, rows.starts.size, TILE):
        change = load_tile(rows.change, place)
        bent = bent + load_tile(rows.bend, place) * change * change
    curvature = length + lane_sum(bent)
    step, low, high, enough = 0.0, 0.0, -slope / length, -0.2 * slope
    for _ in range(30):
        target = step - slope / curvature
        if not low < target <= high:
            target = (low + high) / 2
        slope, curvature = _step_along(rows, target - step)
        step = target
        slope, curvature = slope + along + step * length, curvature + length
        if abs(slope) <= enough:
            break
        low, high = (step, high) if slope < 0 else (low, step)
    return step


@inner
def _fit(design: Design, rows: _Rows, per_column: Floats, w: Floats) -> bool:
    """Minimise into `w` by preconditioned Polak-Ribiere steps. Return whether they converged."""
    share = rows.starts.size / design.weights.size
    gradient, scaled, direction, scale = per_column[0], per_column[1], per_column[2], per_column[3]
    for column in range(0, w.size, TILE):
        start = load_tile(design.start, column)
        store(w, column, start * min(1.0, 4 * share))
        store(scale, column, 1 / (1 + share * load_tile(design.curvature, column)))
        store(direction, column, start * 0)
        store(scaled, column, start * 0)
    _project(design.rows, rows.starts, w, rows.margin)
    _step_along(rows, 0.0)
    previous, enough = np.float32(1), _CLOSEST * rows.starts.size
    for number in range(MAX_STEPS):
        for column in range(0, w.size, TILE):
            store(gradient, column, load_tile(w, column))
        _subtract_rows(design.rows, rows.starts, rows.pull, gradient)
        overlap = _dot(gradient, scaled)
        for column in range(0, w.size, TILE):
            store(scaled, column, load_tile(gradient, column) * load_tile(scale, column))
        remaining = _dot(gradient, scaled)
        if number == 0:
            enough += design.tolerance * remaining
        if remaining <= enough:
            return True
        carry = (remaining - overlap) / previous
        if carry < 0 or carry * _dot(gradient, direction) >= remaining:  # would not lead downhill
            carry = np.float32(0)
        previous = remaining
        for column in range(0, w.size, TILE):
            turned = carry * load_tile(direction, column) - load_tile(scaled, column)
            store(direction, column, turned)
        _project(design.rows, rows.starts, direction, rows.change)
        slope, length = _dot(gradient, direction), _dot(direction, direction)
        step = _line_search(rows, slope, _dot(w, direction), length)
        for column in range(0, w.size, TILE):
            store(w, column, load_tile(w, column) + step * load_tile(direction, column))
    return False


@kernel
def fit_subsets(design: Design, members: Ints, offsets: Ints) -> Floats:
    """Return coefficients (n_subsets, n_columns) for each `members[offsets[i]:offsets[i + 1]]`.

    No subset may be empty. A fit that does not converge holds a NaN.
    """
    n_subsets, n_columns, room = offsets.size - 1, design.start.size, 0
    for subset in range(n_subsets):
        room = max(room, offsets[subset + 1] - offsets[subset] + TILE)
    coefficients = np.zeros((n_subsets, n_columns), np.float32)
    per_row, per_column = np.zeros((5, room), np.float32), np.zeros((4, n_columns), np.float32)
    starts = np.zeros(room, np.int64)
    for subset in range(n_subsets):
        chosen = members[offsets[subset] : offsets[subset + 1]]
        size = (chosen.size + TILE - 1) // TILE * TILE
        rows = _Rows(starts[:size], per_row[0], per_row[1], per_row[2], per_row[3], per_row[4])
        for place in range(chosen.size):
            starts[place] = chosen[place] * n_columns
            rows.weight[place] = design.weights[chosen[place]]
        for place in range(chosen.size, size):
            starts[place], rows.weight[place] = 0, 0
        if not _fit(design, rows, per_column, coefficients[subset]):
            coefficients[subset, 0] = np.nan
    return coefficients
