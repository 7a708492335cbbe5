"""Score cuts by squared error, summed over outputs. The functions are described in `criteria`.

With residuals about the node's mean, a cut's score is `sum(left residuals)**2 / (left * right)`,
where `left` and `right` count draws.

Each node rounds its own residuals to whole units, which add up exactly in any order. So precision
does not depend on the targets' offset or scale, and cuts that part the rows alike tie exactly.
"""

from typing import Any, NamedTuple

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.jit import inner
from cohortlens.kernels.lanes import TILE, if_less, largest, load, load_tile, repeated, splat
from cohortlens.kernels.nodes import NO_CUT, SMALL_NODE, CutSpace, sum_tally

# The units in a node's absolute residuals. Small nodes sum them in float32, large ones in int32.
_SMALL_UNITS, _LARGE_UNITS = 2.0**24, 2.0**30
_NO_GAIN = np.float32(1e-30)  # still a cut, since the next one may gain


class SquaredError(NamedTuple):
    """The training targets, and their spread in the node being split."""

    targets: Floats  # (n_outputs, n_rows)
    origin: Floats  # (n_outputs,): the node's first row, so that a large offset cancels exactly
    excess: Floats  # (n_outputs,): the node's mean less `origin`
    residuals: Ints  # int32 (n_outputs, n_rows): per row of the node, times its count, in units
    small_residuals: Floats  # float32 (n_outputs, SMALL_NODE): the same, for a small node
    unit: Floats  # (1,)

    @classmethod
    def of(cls, targets: Floats, n_outputs: int) -> "SquaredError":
        residuals = np.zeros(targets.shape, np.int32)
        small_residuals = np.zeros((n_outputs, SMALL_NODE), np.float32)
        origin, excess = np.zeros((2, n_outputs))
        return cls(targets, origin, excess, residuals, small_residuals, np.zeros(1))


def summarise(error: SquaredError, space: CutSpace, rows: Ints) -> tuple[int, bool]:
    total, spread = 0, 0.0
    for output in range(error.origin.size):
        targets = error.targets[output]
        origin, excess, total = targets[rows[0]], 0.0, 0
        for row in rows:
            excess += space.count[row] * (targets[row] - origin)
            total += space.count[row]
        error.origin[output], error.excess[output] = origin, excess / total
        for row in rows:
            spread += space.count[row] * abs(targets[row] - origin - excess / total)
    if spread == 0:
        return total, True

    small = rows.size <= SMALL_NODE
    error.unit[0] = spread / (_SMALL_UNITS if small else _LARGE_UNITS)
    per_unit = 1 / error.unit[0]
    for output in range(error.origin.size):
        targets, origin, excess = error.targets[output], error.origin[output], error.excess[output]
        running, previous = 0.0, 0.0
        for place in range(rows.size):
            running += space.count[rows[place]] * (targets[rows[place]] - origin - excess)
            rounded = np.rint(running * per_unit)  # of the running sum, so that it ends at zero
            if small:
                error.small_residuals[output, place] = rounded - previous
            else:
                error.residuals[output, place] = rounded - previous
            previous = rounded
    if not small:
        for place in range(rows.size):
            residual = np.int64(error.residuals[0, place])
            space.packed[place] = space.count[rows[place]] + (residual << 32)
    return total, False


@inner
def _score(squares: Any, left: Any, total: Any) -> Any:
    return if_less(left, total, squares / (left * (total - left)) + _NO_GAIN, NO_CUT)


def ceiling(error: SquaredError, space: CutSpace, rows: Ints, total: int) -> Any:
    """No feature cuts better than the target itself, and in a tiny node many cut as well."""
    if rows.size > TILE or error.origin.size > 1:
        return np.float32(np.inf)
    for place in range(TILE):
        last = min(place, rows.size - 1)
        space.tile[place] = error.small_residuals[0, last] / space.weight[last]
    cut, right, above = repeated(load_tile(space.tile, 0)), splat(0), splat(0)
    for place in range(rows.size):
        right = if_less(cut, space.tile[place], right + space.weight[place], right)
        above = if_less(cut, space.tile[place], above + error.small_residuals[0, place], above)
    return largest(_score(above * above, total - right, total))


def score_values(error: SquaredError, space: CutSpace, size: int, cut: Any, total: int) -> Any:
    right, squares = splat(0), splat(0)
    for output in range(error.origin.size):
        right, above = splat(0), splat(0)
        for place in range(size):
            values = repeated(load_tile(space.tile, place * TILE))
            right = if_less(cut, values, right + space.weight[place], right)
            above = if_less(cut, values, above + error.small_residuals[output, place], above)
        squares = squares + above * above
    return _score(squares, total - right, total)


def sum_other_outputs(error: SquaredError, space: CutSpace, size: int, found: int) -> None:
    for output in range(1, error.origin.size):
        for place in range(size):
            space.tally[np.uint32(space.gathered[place])] += error.residuals[output, place]
        sums = space.below[(output + 1) * space.present.size :]
        sum_tally(space.tally, space.present[:found], sums)


def score_ranks(error: SquaredError, space: CutSpace, offset: int, total: int) -> Any:
    squares = splat(0)
    for output in range(error.origin.size):
        below = load(space.below, (output + 1) * space.present.size + offset)
        squares = squares + below * below
    return _score(squares, load(space.below, offset), total)


def leaf_value(error: SquaredError, output: int, total: int) -> float:
    return error.origin[output] + error.excess[output]


def impurity_decrease(error: SquaredError, score: Any, total: int) -> Any:
    return score * total * error.unit[0] ** 2
