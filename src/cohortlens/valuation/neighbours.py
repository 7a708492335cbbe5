"""Exact Shapley values of the nearest-neighbour game, whatever the model and metric."""

import numpy as np
from scipy.spatial.distance import cdist

from cohortlens.arrays import Floats, Ints
from cohortlens.execution import Block, BlockOutput, Executor, block_sizes
from cohortlens.kernels.neighbours import neighbour_values
from cohortlens.learners.encoding import Encoder
from cohortlens.seeds import Seed
from cohortlens.valuation.estimate import Estimate
from cohortlens.valuation.game import Problem, Split

N_NEIGHBOURS = 5


def _nearest_first(distances: Floats) -> Ints:
    """Sort each row, with the earlier column first in a tie."""
    order = distances.argsort(axis=1)
    ascending = np.sort(distances, axis=1)
    tied = (ascending[:, 1:] == ascending[:, :-1]).any(axis=1)
    order[tied] = distances[tied].argsort(axis=1, kind="stable")  # several times slower
    return order


def _value_block(
    shared: tuple[Split, Floats, Floats], seed: Seed, first: int, count: int
) -> BlockOutput:
    (split, train, valid), cases = shared, slice(first, first + count)
    order = _nearest_first(cdist(valid[cases], train, "sqeuclidean"))
    agrees = split.train.outcome.likeness(split.valid.labels[cases], split.train.labels)
    weights = split.valid.weights[cases] / split.valid.weights.sum()
    return {"values": neighbour_values(order, agrees, weights, split.train.subjects, N_NEIGHBOURS)}


def nearest_neighbours(problem: Problem, budget: int | None, executor: Executor) -> Estimate:
    """Distances are Euclidean, on features standardised over the training rows."""
    per_split = []
    for index, split in executor.steps(problem.splits):
        encode = Encoder.fit(split.train.features, scale=True)
        train, valid = encode(split.train.features), encode(split.valid.features)
        sizes = block_sizes(len(valid), len(train) * (5e-8 + 5e-10 * train.shape[1]))
        shared = (split, train, valid)
        blocks = [
            Block(_value_block, shared, problem.seed / index / first, (first, size))
            for first, size in zip(range(0, len(valid), sizes[0]), sizes, strict=True)
        ]
        per_split.append(
            sum((result["values"] for result in executor.run_all(blocks)), np.zeros(1))
        )
    values = problem.combine(per_split)
    return Estimate(values, np.zeros_like(values), 0, "exact")
