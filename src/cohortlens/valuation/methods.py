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


@dataclass(frozen=True)
class Method:
    """A way to value subjects."""

    name: str
    title: str
    compute: Callable[[Problem, int | None, Executor], Estimate]
    # For estimates of time: the fits that precision tends to take, and their share of the rows.
    fits_per_subject: int = 0
    typical_share: float = 0.0

    @property
    def is_sampled(self) -> bool:
        return self.name not in ("loo", "knn", "random")

    def __call__(self, problem: Problem, budget: int | None, executor: Executor) -> Estimate:
        return self.compute(problem, budget, executor)


def _random(problem: Problem, budget: int | None, executor: Executor) -> Estimate:
    values = (problem.seed / "random").generator().random(problem.train.n_subjects)
    return Estimate(values, np.zeros_like(values), 0, "exact")


METHODS = {
    method.name: method
    for method in (
        Method("shapley", "Shapley", partial(semivalues, shapley_weights), 300, 0.15),
        Method("tmc", "truncated Monte Carlo Shapley", truncated_monte_carlo, 2500, 0.25),
        Method("banzhaf", "Banzhaf", partial(semivalues, banzhaf_weights), 300, 0.4),
        Method("beta", "Beta Shapley", partial(semivalues, beta_weights), 80, 0.03),
        Method("loo", "leave-one-out", leave_one_out, 4, 0.8),
        Method("knn", "KNN-Shapley", nearest_neighbours),
        Method("oob", "out-of-bag", out_of_bag),
        Method("random", "random", _random),
    )
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise CohortError(f"The method must be one of {listing(METHODS)}, not {name!r}.")
    return METHODS[name]


def rough_seconds(method: Method, problem: Problem, budget: int | None) -> float:
    """Return the rough time of a valuation on one core, if no cap ended it."""
    train, learner = problem.train, problem.learner
    n_rows, n_features = train.features.shape
    if problem.choose_features:
        n_features //= 2
    if method.name == "oob":
        return float((budget or 500) * learner.bag_member().seconds(n_rows, n_features, n_rows))
    each = learner.seconds(n_rows * method.typical_share, n_features, n_rows // 5)
    return float(min(budget or np.inf, method.fits_per_subject * train.n_subjects) * each)


def default_method(problem: Problem, budget: int | None) -> Method:
    """Choose Shapley values, unless they would reach the cap long before they were precise."""
    affordable = (
        budget is not None or rough_seconds(METHODS["shapley"], problem, None) <= CAP_SECONDS
    )
    return METHODS["shapley" if affordable else "oob"]
