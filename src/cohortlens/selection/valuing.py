"""Turn a run's settings into one valuation."""

from dataclasses import dataclass

import numpy as np

from cohortlens.arrays import Array, Floats
from cohortlens.execution import Executor
from cohortlens.selection.removal import refit_without
from cohortlens.settings import ValuationSettings
from cohortlens.stats.intervals import Interval, percentile_interval, resample_subjects
from cohortlens.valuation.estimate import CAP_SECONDS, Estimate
from cohortlens.valuation.game import Problem
from cohortlens.valuation.methods import Method, default_method, method_named
from cohortlens.valuation.result import SubjectValues

_QUICK_SECONDS = 4


def quick_budget(method: Method, problem: Problem) -> int | None:
    """Return a few seconds' worth of fits, or the least that the method can work with."""
    if method.least_budget is None:
        return None
    affordable = int(_QUICK_SECONDS * 100 / max(method.seconds(problem, 100), 1e-9))
    return max(method.least_budget(problem.train.n_subjects), min(20_000, affordable))


@dataclass(frozen=True, eq=False)
class Valuation:
    """A problem, with the method and budget that the settings imply."""

    problem: Problem
    method: Method
    budget: int | None
    fell_back: bool  # to out-of-bag values, since Shapley values would be mostly noise

    @classmethod
    def plan(cls, problem: Problem, settings: ValuationSettings) -> "Valuation":
        method = (
            method_named(settings.method)
            if settings.method
            else default_method(problem, settings.budget)
        )
        budget = settings.budget or (quick_budget(method, problem) if settings.quick else None)
        return cls(problem, method, budget, method.name == "oob" and not settings.method)

    @property
    def seconds(self) -> float:
        seconds = self.method.seconds(self.problem, self.budget)
        return (
            min(seconds, CAP_SECONDS) if self.method.least_budget and not self.budget else seconds
        )

    def labelled(self, estimate: Estimate, subjects: Array) -> SubjectValues:
        return SubjectValues.of(estimate, subjects, self.method.name, self.problem.metric.name)

    def run(self, subjects: Array, executor: Executor) -> SubjectValues:
        with executor.stage(f"Computing {self.method.title} values"):
            return self.labelled(self.method(self.problem, self.budget, executor), subjects)


def held_out_outputs(problem: Problem, executor: Executor) -> Floats:
    """Return the outputs of the model on everyone, over the problem's own folds."""
    data = problem.train
    outputs = np.empty((1, len(data.labels), data.n_outputs))
    for fold, split in enumerate(problem.splits):
        rows = data.rows_of(~np.isin(np.arange(data.n_subjects), split.players))
        everyone = [np.ones(split.train.n_subjects, bool)]
        outputs[:, rows] = refit_without(
            split.train,
            split.valid,
            problem.learner,
            everyone,
            problem.seed / "auc" / fold,
            executor,
        )
    return np.asarray(outputs[0])


def held_out_score(problem: Problem, outputs: Floats) -> Interval:
    data = problem.train
    draws = resample_subjects(
        lambda weights: data.outcome.headline(outputs[None], data.labels, weights)[0],
        data.clusters,
        data.weights,
        problem.seed,
    )
    return percentile_interval(draws)
