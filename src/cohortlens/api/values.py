"""Value subjects given as arrays or DataFrames."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

from cohortlens.api.cluster import connected
from cohortlens.api.display import progress_bars
from cohortlens.api.inputs import training_data, validation_data
from cohortlens.errors import CohortError
from cohortlens.execution import Executor
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.registry import learner_for
from cohortlens.outcomes import Times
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


def _up_to(horizon: float, train: Dataset) -> Dataset:
    if not isinstance(train.outcome, Times):
        raise CohortError("horizon is for a time to an event. Leave it out.")
    longest = train.labels["time"].max()
    if not (isinstance(horizon, Real) and 0 < float(horizon) <= longest):
        raise CohortError(
            f"horizon must be a time above 0 and within the longest follow-up, {longest:g}, not "
            f"{horizon!r}."
        )
    return replace(train, outcome=train.outcome.at([horizon]))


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
    horizon: float | None = None,
    progress: Progress | bool | None = None,
) -> SubjectValues:
    """Estimate how much each subject adds to a model's held-out score.

    Args:
        X: Features, as an array or DataFrame. Text and missing values are allowed.
        y: Labels of any type, numbers, or a `TimeToEvent`. For "f1", the later of two sorted
            classes is positive.
        valid: `(X_valid, y_valid)`, optionally with the validation rows' subjects as a third
            item. None cross-fits over `X`, so that everyone gets a value.
        groups: The subject of each row. None makes each row a subject.
        model: "forest", "logistic", "ridge", "cox", "xgboost", or a scikit-learn estimator or
            pipeline.
        method: "shapley", "tmc", "banzhaf", "beta", "loo", "knn", "oob" or "random".
        metric: For classes, "accuracy", "balanced_accuracy", "auc", "f1", "brier" or "log_loss";
            for numbers, "r2", "rmse" or "mae"; for times, "concordance" or "brier". None is the
            first of each. Losses are negated, so that higher is always better.
        budget: Model fits, over all folds. None runs until the values are precise, under a cap.
        seed: The same seed gives the same bits for any `n_jobs`.
        n_jobs: Workers; -1 uses all cores.
        scheduler: A Dask client, or its scheduler's address, to do the fits instead.
        outcome: What `y` holds: "class" or "number". A `TimeToEvent` speaks for itself.
        horizon: For a `TimeToEvent`, the time up to which the metric looks. None takes a round
            time up to which at least a tenth of the rows are followed.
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
    if horizon is not None:
        train = _up_to(horizon, train)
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
