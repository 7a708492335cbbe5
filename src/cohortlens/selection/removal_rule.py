"""The default rule: remove those whose label the other subjects' data clearly contradicts.

Three bagged models give each subject out-of-bag probabilities, and a least-squares blend of them
is the second judgement. The rule was fixed on the development sets of `benchmarks/quality.py`, so
no cutoff is tuned on the user's data.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from cohortlens.arrays import Bools, Floats
from cohortlens.execution import BlockOutput, Executor
from cohortlens.learners.bagging import Bagging
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.forest import Forest
from cohortlens.learners.logistic import Logistic
from cohortlens.seeds import Seed
from cohortlens.selection.removal import without_lowest

MARGIN = 0.15  # by which another class must lead
# A few contradicted labels are usually hard but learnable cases, unless they are glaring.
LEAST_SHARE = 0.05
GLARING_MARGIN, LEAST_GLARING_SHARE = 0.7, 0.015
LEAST_PER_CLASS = 5
_MOST_FEATURES_PER_CUT = 40


@dataclass(frozen=True, eq=False)
class Judgement:
    """Per subject: what the others say of their label, and the decision."""

    agreement: Floats  # the probability of their own label
    margin: Floats  # its lead over the likeliest other class
    kept: Bools


def _votes_block(bagging: Bagging, seed: Seed, count: int, chances: Floats | None) -> BlockOutput:
    probabilities, left_out = bagging.draw(seed, count, chances)
    return {
        "votes": np.einsum(
            "brc,br->rc", probabilities, left_out.take(bagging.subjects, axis=1).astype(float)
        )
    }


class RemovalRule:
    """A dataset prepared for the rule, which can then be applied to any resample of it."""

    def __init__(self, data: Dataset) -> None:
        wide = int(np.clip(data.features.shape[1] // 2, 1, _MOST_FEATURES_PER_CUT))
        members = (
            (Forest(1, None, bootstrap=False), 400),
            (Forest(1, wide, bootstrap=False), 200),
            (Logistic(), 60),
        )
        effort = 1 if len(data.labels) <= 3000 else 2
        self._data = data
        self._members = [(Bagging.of(data, learner), count // effort) for learner, count in members]
        self.seconds = sum(bagging.seconds_each * count for bagging, count in self._members)

    def __call__(self, seed: Seed, executor: Executor, draws: Floats | None = None) -> Judgement:
        """Judge every subject. With `draws` per family, the models learn from that resample."""
        data, weights, chances = self._data, self._data.weights, None
        if draws is not None:
            weights = weights * draws[data.clusters]
            chances = data.by_family.mean_by_subject(weights)
            chances /= chances.sum()
        work = [
            (place, block)
            for place, (bagging, count) in enumerate(self._members)
            for block in bagging.blocks(_votes_block, seed / place, count, chances)
        ]
        votes = np.zeros((len(self._members), len(data.labels), len(data.classes)))
        for (place, _), result in zip(
            work, executor.run_all([block for _, block in work]), strict=True
        ):
            votes[place] += result["votes"]
        truth = np.eye(len(data.classes))[data.labels]
        shares = np.average(truth, axis=0, weights=weights).clip(1e-6)
        votes += 1e-6 * shares
        return self._judge(
            _blend(votes / votes.sum(axis=2, keepdims=True), truth, shares, weights), shares
        )

    def _judge(self, probabilities: Floats, shares: Floats) -> Judgement:
        data, own = self._data, np.eye(len(shares), dtype=bool)[self._data.labels]

        def lead(chances: Floats) -> Floats:
            return np.asarray(
                (chances[own] - np.where(own, 0, chances).max(axis=1)) / chances.sum(axis=1)
            )

        # A label must lose both as the classes are and as if they were equally common:
        # otherwise every member of a rare class would look wrong.
        margin = data.mean_by_subject(np.maximum(lead(probabilities), lead(probabilities / shares)))
        contradicted = margin < -MARGIN
        worthwhile = (
            contradicted.mean() >= LEAST_SHARE
            or np.mean(margin < -GLARING_MARGIN) >= LEAST_GLARING_SHARE
        )
        sizes = np.bincount(data.strata)
        quota = np.bincount(data.strata, contradicted) * worthwhile * (sizes >= LEAST_PER_CLASS)
        return Judgement(
            data.mean_by_subject(probabilities[own]),
            margin,
            without_lowest(quota, margin, data.strata),
        )


def _blend(members: Floats, truth: Floats, shares: Floats, weights: Floats) -> Floats:
    """Weight the members by how well they predict. Without signal, this gives the class shares."""
    centred = members - np.average(members, axis=1, weights=weights)[:, None]
    root = np.sqrt(weights)[:, None]
    blend = (
        nnls((centred * root).reshape(len(members), -1).T, ((truth - shares) * root).ravel())[0]
        + 0.02
    )
    return np.asarray(shares + np.tensordot(blend / max(1, blend.sum()), centred, 1)).clip(1e-6)


def removal_rates(
    data: Dataset, n_resamples: int, seed: Seed, executor: Executor
) -> tuple[Floats, int]:
    """Return how often each subject is removed over bootstrap resamples, and their number."""
    screen, n = RemovalRule(data), data.by_family.n_subjects
    n_resamples = int(np.clip(20 / screen.seconds, min(n_resamples, 8), n_resamples))
    removed = np.zeros(data.n_subjects)
    for resample, _ in executor.steps(range(n_resamples)):
        draws = (seed / resample).generator().multinomial(n, np.full(n, 1 / n))
        removed += ~screen(seed / resample, executor, draws.astype(float)).kept
    return removed / n_resamples, n_resamples
