"""Value subjects given as arrays or DataFrames."""

from numbers import Integral
from typing import Any

from cohortlens.api.cluster import connected
from cohortlens.api.inputs import training_data, validation_data
from cohortlens.errors import CohortError
from cohortlens.execution import Executor
from cohortlens.learners.registry import learner_for
from cohortlens.seeds import Seed
from cohortlens.valuation.game import Problem
from cohortlens.valuation.methods import method_named
from cohortlens.valuation.result import SubjectValues


def value_subjects(
    X: Any,
    y: Any,
    valid: Any = None,
    groups: Any = None,
    model: Any = "forest",
    method: str = "shapley",
    metric: str = "accuracy",
    budget: int | None = None,
    seed: int = 0,
    n_jobs: int = -1,
    scheduler: Any = None,
) -> SubjectValues:
    """Estimate how much each subject adds to a model's held-out score.

    Args:
        X: Features, as an array or DataFrame. Text and missing values are allowed.
        y: Labels of any type. For "f1", the later of two sorted classes is positive.
        valid: `(X_valid, y_valid)`, optionally with the validation rows' subjects as a third
            item. None cross-fits over `X`, so that everyone gets a value.
        groups: The subject of each row. None makes each row a subject.
        model: "forest", "logistic", "xgboost", or a scikit-learn classifier or pipeline.
        method: "shapley", "tmc", "banzhaf", "beta", "loo", "knn", "oob" or "random".
        metric: "accuracy", "balanced_accuracy", "auc", "f1", "brier" or "log_loss".
            Losses are negated, so that higher is always better.
        budget: Model fits, over all folds. None runs until the values are precise, under a cap.
        seed: The same seed gives the same bits for any `n_jobs`.
        n_jobs: Workers; -1 uses all cores.
        scheduler: A Dask client, or its scheduler's address, to do the fits instead.

    Raises:
        CohortError: If the input is unusable or a fit fails.
    """
    for name, number in (
        ("budget", 1 if budget is None else budget),
        ("seed", seed),
        ("n_jobs", n_jobs),
    ):
        if not isinstance(number, Integral):
            raise CohortError(f"{name} must be a whole number, not {number!r}.")
    estimator = method_named(method)
    train, subjects = training_data(X, y, groups)
    if valid is not None:
        valid = validation_data(valid, train, None if groups is None else subjects)
    problem = Problem(
        train,
        valid,
        learner_for(model, train.outcome.task),
        train.outcome.metric_named(metric),
        Seed(int(seed)) / "values",
    )
    with connected(scheduler) as cluster, Executor(n_jobs, cluster=cluster) as executor:
        estimate = estimator(problem, budget, executor)
    return SubjectValues.of(estimate, subjects, method, metric)
