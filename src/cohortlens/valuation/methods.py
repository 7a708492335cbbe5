"""The valuation methods, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cohortlens.errors import CohortError, listing
from cohortlens.execution import Executor
from cohortlens.outcomes import Outcome
from cohortlens.valuation.estimate import CAP_SECONDS, Estimate
from cohortlens.valuation.game import N_FOLDS, Problem
from cohortlens.valuation.leave_one_out import leave_one_out
from cohortlens.valuation.neighbours import nearest_neighbours
from cohortlens.valuation.out_of_bag import first_round, out_of_bag
from cohortlens.valuation.semivalues import (
    banzhaf_weights,
    beta_weights,
    semivalues,
    shapley_weights,
)
from cohortlens.valuation.truncated import truncated_monte_carlo


def _by_fits(per_subject: int, share: float, problem: Problem, budget: int | None) -> float:
    """Precision tends to take `per_subject` fits for each subject, on this `share` of the rows."""
    n_rows, n_features = problem.train.features.shape
    if problem.steps.filters:
        n_features = max(1, n_features // 2)
    each = problem.learner.seconds(n_rows * share, n_features, n_rows // N_FOLDS)
    return float(min(budget or np.inf, per_subject * problem.train.n_subjects) * each)


def _by_bags(problem: Problem, budget: int | None) -> float:
    n_rows, n_features = problem.train.features.shape
    each = problem.learner.bag_member().seconds(n_rows, n_features, n_rows)
    return float((budget or first_round(each)) * each)


def _by_pairs(problem: Problem, budget: int | None) -> float:
    n_rows, n_features = problem.train.features.shape
    return float(n_rows**2 * (1.5e-8 + 1e-10 * n_features))


@dataclass(frozen=True)
class Method:
    """A way to value subjects, and all that commands and reports need to know of it."""

    name: str
    title: str
    compute: Callable[[Problem, int | None, Executor], Estimate]
    seconds: Callable[[Problem, int | None], float] = lambda problem, budget: 0.0  # if uncapped
    # The fits with which it can work, for a number of subjects. None if it takes no budget.
    least_budget: Callable[[int], int] | None = lambda n_subjects: 100
    # These two complete "A value is" and "Subjects were valued by".
    meaning: str = "the subject's contribution to the model's {metric} on other subjects"
    description: str = (
        "{title} values (after Ghorbani and Zou, 2019) of held-out {metric}, cross-fitted over "
        "subject folds"
    )

    def worded(self, template: str, metric: str, kind: type[Outcome]) -> str:
        """Fill in `meaning` or `description`, given the metric's title."""
        return template.format(title=self.title, metric=metric, agreement=kind.agreement_meaning)

    def __call__(self, problem: Problem, budget: int | None, executor: Executor) -> Estimate:
        return self.compute(problem, budget, executor)


def _random(problem: Problem, budget: int | None, executor: Executor) -> Estimate:
    values = (problem.seed / "random").generator().random(problem.train.n_subjects)
    return Estimate(values, np.zeros_like(values), 0, "exact")


METHODS = {
    method.name: method
    for method in (
        Method(
            "shapley", "Shapley", partial(semivalues, shapley_weights), partial(_by_fits, 300, 0.15)
        ),
        Method(
            "tmc",
            "TMC Shapley",
            truncated_monte_carlo,
            partial(_by_fits, 2500, 0.25),
            least_budget=lambda n_subjects: N_FOLDS * (2 * n_subjects + 1),
        ),
        Method(
            "banzhaf", "Banzhaf", partial(semivalues, banzhaf_weights), partial(_by_fits, 300, 0.4)
        ),
        Method(
            "beta", "Beta Shapley", partial(semivalues, beta_weights), partial(_by_fits, 80, 0.03)
        ),
        Method("loo", "leave-one-out", leave_one_out, partial(_by_fits, 4, 0.8), least_budget=None),
        Method(
            "knn",
            "KNN-Shapley",
            nearest_neighbours,
            _by_pairs,
            least_budget=None,
            meaning="the subject's contribution to a vote of the five nearest neighbours",
            description="exact Shapley values of a five-nearest-neighbour vote, cross-fitted over "
            "subject folds",
        ),
        Method(
            "oob",
            "out-of-bag",
            out_of_bag,
            _by_bags,
            meaning="{agreement}, from models fitted without them",
            description="{agreement}, averaged over models fitted to bootstrap samples without "
            "them",
        ),
        Method(
            "random",
            "random",
            _random,
            least_budget=None,
            meaning="a random number, as a control",
            description="random numbers",
        ),
    )
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise CohortError(f"The method must be one of {listing(METHODS)}, not {name!r}.")
    return METHODS[name]


def default_method(problem: Problem, budget: int | None) -> Method:
    """Choose Shapley values, unless they would reach the cap long before they were precise."""
    affordable = budget is not None or METHODS["shapley"].seconds(problem, None) <= CAP_SECONDS
    return METHODS["shapley" if affordable else "oob"]
