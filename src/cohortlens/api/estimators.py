"""Our models as scikit-learn estimators."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import check_consistent_length, check_random_state, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cohortlens.api.inputs import training_data, with_plain_gaps
from cohortlens.arrays import Array, Floats, Ints
from cohortlens.errors import CohortError
from cohortlens.execution import Executor
from cohortlens.learners.base import Sample
from cohortlens.learners.estimator import unseeded
from cohortlens.learners.forest import Forest
from cohortlens.seeds import Seed
from cohortlens.selection.removal_rule import RemovalRule
from cohortlens.tables.frames import as_pandas, is_frame


class _Classifier(ClassifierMixin, BaseEstimator):
    random_state: Any

    def _labels(self, y: Any) -> Ints:
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        return labels

    def _by_name(self, X: Any, reset: bool) -> Any:
        """Return any frame as a DataFrame, with its columns in the order of the fit."""
        if not is_frame(X):
            return X
        frame = with_plain_gaps(as_pandas(X))
        fitted = [] if reset else list(getattr(self, "feature_names_in_", ()))
        return frame[fitted] if set(fitted) == set(frame) else frame

    def _state(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row."""
        probabilities = self.predict_proba(X)
        return np.asarray(self.classes_[probabilities.argmax(axis=1)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class ForestClassifier(_Classifier):
    """A random forest of Gini trees, as scikit-learn grows them by default.

    Missing values rank above all others, so a split can set them apart.

    Args:
        n_estimators: The number of trees.
        max_features: Features tried per split; None is the square root of their number.
        random_state: The seed.
    """

    def __init__(
        self, n_estimators: int = 50, max_features: int | None = None, random_state: Any = 0
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Grow the forest."""
        for name, count in (
            ("n_estimators", self.n_estimators),
            ("max_features", 1 if self.max_features is None else self.max_features),
        ):
            if not isinstance(count, Integral) or count < 1:
                raise CohortError(f"{name} must be a whole number of at least 1, not {count!r}.")
        X = self._by_name(X, reset=True)
        X, y = validate_data(self, X, y, dtype=np.float32, ensure_all_finite="allow-nan")
        labels = self._labels(y)
        sample = Sample(X, labels, np.ones(len(labels)), max(2, len(self.classes_)))
        self.explained_model_ = Forest(self.n_estimators, self.max_features).fit(
            sample, self._state()
        )
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return the trees' mean class shares."""
        check_is_fitted(self)
        X = self._by_name(X, reset=False)
        rows = validate_data(self, X, reset=False, dtype=np.float32, ensure_all_finite="allow-nan")
        return self.explained_model_.predict(rows)[:, : len(self.classes_)]


class ValueSelectedClassifier(_Classifier):
    """Fit a classifier on the subjects that `cohortlens select` would keep.

    Args:
        estimator: The classifier to fit; None is `ForestClassifier()`.
        random_state: The seed of the selection, and of an estimator that has none.
        n_jobs: Threads for the selection.

    Attributes:
        kept_: A boolean mask over the training rows.
        agreement_: Per row, the out-of-bag probability of its subject's own label.
        estimator_: The fitted classifier.
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012 - scikit-learn's own convention

    def __init__(self, estimator: Any = None, random_state: Any = 0, n_jobs: int = 1) -> None:
        self.estimator, self.random_state, self.n_jobs = estimator, random_state, n_jobs

    def _rows(self, X: Any, reset: bool) -> Any:
        """Pass a DataFrame on as it is, since a pipeline may want its text columns."""
        X = self._by_name(X, reset)
        if isinstance(X, pd.DataFrame):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(self, X, reset=reset, ensure_all_finite="allow-nan")

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Select and fit. `groups` names each row's subject, whose rows stay or go together."""
        y = validate_data(self, y=y)
        rows = self._rows(X, reset=True)
        labels = self._labels(y)
        state = self._state()
        check_consistent_length(rows, y)
        if (
            self.estimator is None
            and isinstance(rows, pd.DataFrame)
            and len(text := rows.select_dtypes(["object", "string", "category"]).columns)
        ):
            raise CohortError(
                f"Column {text[0]!r} holds text, which the default forest cannot take. Pass a "
                "pipeline that encodes it."
            )
        self.kept_: Array = np.ones(len(y), bool)
        self.agreement_: Array = np.ones(len(y))
        if len(self.classes_) > 1:
            data = training_data(rows, labels, groups)[0]
            with Executor(self.n_jobs) as executor:
                judgement = RemovalRule(data)(Seed(state), executor)
            self.kept_ = judgement.kept[data.subjects]
            self.agreement_ = judgement.agreement[data.subjects]
        estimator = (
            ForestClassifier(random_state=None) if self.estimator is None else clone(self.estimator)
        )
        estimator.set_params(**dict.fromkeys(unseeded(estimator), state))
        self.estimator_ = self.explained_model_ = estimator.fit(rows[self.kept_], y[self.kept_])
        return self

    def predict(self, X: Any) -> Array:
        """Return the fitted classifier's classes."""
        check_is_fitted(self)
        return np.asarray(self.estimator_.predict(self._rows(X, reset=False)))

    @available_if(lambda self: self.estimator is None or hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> Floats:
        """Return the fitted classifier's probabilities, which removal makes too confident."""
        check_is_fitted(self)
        return np.asarray(self.estimator_.predict_proba(self._rows(X, reset=False)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = (
            self.estimator is None or get_tags(self.estimator).input_tags.allow_nan
        )
        return tags
