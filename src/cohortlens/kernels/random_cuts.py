"""Grow one tree on gradients, taking at each node the best of some random cuts.

Random cuts (Geurts, Ernst and Wehenkel, 2006) need no sorting, and many such trees sum to a smooth
function.
"""

from typing import NamedTuple

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.jit import inner, inner_any_order
from cohortlens.kernels.random import random_below
from cohortlens.kernels.trees import LEAF, Trees

SHARE, CURVATURE, GRADIENTS = 0, 1, 2  # the rows of `Growth.terms`
_ROUNDING = 0.01  # of a sum of shares. A count of subjects is whole, so it cannot slip under
_STEPS = 1 << 20


class Shape(NamedTuple):
    """How a tree is grown."""

    depth: int
    n_cuts: int  # tried at each node
    least_subjects: float  # in a leaf
    penalty: float  # added to a leaf's curvature, which shrinks its value to zero


class Growth(NamedTuple):
    """The rows of one tree, and room to work."""

    columns: Floats  # float32 (n_features, n_rows), all finite
    rows: Ints  # uint32; those of a node lie side by side
    # float32 (2 + n_scores, n_rows), in the order of `rows`. A row's share is one over the number
    # of its subject's rows, so shares that sum to five come from at least five subjects.
    terms: Floats
    goes_left: Floats  # float32
    sums: Floats  # (2, 2 + n_scores): of a node's terms, and of those left of a cut
    waiting: Ints  # per node yet to grow: itself, its first and last place, and its depth
    state: Ints


def growth_for(columns: Floats, n_scores: int, shape: Shape, state: int) -> Growth:
    n_rows = columns.shape[1]
    return Growth(
        columns,
        np.zeros(n_rows, np.uint32),
        np.zeros((GRADIENTS + n_scores, n_rows), np.float32),
        np.zeros(n_rows, np.float32),
        np.zeros((2, GRADIENTS + n_scores)),
        np.zeros((shape.depth + 2, 4), np.int64),
        np.array([state], np.uint64),
    )


@inner_any_order
def _sum_terms(growth: Growth, first: int, last: int, side: int) -> None:
    marks = growth.goes_left[first:last]
    for term in range(len(growth.terms)):
        values, total = growth.terms[term, first:last], np.float32(0)
        for place in range(marks.size):
            total += values[place] * marks[place]
        growth.sums[side, term] = total


@inner
def _mark_left(growth: Growth, first: int, last: int, feature: int, threshold: float) -> None:
    column, rows = growth.columns[feature], growth.rows[first:last]
    marks = growth.goes_left[first:last]
    for place in range(rows.size):
        marks[place] = np.float32(column[rows[place]] <= threshold)


@inner
def _gain(sums: Floats, shape: Shape) -> float:
    """Return twice the fall in loss that a cut brings, or zero if a side is too small."""
    fewest = min(sums[1, SHARE], sums[0, SHARE] - sums[1, SHARE])
    if fewest < shape.least_subjects - _ROUNDING:
        return 0.0
    whole, left, right = 0.0, 0.0, 0.0
    for term in range(GRADIENTS, sums.shape[1]):
        whole += sums[0, term] ** 2
        left += sums[1, term] ** 2
        right += (sums[0, term] - sums[1, term]) ** 2
    return float(
        left / (sums[1, CURVATURE] + shape.penalty)
        + right / (sums[0, CURVATURE] - sums[1, CURVATURE] + shape.penalty)
        - whole / (sums[0, CURVATURE] + shape.penalty)
    )


@inner
def _best_cut(growth: Growth, shape: Shape, first: int, last: int) -> tuple[int, float]:
    """Each cut falls at random between the values of two of the node's rows."""
    best, best_feature, best_threshold = 1e-9, LEAF, np.float32(0)
    for _ in range(shape.n_cuts):
        feature = random_below(growth.state, len(growth.columns))
        column = growth.columns[feature]
        one = other = column[growth.rows[first + random_below(growth.state, last - first)]]
        for _ in range(8):  # an indicator's values are mostly equal
            other = column[growth.rows[first + random_below(growth.state, last - first)]]
            if other != one:
                break
        threshold = np.float32(one + (other - one) * random_below(growth.state, _STEPS) / _STEPS)
        _mark_left(growth, first, last, feature, threshold)  # type: ignore[arg-type]
        _sum_terms(growth, first, last, 1)
        gain = _gain(growth.sums, shape)
        if gain > best:
            best, best_feature, best_threshold = gain, feature, threshold
    return best_feature, best_threshold  # type: ignore[return-value]


@inner
def _partition(growth: Growth, first: int, last: int) -> int:
    """Move the marked rows to the front, and return where the others start."""
    rows, terms, middle = growth.rows, growth.terms, first
    for place in range(first, last):
        # Swapping two unmarked rows does no harm, and spares a branch.
        rows[place], rows[middle] = rows[middle], rows[place]
        for term in range(len(terms)):
            terms[term, place], terms[term, middle] = terms[term, middle], terms[term, place]
        middle += int(growth.goes_left[place])
    return middle


@inner
def _wait(growth: Growth, place: int, node: int, first: int, last: int, depth: int) -> None:
    entry = growth.waiting[place]
    entry[0], entry[1], entry[2], entry[3] = node, first, last, depth


@inner
def grow_tree(growth: Growth, shape: Shape, n_rows: int, trees: Trees, root: int) -> int:
    """Grow on the first `n_rows` of `growth.rows`, from node `root`. Return the next free node.

    A leaf's value is its Newton step: its gradients over its curvature.
    """
    _wait(growth, 0, root, 0, n_rows, 0)
    n_waiting, free = 1, root + 1
    while n_waiting:
        n_waiting -= 1
        entry = growth.waiting[n_waiting]
        node, first, last, depth = entry[0], entry[1], entry[2], entry[3]
        for place in range(first, last):
            growth.goes_left[place] = 1
        _sum_terms(growth, first, last, 0)
        sums, feature, threshold = growth.sums[0], LEAF, 0.0
        if depth < shape.depth and sums[SHARE] >= 2 * (shape.least_subjects - _ROUNDING):
            feature, threshold = _best_cut(growth, shape, first, last)
        trees.feature[node], trees.threshold[node] = feature, threshold
        if feature == LEAF:
            for output in range(trees.value.shape[1]):
                step = sums[GRADIENTS + output] / (sums[CURVATURE] + shape.penalty)
                trees.value[node, output] = step
            continue
        _mark_left(growth, first, last, feature, trees.threshold[node])
        middle = _partition(growth, first, last)
        trees.left[node], trees.right[node] = free, free + 1
        _wait(growth, n_waiting, free, first, middle, depth + 1)
        _wait(growth, n_waiting + 1, free + 1, middle, last, depth + 1)
        n_waiting, free = n_waiting + 2, free + 2
    return free


@inner
def leaf_of(trees: Trees, root: int, columns: Floats, row: int) -> int:
    """Return a row's leaf in a tree from `grow_tree`, where a right child follows the left."""
    node = np.uint32(root)
    while trees.feature[node] != LEAF:
        goes_right = columns[np.uint32(trees.feature[node]), row] > trees.threshold[node]
        node = np.uint32(trees.left[node] + goes_right)
    return node  # type: ignore[return-value]
