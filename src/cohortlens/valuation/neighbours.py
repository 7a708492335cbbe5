"""Exact Shapley values of the nearest-neighbour game, whatever the model and metric."""

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.execution import Block, BlockOutput, Executor, block_sizes
from cohortlens.kernels.neighbours import distance_keys, neighbour_values
from cohortlens.learners.encoding import Encoder
from cohortlens.seeds import Seed
from cohortlens.valuation.estimate import Estimate
from cohortlens.valuation.game import Problem, Split

N_NEIGHBOURS = 5


def _nearest_first(cases: Floats, train: Floats, lengths: Floats) -> Ints:
    """Sort the training rows for each case, with the earlier row first in a tie.

    Sorting integers that hold a distance above a row number is several times as fast as argsort.
    """
    row_bits = len(train).bit_length()
    keys = distance_keys(cases @ train.T, np.sum(cases**2, axis=1), lengths, row_bits)
    keys.sort(axis=1)
    keys &= (1 << row_bits) - 1
    return keys


def _value_block(
    shared: tuple[Split, Floats, Floats, Floats], seed: Seed, first: int, count: int
) -> BlockOutput:
    (split, train, lengths, valid), cases = shared, slice(first, first + count)
    order = _nearest_first(valid[cases], train, lengths)
    agrees = split.train.outcome.likeness(split.valid.labels[cases], split.train.labels)
    weights = split.valid.weights[cases] / split.valid.weights.sum()
    return {"values": neighbour_values(order, agrees, weights, split.train.subjects, N_NEIGHBOURS)}


def nearest_neighbours(problem: Problem, budget: int | None, executor: Executor) -> Estimate:
    """Distances are Euclidean, on features standardised over the training rows."""
    per_split = []
    for index, split in executor.steps(problem.splits):
        encode = Encoder.fit(split.train.features, scale=True)
        train, valid = encode(split.train.features), encode(split.valid.features)
        sizes = block_sizes(len(valid), len(train) * (3e-8 + 1e-10 * train.shape[1]))
        shared = (split, train, np.sum(train**2, axis=1), valid)
        blocks = [
            Block(_value_block, shared, problem.seed / index / first, (first, size))
            for first, size in zip(range(0, len(valid), sizes[0]), sizes, strict=True)
        ]
        per_split.append(
            sum((result["values"] for result in executor.run_all(blocks)), np.zeros(1))
        )
    values = problem.combine(per_split)
    return Estimate(values, np.zeros_like(values), 0, "exact")
