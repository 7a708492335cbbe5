"""Out-of-bag values (after Kwon and Zou, 2023): how well the others predict a subject.

The value is the mean probability of the subject's own label, from models fitted to bootstrap
samples of subjects that left them out. For the forest, each such model is one tree.
"""

from dataclasses import dataclass, replace

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.errors import CohortError
from cohortlens.execution import Block, Executor, Result, block_sizes
from cohortlens.kernels.coalitions import rows_of_coalitions
from cohortlens.learners.base import Learner, Refitter, Subsets
from cohortlens.learners.dataset import Dataset
from cohortlens.seeds import Seed
from cohortlens.valuation.estimate import Estimate, fit_cap, require_budget, round_sizes
from cohortlens.valuation.game import Problem

LEAST_BAGS = 50  # with fewer, someone may never be left out
_FIRST_ROUND = 500
_PREDICTIONS_AT_ONCE = 1_000_000


@dataclass(frozen=True, eq=False)
class Bagging:
    """A dataset prepared for fits on bootstrap samples of its subjects."""

    refit: Refitter
    labels: Ints
    subjects: Ints
    rows: Subsets
    class_bits: Ints
    chances: Floats | None  # per subject, where weights act through the bootstrap
    seconds_each: float
    most_per_block: int

    @classmethod
    def of(cls, data: Dataset, learner: Learner) -> "Bagging":
        member = learner.bag_member()
        sample, _ = data.prepare(member)
        chances = None
        if sample.weighted:
            per_subject = np.bincount(data.subjects, data.weights) / np.bincount(data.subjects)
            chances, sample = (
                per_subject / per_subject.sum(),
                replace(sample, weights=np.ones_like(data.weights)),
            )
        n_rows, n_features = sample.features.shape
        return cls(
            member.refitter(sample, sample.features),
            data.labels,
            data.subjects,
            data.rows_by_subject,
            data.class_bits,
            chances,
            member.seconds(n_rows, n_features, n_rows),
            _PREDICTIONS_AT_ONCE // (n_rows * sample.n_classes),
        )

    def blocks(self, seed: Seed, count: int) -> list[Block]:
        sizes = block_sizes(count, self.seconds_each, self.most_per_block)
        return [
            Block(_bag_block, self, seed / index / size, (size,))
            for index, size in enumerate(sizes)
        ]


def _bag_block(bagging: Bagging, seed: Seed, count: int) -> Result:
    """Return, per subject, the number, sum and sum of squares of their out-of-bag scores."""
    n = bagging.class_bits.size
    drawn = seed.generator().choice(n, (count, n), p=bagging.chances).astype(np.uint32)
    rows, offsets, usable = rows_of_coalitions(
        (drawn.ravel(), np.arange(count + 1) * n),
        tuple(bagging.rows),
        bagging.class_bits,
        2,  # type: ignore[arg-type]
    )
    # A sample of one class predicts that class.
    own = (bagging.class_bits[drawn[:, :1]] >> bagging.labels & 1).astype(float)
    if usable.any():
        probabilities = bagging.refit(Subsets(rows, offsets), (seed / "fits").states(count)[usable])
        own[usable] = probabilities[:, np.arange(bagging.labels.size), bagging.labels]
    members, starts = bagging.rows
    scores = np.add.reduceat(own[:, members], starts[:-1], axis=1) / np.diff(starts)
    left_out = np.ones((count, n), bool)
    np.put_along_axis(left_out, drawn, False, axis=1)
    scores *= left_out
    return {
        "moments": np.stack([left_out.sum(axis=0), scores.sum(axis=0), (scores**2).sum(axis=0)])
    }


def out_of_bag(problem: Problem, budget: int | None, executor: Executor) -> Estimate:
    """Needs neither validation rows nor a metric, and its cost per subject is nearly flat."""
    require_budget(budget, LEAST_BAGS, "out-of-bag valuation")
    bagging = Bagging.of(problem.train, problem.learner)
    limit = budget or fit_cap(bagging.seconds_each)
    moments, used = np.zeros((3, problem.train.n_subjects)), 0
    for number, count in enumerate(round_sizes(_FIRST_ROUND, limit)):
        count = min(count, limit - used)
        expected = budget or used + count
        with executor.part(used / expected, (used + count) / expected):
            for result in executor.run_all(
                bagging.blocks(problem.seed / number, count), problem.learner.holds_gil
            ):
                moments += result["moments"]
        used += count
        times, total, squares = moments
        if times.min() >= 2:
            values = total / times
            variance = np.maximum(squares / times - values**2, 0) / (times - 1)
            estimate = Estimate(values, variance, used, "budget" if budget else "cap")
            if budget is None and estimate.precise:
                return replace(estimate, stopped_by="precision")
            if used >= limit:
                return estimate
        elif used >= limit:
            break
    raise CohortError(
        f"{used} bootstrap samples did not leave every subject out twice. Raise the budget."
    )
