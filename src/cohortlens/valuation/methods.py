"""The valuation methods, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cohortlens.errors import CohortError, listing
from cohortlens.execution import Executor
from cohortlens.valuation.estimate import CAP_SECONDS, Estimate
from cohortlens.valuation.game import Problem
from cohortlens.valuation.leave_one_out import leave_one_out
from cohortlens.valuation.neighbours import nearest_neighbours
from cohortlens.valuation.out_of_bag import out_of_bag
from cohortlens.valuation.semivalues import (
    banzhaf_weights,
    beta_weights,
    semivalues,
    shapley_weights,
)
from cohortlens.valuation.truncated import truncated_monte_carlo

# What precise Shapley values took on the public tables in the benchmarks.
_FITS_PER_SUBJECT = 300


@dataclass(frozen=True)
class Method:
    """A way to value subjects."""

    name: str
    title: str
    compute: Callable[[Problem, int | None, Executor], Estimate]

    def __call__(self, problem: Problem, budget: int | None, executor: Executor) -> Estimate:
        return self.compute(problem, budget, executor)


def _random(problem: Problem, budget: int | None, executor: Executor) -> Estimate:
    values = (problem.seed / "random").generator().random(problem.train.n_subjects)
    return Estimate(values, np.zeros_like(values), 0, "exact")


METHODS = {
    method.name: method
    for method in (
        Method("shapley", "Shapley", partial(semivalues, shapley_weights)),
        Method("tmc", "truncated Monte Carlo Shapley", truncated_monte_carlo),
        Method("banzhaf", "Banzhaf", partial(semivalues, banzhaf_weights)),
        Method("beta", "Beta Shapley", partial(semivalues, beta_weights)),
        Method("loo", "leave-one-out", leave_one_out),
        Method("knn", "KNN-Shapley", nearest_neighbours),
        Method("oob", "out-of-bag", out_of_bag),
        Method("random", "random", _random),
    )
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise CohortError(f"The method must be one of {listing(METHODS)}, not {name!r}.")
    return METHODS[name]


def shapley_seconds(problem: Problem) -> float:
    """Return the rough time, on one core, of precise cross-fitted Shapley values."""
    n_rows, n_features = problem.train.features.shape
    each = problem.learner.seconds(n_rows / 6, n_features, n_rows // 5)
    return float(_FITS_PER_SUBJECT * problem.train.n_subjects * each)


def default_method(problem: Problem, budget: int | None) -> Method:
    """Choose Shapley values, unless they would reach the cap long before they were precise."""
    affordable = budget is not None or shapley_seconds(problem) <= CAP_SECONDS
    return METHODS["shapley" if affordable else "oob"]
