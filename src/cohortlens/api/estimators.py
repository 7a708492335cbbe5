"""Our models as scikit-learn estimators."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cohortlens.arrays import Array, Floats, Ints
from cohortlens.errors import CohortError
from cohortlens.learners.base import Sample
from cohortlens.learners.forest import Forest


class _Classifier(ClassifierMixin, BaseEstimator):
    random_state: Any

    def _labels(self, y: Any) -> Ints:
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        return labels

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
        self.n_estimators, self.max_features, self.random_state = (
            n_estimators,
            max_features,
            random_state,
        )

    def fit(self, X: Any, y: Any) -> Self:
        """Grow the forest."""
        for name, count in (
            ("n_estimators", self.n_estimators),
            ("max_features", 1 if self.max_features is None else self.max_features),
        ):
            if not isinstance(count, Integral) or count < 1:
                raise CohortError(f"{name} must be a whole number of at least 1, not {count!r}.")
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
        rows = validate_data(self, X, reset=False, dtype=np.float32, ensure_all_finite="allow-nan")
        return self.explained_model_.predict_proba(rows)[:, : len(self.classes_)]
