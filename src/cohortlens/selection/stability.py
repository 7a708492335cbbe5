"""Refit the final model on resampled subjects, to show how far each risk could move."""

from dataclasses import replace

import numpy as np

from cohortlens.arrays import Bools, Ints
from cohortlens.execution import Block, BlockOutput, Executor
from cohortlens.learners.base import Learner, Sample
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.predictor import Predictor
from cohortlens.seeds import Seed

MOST_REPLICATES, LEAST_REPLICATES = 30, 8
_ROWS_IN_ALL = 60_000  # keeps the stored model small
_SECONDS = 10


def _replicate(shared: tuple[Learner, Sample, Ints, Ints], seed: Seed) -> BlockOutput:
    learner, sample, clusters, rows = shared
    draws = seed.generator().standard_exponential(clusters.max() + 1)
    resampled = replace(sample, weights=sample.weights * draws[clusters])
    return learner.pack(learner.fit_on(resampled, rows, (seed / "fit").state())) or {}


def with_replicates(
    predictor: Predictor,
    train: Dataset,
    kept: Bools,
    learner: Learner,
    most: int,
    seed: Seed,
    executor: Executor,
) -> Predictor:
    """Add Bayesian-bootstrap refits to a model of classes, unless it cannot be stored."""
    if not train.classes or learner.pack(predictor.model) is None:
        return predictor
    sample, _ = train.prepare(learner)
    shared = (learner.replicate(), sample, train.clusters, train.rows_of(kept))
    affordable = min(_ROWS_IN_ALL / len(train.labels), _SECONDS / train.seconds_to_fit(learner))
    count = int(np.clip(affordable, LEAST_REPLICATES, most))
    blocks = [Block(_replicate, shared, seed / number) for number in range(count)]
    shape = sample.features.shape[1], train.n_outputs
    replicates = (learner.unpack(parts, *shape) for parts in executor.run_all(blocks))
    return replace(predictor, replicates=tuple(replicates))
