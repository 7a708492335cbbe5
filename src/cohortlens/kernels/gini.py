"""Score cuts by Gini impurity. The functions are described in `criteria`.

A cut's score is `sum(left**2) / sum(left) + sum(right**2) / sum(right)` over the class counts of
its two sides; the highest score has the lowest impurity.
"""

from typing import Any, NamedTuple

import numpy as np

from cohortlens.arrays import Ints
from cohortlens.kernels.jit import inner
from cohortlens.kernels.lanes import TILE, if_less, load, load_tile, repeated, splat
from cohortlens.kernels.nodes import NO_CUT, SMALL_NODE, CutSpace, sum_tally


class Gini(NamedTuple):
    """The training labels, and their counts in the node being split."""

    labels: Ints  # uint32 (n_rows,), ascending, so that each node is grouped by class
    class_stop: Ints  # where each class ends, counted from the node's start
    class_count: Ints  # draws per class

    @classmethod
    def of(cls, labels: Ints, n_classes: int) -> "Gini":
        return cls(labels, np.zeros(n_classes, np.int64), np.zeros(n_classes, np.int64))


def summarise(gini: Gini, space: CutSpace, rows: Ints) -> tuple[int, bool]:
    total, n_present, place = 0, 0, 0
    for label in range(gini.class_count.size):
        count = 0
        while place < rows.size and gini.labels[rows[np.uint64(place)]] == label:
            count += space.count[rows[np.uint64(place)]]
            place += 1
        gini.class_stop[label], gini.class_count[label] = place, count
        total += count
        n_present += count > 0
    if n_present > 1 and rows.size > SMALL_NODE:
        for place in range(rows.size):
            count = np.int64(space.count[rows[place]])
            space.packed[place] = count + (count << 32) * (place < gini.class_stop[0])
    return total, n_present < 2


def ceiling(gini: Gini, space: CutSpace, rows: Ints, total: int) -> Any:
    return np.float32(np.inf)


@inner
def _score(left_squares: Any, right_squares: Any, left: Any, total: Any) -> Any:
    right = total - left
    score = (left_squares * right + right_squares * left) / (left * right)
    return if_less(left, total, score, NO_CUT)


def score_values(gini: Gini, space: CutSpace, size: int, cut: Any, total: int) -> Any:
    zero = splat(0)
    left, left_squares, right_squares = zero, zero, zero
    first = 0
    for label in range(gini.class_count.size):
        above = zero
        for place in range(first, gini.class_stop[label]):
            values = repeated(load_tile(space.tile, place * TILE))
            above = above + if_less(cut, values, space.weight[np.uint64(place)], 0)
        first = gini.class_stop[label]
        below = gini.class_count[label] - above
        left = left + below
        left_squares = left_squares + below * below
        right_squares = right_squares + above * above
    return _score(left_squares, right_squares, left, total)


def sum_other_outputs(gini: Gini, space: CutSpace, size: int, found: int) -> None:
    for label in range(1, gini.class_count.size - 1):  # the last class is what the others leave
        for place in range(gini.class_stop[label - 1], gini.class_stop[label]):
            rank = np.uint32(space.gathered[np.uint64(place)])
            space.tally[rank] += space.packed[np.uint64(place)]
        sums = space.below[(label + 1) * space.present.size :]
        sum_tally(space.tally, space.present[:found], sums)


def score_ranks(gini: Gini, space: CutSpace, offset: int, total: int) -> Any:
    left = load(space.below, offset)
    rest, left_squares, right_squares = left, splat(0), splat(0)
    for label in range(gini.class_count.size):
        below = rest
        if label < gini.class_count.size - 1:
            below = load(space.below, (label + 1) * space.present.size + offset)
        above = gini.class_count[label] - below
        rest = rest - below
        left_squares = left_squares + below * below
        right_squares = right_squares + above * above
    return _score(left_squares, right_squares, left, total)


def leaf_value(gini: Gini, output: int, total: int) -> float:
    return gini.class_count[output] / total


def impurity_decrease(gini: Gini, score: Any, total: int) -> Any:
    decrease = np.float64(score)
    for count in gini.class_count:
        decrease -= count * count / total
    return decrease
