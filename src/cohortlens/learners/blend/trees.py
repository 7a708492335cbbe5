"""The members that are trees: boosted shallow ones, and a forest.

Each leaf holds `LEAST_PEOPLE` subjects or more, so that a stored model describes no one.
"""

from math import ceil

import numpy as np

from cohortlens.arrays import Floats
from cohortlens.kernels.ensembles import Lesson, Tally, add_trees, room_for
from cohortlens.kernels.random_cuts import Shape, growth_for
from cohortlens.kernels.trees import Trees, mean_of
from cohortlens.learners.blend.training import Member, Training
from cohortlens.seeds import Seed
from cohortlens.stats.privacy import LEAST_PEOPLE

DRAWN_SHARE = 0.7
MOST_ROWS_PER_TREE = 4000
N_TREES, N_ROUNDS, N_STAGES, RATE = 400, 200, 8, 0.05
_TREES_AT_ONCE = 50  # keeps a compiled call short enough to interrupt


def boosted_shape(n_rows: int, n_features: int) -> Shape:
    depth = int(np.clip(np.log2(n_rows / 100), 2, 6))
    return Shape(depth, int(np.clip(n_features / 2, 16, 100)), float(LEAST_PEOPLE), 2.0)


def forest_shape(n_features: int) -> Shape:
    return Shape(20, int(np.clip(2 * np.sqrt(n_features), 4, 100)), float(LEAST_PEOPLE), 1e-3)


class Ensemble:
    """Trees that are grown a few at a time, on the rows that have `weights`."""

    def __init__(
        self,
        training: Training,
        targets: Floats,
        weights: Floats,
        shape: Shape,
        n_trees: int,
        seed: Seed,
    ) -> None:
        data, (n_rows, n_scores) = training.data, targets.shape
        sizes = np.bincount(data.subjects, weights > 0)
        pool = np.flatnonzero(sizes)
        share = min(DRAWN_SHARE, MOST_ROWS_PER_TREE / max(sizes.sum(), 1))
        n_drawn = min(max(4 * LEAST_PEOPLE, ceil(share * pool.size)), pool.size - 1)
        if n_drawn < LEAST_PEOPLE:  # even a tree of one leaf would describe too few
            n_drawn = 0
        self._lesson = Lesson(
            np.ascontiguousarray(targets.T),
            weights,
            1 / sizes.clip(1)[data.subjects],
            data.starts,
            pool,
            n_drawn,
            data.link.of_classes,
        )
        self._shape, self._n_nodes = shape, 0
        self._growth = growth_for(data.columns, n_scores, shape, seed.state())
        n_leaves = min(2**shape.depth, n_drawn // (LEAST_PEOPLE - 1) + 1)
        self._room = room_for(n_trees, n_leaves, n_scores)
        self.tally = Tally(
            np.zeros((n_scores, n_rows)), np.zeros(n_rows), np.zeros(sizes.size, bool)
        )

    def aim(self, targets: Floats, weights: Floats) -> None:
        """Change what the next trees learn. The same rows must have weight as before."""
        self._lesson = self._lesson._replace(
            targets=np.ascontiguousarray(targets.T), weights=weights
        )

    def grow(self, first: int, count: int, rate: float) -> None:
        room = self._room._replace(roots=self._room.roots[first : first + count])
        self._n_nodes = add_trees(
            self._lesson, self._growth, self._shape, rate, self.tally, room, self._n_nodes
        )

    def weighted(self, factors: Floats) -> Trees:
        """Return the first trees, each multiplied by one of `factors`."""
        bounds = np.append(self._room.roots, self._n_nodes)[: factors.size + 1]
        roots, *nodes = self._room
        trees = Trees(roots[: factors.size], *(array[: bounds[-1]].copy() for array in nodes))  # type: ignore[arg-type]
        return trees._replace(value=trees.value * np.repeat(factors, np.diff(bounds))[:, None])


def boosting(training: Training) -> Member:
    """Boost without each fold in turn, and average those models over their numbers of rounds."""
    data, shape = training.data, boosted_shape(*training.data.features.shape)
    per_stage = ceil(training.effort * N_ROUNDS / N_STAGES)
    rate = RATE * N_ROUNDS / N_STAGES / per_stage
    held_out, ensembles = np.empty((N_STAGES, *data.targets.shape)), []
    for fold in range(data.n_folds):
        held, seed = data.folds == fold, training.seed / "boosting" / fold
        ensemble = Ensemble(
            training, data.targets, training.weights * ~held, shape, N_STAGES * per_stage, seed
        )
        ensemble.tally.scores[:] = training.constant[:, None]
        for stage in range(N_STAGES):
            ensemble.grow(stage * per_stage, per_stage, rate)
            held_out[stage, held] = ensemble.tally.scores.T[held]
        ensembles.append(ensemble)
    trees, scores = over_stages(ensembles, held_out, training.support(held_out), per_stage)
    return Member(trees, scores - training.constant)


def over_stages(
    ensembles: list[Ensemble], held_out: Floats, support: Floats, per_stage: int
) -> tuple[Trees, Floats]:
    """Average boosted trees and their held-out scores over the stages, by each one's `support`."""
    support = np.where(support < 0.01, 0, support)  # so that unlikely stages need not be kept
    support /= support.sum()
    reached = np.trim_zeros(np.cumsum(support[::-1])[::-1], "b")
    trees = mean_of([each.weighted(np.repeat(reached, per_stage)) for each in ensembles])
    return trees, np.tensordot(support, held_out, 1)


def forest(training: Training) -> Member:
    """Scores are departures from the mean target. A row's held-out one is its out-of-bag mean."""
    data = training.data
    targets = data.targets - np.average(data.targets, axis=0, weights=training.weights)
    return Member(*bagged(training, targets, forest_shape(len(data.columns)), N_TREES))


def bagged(
    training: Training, targets: Floats, shape: Shape, most_trees: int
) -> tuple[Trees, Floats]:
    """Return a forest on `targets` (n_rows, n_scores), and each row's out-of-bag mean."""
    n_trees = ceil(training.effort * most_trees * np.clip(2000 / len(targets), 0.4, 1))
    ensemble = Ensemble(
        training, targets, training.weights, shape, n_trees, training.seed / "forest"
    )
    for first in range(0, n_trees, _TREES_AT_ONCE):
        ensemble.grow(first, _TREES_AT_ONCE, 0.0)
    held_out = ensemble.tally.scores / ensemble.tally.counts.clip(1)
    return ensemble.weighted(np.full(n_trees, 1 / n_trees)), held_out.T
