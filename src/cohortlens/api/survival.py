"""Our models of a time to an event, as scikit-learn estimators."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from cohortlens.api.estimator_base import OwnEstimator, checked_count, checked_weights
from cohortlens.api.event_times import as_event_times, as_times
from cohortlens.api.inputs import subjects_of
from cohortlens.arrays import Array, Floats
from cohortlens.errors import CohortError
from cohortlens.execution import one_blas_thread
from cohortlens.learners.base import Sample
from cohortlens.learners.survival import blend, forest
from cohortlens.learners.survival.follow_up import InTimeOrder, on_grid
from cohortlens.learners.survival.leaves import SurvivalForestModel, with_risks
from cohortlens.stats.events import CENSORED, EVENT
from cohortlens.stats.time_metrics import concordance

_TIMES_IN_SCORE = 12
_MOST_STEPS = 1000  # of the blend's curves
_TIMES_AT_ONCE, _ROWS_AT_ONCE = 64, 4096
_SCORED_SHARE = 0.9  # of follow-up times; the few rows beyond would get enormous weights


class _Survival(OwnEstimator):
    _dtype: type = float

    def _sample(self, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Sample:
        """Return the rows that have weight, without a grid of times."""
        rows, labels = self._rows(X, reset=True), as_event_times(y)
        _require_same_length(rows, labels)
        weights = checked_weights(sample_weight, len(labels))
        subjects = None if groups is None else subjects_of(groups, len(labels))[0]
        sample = Sample(rows, labels, weights, 1, subjects).take(np.flatnonzero(weights))
        if not np.any(sample.targets["status"] == EVENT):
            raise CohortError(
                "None of the rows that count has the event, so nothing can be learnt."
            )
        self.follow_up_ = float(sample.targets["time"].max())
        return sample

    def _rows(self, X: Any, reset: bool = False) -> Floats:
        if not reset:
            check_is_fitted(self)
        X = self._by_name(X, reset)
        return validate_data(self, X, reset=reset, dtype=self._dtype, ensure_all_finite="allow-nan")

    def _times(self, times: Any) -> Floats:
        wanted = as_times(np.atleast_1d(times), "times")
        if wanted.max() > self.follow_up_:
            warnings.warn(
                f"No training row was followed beyond {self.follow_up_:g}, so the risk at "
                f"{wanted.max():g} is only the risk at that time.",
                stacklevel=3,
            )
        return wanted

    def predict(self, X: Any) -> Floats:
        raise NotImplementedError

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return Uno's concordance of `predict`, up to the time by which 90% of `y` have ended.

        Censoring is estimated from `y`, and those with a competing event are known non-cases.
        """
        scores, labels = self.predict(X), as_event_times(y)
        _require_same_length(scores, labels)
        weights = checked_weights(sample_weight, len(labels))
        until = float(np.quantile(labels["time"][weights > 0], _SCORED_SHARE))
        score = float(concordance(scores[None], labels, weights[None], until)[0, 0])
        if np.isnan(score):
            raise CohortError(
                f"No row has the event by {until:g} while another is known not to, so there are no "
                "pairs to compare. Score more rows at once."
            )
        return score

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _require_same_length(rows: Array, labels: Array) -> None:
    if len(rows) != len(labels):
        raise CohortError(f"X has {len(rows)} rows, but y has {len(labels)}.")


def _spread_over(times: Floats, count: int) -> Floats:
    """Return up to `count` of `times`, evenly spaced in rank and ending with the last."""
    return np.unique(np.quantile(times, np.arange(1, count + 1) / count, method="inverted_cdf"))


