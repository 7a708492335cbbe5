"""Value subjects given as arrays or DataFrames."""

from contextlib import AbstractContextManager, nullcontext
from numbers import Integral
from typing import Any

from cohortlens.api.cluster import connected
from cohortlens.api.display import progress_bars
from cohortlens.api.inputs import training_data, validation_data
from cohortlens.errors import CohortError
from cohortlens.execution import Executor
from cohortlens.learners.registry import learner_for
from cohortlens.progress import Progress
from cohortlens.seeds import Seed
from cohortlens.selection.valuing import Valuation
from cohortlens.valuation.game import Problem
from cohortlens.valuation.methods import method_named
from cohortlens.valuation.result import SubjectValues

LONG_SECONDS = 20  # on one core


def _receiver(
    progress: Progress | bool | None, seconds: float
) -> AbstractContextManager[Progress | None]:
    if progress is None:
        progress = seconds > LONG_SECONDS
    if isinstance(progress, bool):
        return progress_bars() if progress else nullcontext()
    return nullcontext(progress)


def value_subjects(
    X: Any,
    y: Any,
    valid: Any = None,
    groups: Any = None,
    model: Any = "forest",
    method: str = "shapley",
    metric: str | None = None,
    budget: int | None = None,
    seed: int = 0,
    n_jobs: int = -1,
    scheduler: Any = None,
    *,
    outcome: str = "class",
    progress: Progress | bool | None = None,
) -> SubjectValues:
    """Estimate how much each subject adds to a model's held-out score.

    Args:
        X: Features, as an array or DataFrame. Text and missing values are allowed.
        y: Labels of any type, or numbers. For "f1", the later of two sorted classes is positive.
        valid: `(X_valid, y_valid)`, optionally with the validation rows' subjects as a third
            item. None cross-fits over `X`, so that everyone gets a value.
        groups: The subject of each row. None makes each row a subject.
        model: "forest", "logistic", "ridge", "xgboost", or a scikit-learn estimator or pipeline.
        method: "shapley", "tmc", "banzhaf", "beta", "loo", "knn", "oob" or "random".
        metric: For classes, "accuracy", "balanced_accuracy", "auc", "f1", "brier" or "log_loss";
            for numbers, "r2", "rmse" or "mae". None is the first of each. Losses are negated, so
            that higher is always better.
        budget: Model fits, over all folds. None runs until the values are precise, under a cap.
        seed: The same seed gives the same bits for any `n_jobs`.
        n_jobs: Workers; -1 uses all cores.
        scheduler: A Dask client, or its scheduler's address, to do the fits instead.
        outcome: What `y` holds: "class" or "number".
        progress: None shows the estimated time and the progress of a long call, on stderr or in
            the notebook. True always shows them and False never. A
            `cohortlens.progress.Progress` receives them instead.

    Returns:
        A value and its standard error per subject, in order of first appearance.

    Raises:
        CohortError: If the input is unusable or a fit fails.

    Example:
        >>> import cohortlens as cl, numpy as np
        >>> X = np.linspace(-1, 1, 40)[:, None]
        >>> y = X[:, 0] > 0
        >>> y[3] = True  # a wrong label
        >>> int(cl.value_subjects(X, y, method="oob").values.argmin())
        3
    """
    for name, number in (
        ("budget", 1 if budget is None else budget),
        ("seed", seed),
        ("n_jobs", n_jobs),
    ):
        if not isinstance(number, Integral):
            raise CohortError(f"{name} must be a whole number, not {number!r}.")
    estimator = method_named(method)
    train, subjects = training_data(X, y, groups, outcome)
    if valid is not None:
        valid = validation_data(valid, train, None if groups is None else subjects)
    problem = Problem(
        train,
        valid,
        learner_for(model, train.outcome.task),
        train.outcome.metric_named(metric),
        Seed(int(seed)) / "values",
    )
    seconds = Valuation(problem, estimator, budget, fell_back=False).seconds
    with (
        _receiver(progress, seconds) as receiver,
        connected(scheduler) as cluster,
        Executor(n_jobs, receiver, cluster=cluster) as executor,
    ):
        executor.announce(seconds)
        with executor.stage(f"Computing {estimator.title} values"):
            estimate = estimator(problem, budget, executor)
    return SubjectValues.of(estimate, subjects, method, problem.metric.name)
