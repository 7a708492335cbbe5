"""Out-of-bag values (after Kwon and Zou, 2023): how well the others predict a subject.

The value is the mean agreement with the subject's label (for classes, its probability) of models
fitted to bootstrap samples that left them out. For the forest, each such model is one tree.
"""

from dataclasses import replace

import numpy as np

from cohortlens.errors import CohortError
from cohortlens.execution import BlockOutput, Executor
from cohortlens.learners.bagging import Bagging
from cohortlens.seeds import Seed
from cohortlens.valuation.estimate import Estimate, fit_cap, require_budget, round_sizes
from cohortlens.valuation.game import Problem

LEAST_BAGS = 50  # with fewer, someone may never be left out
_SECONDS_FOR_FIRST_ROUND = 10


def first_round(seconds_each: float) -> int:
    """Cheap models get more bags than precision needs. Slow ones start with the fewest."""
    return int(np.clip(_SECONDS_FOR_FIRST_ROUND / seconds_each, LEAST_BAGS, 500))


def _moments_block(bagging: Bagging, seed: Seed, count: int) -> BlockOutput:
    """Return, per subject, the number, sum and sum of squares of their out-of-bag scores."""
    outputs, left_out = bagging.draw(seed, count)
    members, starts = bagging.rows
    own = bagging.outcome.agreement(outputs, bagging.labels)[:, members]
    scores = np.add.reduceat(own, starts[:-1], axis=1) / np.diff(starts) * left_out
    return {
        "moments": np.stack([left_out.sum(axis=0), scores.sum(axis=0), (scores**2).sum(axis=0)])
    }


def out_of_bag(problem: Problem, budget: int | None, executor: Executor) -> Estimate:
    """Needs neither validation rows nor a metric, and its cost per subject is nearly flat."""
    require_budget(budget, LEAST_BAGS, "out-of-bag valuation")
    bagging = Bagging.of(problem.steps.harmonised(problem.train), problem.learner.bag_member())
    limit = budget or fit_cap(bagging.seconds_each)
    moments, used = np.zeros((3, problem.train.n_subjects)), 0
    for number, count in enumerate(round_sizes(first_round(bagging.seconds_each), limit)):
        count = min(count, limit - used)
        expected = budget or used + count
        with executor.part(used / expected, (used + count) / expected):
            for result in executor.run_all(
                bagging.blocks(_moments_block, problem.seed / number, count),
                problem.learner.holds_gil,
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