class SurvivalForest(_Survival):
    """A random forest for a time to an event, with or without a competing event.

    Trees are cut on each cause's log-rank scores, and each leaf of ten rows or more gives its
    Aalen-Johansen risk. Missing values rank above all others. The fitted estimator keeps its
    training rows, so that it can give the risk at any time.

    Args:
        n_estimators: The number of trees.
        random_state: The seed.

    Example:
        >>> import cohortlens as cl
        >>> ages = [[age] for age in range(60, 90)] * 3
        >>> y = cl.TimeToEvent([18 if age > 74 else 72 for (age,) in ages], event=[1] * 90)
        >>> model = cl.SurvivalForest().fit(ages, y)
        >>> model.predict_risk([[62], [88]], times=[12, 24]).round(1).tolist()
        [[0.0, 0.0], [0.0, 1.0]]
    """

    _dtype = np.float32  # as the trees read them, so that a value too large for that is refused

    def __init__(self, n_estimators: int = 50, random_state: Any = 0) -> None:
        self.n_estimators = n_estimators
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest, and return it.

        Args:
            X: Numeric features, (rows, features).
            y: A `TimeToEvent`, or scikit-survival's structured array.
            sample_weight: Each row's chance of being drawn for a tree, and its weight in a leaf.
        """
        learner = forest.SurvivalForest(checked_count("n_estimators", self.n_estimators))
        sample = self._training = InTimeOrder.of(self._sample(X, y, sample_weight)).sample
        events = sample.targets["time"][sample.targets["status"] == EVENT]
        model = learner.fit(on_grid(sample, _spread_over(events, _TIMES_IN_SCORE)), self._state())
        self.explained_model_ = model.with_outputs([0])
        return self

    def predict(self, X: Any) -> Floats:
        """Return a score, higher for sooner: the mean risk over the training events' times."""
        rows = self._rows(X)
        return self.explained_model_.predict(rows)[:, 0]

    def predict_risk(self, X: Any, times: Any) -> Floats:
        """Return (rows, times): the chance of having had the event by each time."""
        rows, wanted = self._rows(X), self._times(times)
        parts = np.split(wanted, range(_TIMES_AT_ONCE, wanted.size, _TIMES_AT_ONCE))
        return np.hstack([self._at(part).predict(rows) for part in parts])

    def explained_at(self, times: Any) -> SurvivalForestModel:
        """Return the trees behind `predict_risk`, for `explain`."""
        return self._at(self._times(times))

    def _at(self, times: Floats) -> SurvivalForestModel:
        grid, places = np.unique(times, return_inverse=True)
        model = with_risks(self.explained_model_.trees, on_grid(self._training, grid))
        return model.with_outputs(1 + places)


class SurvivalBlend(_Survival):
    """The model that `cohortlens select` fits by default for a time to an event.

    It blends ridge Cox regression, boosted trees and a forest into a log hazard per cause, and
    tunes itself within the training rows. A missing value counts as its feature's median.

    Args:
        random_state: The seed of the trees.

    Example:
        >>> import cohortlens as cl, numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(200, 3))
        >>> months = rng.exponential(48 * np.exp(-X[:, 0]))
        >>> y = cl.TimeToEvent(months.clip(max=60), event=months < 60)
        >>> model = cl.SurvivalBlend().fit(X[:150], y[:150])
        >>> model.score(X[150:], y[150:]) > 0.65, model.predict_risk(X[:5], [24, 60]).shape
        (True, (5, 2))
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012 - scikit-learn's own convention

    def __init__(self, random_state: Any = 0) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Tune and fit the blend, and return it.

        Args:
            X: Numeric features, (rows, features).
            y: A `TimeToEvent`, or scikit-survival's structured array.
            groups: Each row's subject, whose rows stay on one side of every split.
            sample_weight: Each row's relative weight.
        """
        sample = self._sample(X, y, sample_weight, groups)
        ends = sample.targets["time"][sample.targets["status"] != CENSORED]
        self._steps = _spread_over(ends, _MOST_STEPS)
        with one_blas_thread():
            sample = on_grid(sample, self._steps)
            self.explained_model_ = blend.SurvivalBlend().hazards_only(sample, self._state())
        return self

    def predict(self, X: Any) -> Floats:
        """Return a score that is higher for sooner: the event's log hazard."""
        rows = self._rows(X)
        return self.explained_model_.log_hazard(rows)[:, 0]

    def predict_risk(self, X: Any, times: Any) -> Floats:
        """Return (rows, times): the chance of having had the event by each time."""
        rows = self._rows(X)
        passed = np.searchsorted(self._steps, self._times(times), "right")
        parts = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
        risks = np.vstack([self.explained_model_.predict(part)[:, passed] for part in parts])
        return np.where(passed > 0, risks, 0.0)
