"""The survival blend's members. Each scores every row as if it had not learnt from it."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from cohortlens.arrays import Array, Floats, Ints
from cohortlens.kernels.cox import Cause, fit_ridge, partial_likelihood
from cohortlens.learners.base import Sample
from cohortlens.learners.blend.training import Prepared, Training
from cohortlens.learners.blend.trees import (
    Ensemble,
    bagged,
    boosted_shape,
    forest_shape,
    over_stages,
)
from cohortlens.learners.survival.follow_up import cause_of, time_order, times_of
from cohortlens.stats.incidence import log_rank_scores

N_PENALTIES = 8
N_ROUNDS, N_STAGES, RATE = 160, 8, 0.05
N_TREES, FOREST_LEAF = 300, 10.0
_TOLERANCE = 1e-3  # in log likelihood
_LEAST_EXPECTED = 1e-3  # keeps a Newton step finite for those who were hardly at risk


@dataclass(frozen=True, eq=False)
class PreparedTimes:
    """A sample prepared as for any blend, with the labels and their order of time."""

    data: Prepared
    labels: Array  # in the order of `data`
    by_time: Ints
    times: Floats

    @classmethod
    def of(cls, sample: Sample) -> "PreparedTimes":
        likeness = log_rank_scores(sample.targets, sample.weights)[:, 0]  # to balance the folds
        data = Prepared(replace(sample, targets=likeness, n_outputs=1))
        labels = sample.targets[data.order]
        return cls(data, labels, time_order(labels), times_of(sample))

    def cause(self, status: int, weights: Floats) -> Cause:
        return cause_of(self.labels[self.by_time], weights[self.by_time], status)

    def support(self, held_out: Floats, status: int) -> Floats:
        """Weight the settings along a path by the partial likelihood of their held-out scores."""
        cause = self.cause(status, self.data.evidence)
        losses = np.array([partial_likelihood(each[self.by_time], cause)[0] for each in held_out])
        likelihoods = np.exp(losses.min() - losses)
        return np.asarray(likelihoods / likelihoods.sum())


class Member(NamedTuple):
    """A fitted member, and its held-out scores: (n_rows,), or (2, n_rows) if for both causes."""

    part: Any  # slopes or trees
    held_out: Floats


def cox(rows: PreparedTimes, training: Training, status: int) -> Member:
    """Ridge Cox regression, averaged along a path of penalties."""
    data, events = rows.data, training.weights @ (rows.labels["status"] == status)
    if events == 0:
        return Member(np.zeros(len(data.columns)), np.zeros(len(rows.labels)))
    # Along the principal axes the penalty is the same, and the solver needs far fewer steps.
    centre = data.features.mean(axis=0, dtype=float)
    design = (data.features - centre) @ data.axes
    columns = np.ascontiguousarray(design[rows.by_time].T)
    penalties = np.geomspace(max(events, 1) * max(10, len(data.axes) / 2), 1, N_PENALTIES)

    def path(weights: Floats) -> Floats:
        return fit_ridge(columns, rows.cause(status, weights), penalties, _TOLERANCE)

    held_out = np.empty((N_PENALTIES, len(design)))
    for fold in range(data.n_folds):
        held = data.folds == fold
        held_out[:, held] = path(training.weights * ~held) @ design[held].T
    support = rows.support(held_out, status)
    slopes = data.axes @ (support @ path(training.weights))
    return Member(slopes, support @ held_out + centre @ slopes)


def boosting(rows: PreparedTimes, training: Training, status: int) -> Member:
    """Boost without each fold in turn, and average those models over their numbers of rounds.

    Each stage boosts by least squares towards the partial likelihood's Newton step.
    """
    data, happened = rows.data, rows.labels["status"] == status
    shape = boosted_shape(*data.features.shape)
    per_stage = ceil(training.effort * N_ROUNDS / N_STAGES)
    rate = RATE * N_ROUNDS / N_STAGES / per_stage
    held_out, ensembles = np.empty((N_STAGES, happened.size)), []
    for fold in range(data.n_folds):
        held, seed = data.folds == fold, training.seed / "boosting" / status / fold
        weights, expected = training.weights * ~held, np.empty(happened.size)
        cause = rows.cause(status, weights)
        ensemble = Ensemble(training, data.targets, weights, shape, N_STAGES * per_stage, seed)
        scores = ensemble.tally.scores[0]
        for stage in range(N_STAGES):
            expected[rows.by_time] = partial_likelihood(scores[rows.by_time], cause)[1]
            curvatures = expected.clip(_LEAST_EXPECTED)
            targets = scores + (happened - expected) / curvatures
            ensemble.aim(targets[:, None], weights * curvatures)
            ensemble.grow(stage * per_stage, per_stage, rate)
            held_out[stage, held] = scores[held]
        ensembles.append(ensemble)
    return Member(*over_stages(ensembles, held_out, rows.support(held_out, status), per_stage))


def forest(rows: PreparedTimes, training: Training) -> Member:
    """Trees with random cuts on both causes' log-rank scores. Held-out scores are out of bag."""
    shape = forest_shape(len(rows.data.columns))._replace(least_subjects=FOREST_LEAF)
    scores = log_rank_scores(rows.labels, training.weights)
    trees, held_out = bagged(training, scores, shape, N_TREES)
    return Member(trees, held_out.T)
