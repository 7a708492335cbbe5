"""Boost or bag trees with random cuts, each on a random part of the subjects."""

from typing import NamedTuple

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.kernels.jit import inner, lean_kernel
from cohortlens.kernels.links import expect
from cohortlens.kernels.random import draw_to_front
from cohortlens.kernels.random_cuts import (
    CURVATURE,
    GRADIENTS,
    SHARE,
    Growth,
    Shape,
    grow_tree,
    leaf_of,
)
from cohortlens.kernels.trees import Trees


class Lesson(NamedTuple):
    """What the trees learn from. Subject `i` has the rows from `starts[i]` to `starts[i + 1]`."""

    targets: Floats  # (n_scores, n_rows)
    weights: Floats  # zero for a row that is only scored
    shares: Floats
    starts: Ints
    pool: Ints  # the subjects who may be drawn; this is shuffled
    n_drawn: int  # for each tree
    of_classes: bool


class Tally(NamedTuple):
    """The sum of the trees so far, for every row."""

    scores: Floats  # (n_scores, n_rows)
    counts: Floats  # of the trees that left each row out
    is_drawn: Bools  # per subject; all False between trees


@inner
def _draw(lesson: Lesson, growth: Growth, scores: Floats, is_boosted: bool) -> int:
    """Draw subjects, lay out their rows' terms, and return the number of rows."""
    draw_to_front(growth.state, lesson.pool, 0, lesson.n_drawn)
    place, n_scores = 0, len(scores)
    for subject in lesson.pool[: lesson.n_drawn]:
        for row in range(lesson.starts[subject], lesson.starts[subject + 1]):
            weight, total = lesson.weights[row], 0.0
            if weight == 0:
                continue
            for output in range(n_scores):
                expected, curvature = 0.0, 1.0
                if is_boosted:
                    expected, curvature = expect(scores, row, output, lesson.of_classes)
                error = lesson.targets[output, row] - expected
                growth.terms[GRADIENTS + output, place] = weight * error
                total += curvature
            growth.rows[place], growth.terms[SHARE, place] = row, lesson.shares[row]
            growth.terms[CURVATURE, place] = weight * total / n_scores
            place += 1
    return place


@lean_kernel
def add_trees(
    lesson: Lesson, growth: Growth, shape: Shape, rate: float, tally: Tally, trees: Trees, free: int
) -> int:
    """Grow a tree for each of `trees.roots`, from node `free` on. Return the next free node.

    With a `rate`, each tree fits what the scores so far miss, and is added to them at that rate.
    With a rate of zero, each fits the targets, and is added for the subjects that it left out.
    """
    is_boosted = rate > 0
    for tree in range(trees.roots.size):
        trees.roots[tree] = root = free
        n_rows = _draw(lesson, growth, tally.scores, is_boosted)
        free = grow_tree(growth, shape, n_rows, trees, root)
        if is_boosted:
            for node in range(root, free):
                for output in range(len(tally.scores)):
                    trees.value[node, output] *= rate
        else:
            for subject in lesson.pool[: lesson.n_drawn]:
                tally.is_drawn[subject] = True
        for subject in range(tally.is_drawn.size):
            if tally.is_drawn[subject]:
                tally.is_drawn[subject] = False
                continue
            for row in range(lesson.starts[subject], lesson.starts[subject + 1]):
                leaf = leaf_of(trees, root, growth.columns, row)
                tally.counts[row] += 1
                for output in range(len(tally.scores)):
                    tally.scores[output, row] += trees.value[leaf, output]
    return free


def room_for(n_trees: int, n_leaves: int, n_scores: int) -> Trees:
    """Allocate for trees of up to `n_leaves` each."""
    n_nodes = n_trees * (2 * n_leaves - 1)
    return Trees(
        np.zeros(n_trees, np.int32),
        np.zeros(n_nodes, np.int32),
        np.zeros(n_nodes, np.float32),
        np.zeros(n_nodes, np.int32),
        np.zeros(n_nodes, np.int32),
        np.zeros(n_nodes, bool),
        np.zeros((n_nodes, n_scores)),
    )
