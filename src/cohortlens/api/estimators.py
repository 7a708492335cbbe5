"""Our models as scikit-learn estimators."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, check_consistent_length, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cohortlens.api.estimator_base import OwnEstimator, checked_count, checked_weights
from cohortlens.api.inputs import subjects_of, training_data
from cohortlens.arrays import Array, Bools, Floats, Ints
from cohortlens.errors import CohortError
from cohortlens.execution import Executor, one_blas_thread
from cohortlens.learners.base import Learner, Sample
from cohortlens.learners.blend.learner import Blend
from cohortlens.learners.estimator import unseeded, weight_keyword
from cohortlens.learners.forest import Forest, RegressionForest
from cohortlens.seeds import Seed
from cohortlens.selection.removal_rule import rule_for


class _Classifier(ClassifierMixin, OwnEstimator):
    def _labels(self, y: Any) -> Ints:
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        return labels


class _Forest(OwnEstimator):
    n_estimators: int
    max_features: int | None

    def _training_rows(self, X: Any, y: Any) -> tuple[Floats, Array]:
        X = self._by_name(X, reset=True)
        return validate_data(self, X, y, dtype=np.float32, ensure_all_finite="allow-nan")

    def _grow(self, forest: Forest, sample: Sample) -> Self:
        forest = replace(forest, n_trees=checked_count("n_estimators", self.n_estimators))
        if self.max_features is not None:
            forest = replace(forest, max_features=checked_count("max_features", self.max_features))
        # Rows that weigh nothing must not add to the size of the bootstrap either.
        sample = sample.take(np.flatnonzero(sample.weights))
        self.explained_model_ = forest.fit(sample, self._state())
        return self

    def _outputs(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = self._by_name(X, reset=False)
        rows = validate_data(self, X, reset=False, dtype=np.float32, ensure_all_finite="allow-nan")
        return self.explained_model_.predict(rows)


class ForestClassifier(_Classifier, _Forest):
    """A random forest of Gini trees, as scikit-learn grows them by default.

    Missing values rank above all others, so a split can set them apart.

    Args:
        n_estimators: The number of trees.
        max_features: Features tried per split; None is the square root of their number.
        random_state: The seed.

    Example:
        >>> import cohortlens as cl
        >>> scores, diagnoses = [[29], [28], [30], [19], [21], [17]], ["CN"] * 3 + ["AD"] * 3
        >>> cl.ForestClassifier().fit(scores, diagnoses).predict([[18], [29]]).tolist()
        ['AD', 'CN']
    """

    def __init__(
        self, n_estimators: int = 50, max_features: int | None = None, random_state: Any = 0
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest, and return it.

        Args:
            X: Numeric features, (rows, features).
            y: Each row's class.
            sample_weight: Each row's relative chance of being drawn for a tree.
        """
        X, y = self._training_rows(X, y)
        labels, weights = self._labels(y), checked_weights(sample_weight, len(y))
        return self._grow(Forest(), Sample(X, labels, weights, max(2, len(self.classes_))))

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row."""
        probabilities = self.predict_proba(X)
        return np.asarray(self.classes_[probabilities.argmax(axis=1)])

    def predict_proba(self, X: Any) -> Floats:
        """Return the trees' mean class shares."""
        return self._outputs(X)[:, : len(self.classes_)].clip(max=1)  # a mean can round above it


class ForestRegressor(RegressorMixin, _Forest):
    """A random forest of regression trees, as scikit-learn grows them by default.

    Missing values rank above all others, so a split can set them apart.

    Args:
        n_estimators: The number of trees.
        max_features: Features tried per split; None is all of them.
        min_samples_leaf: The fewest distinct training rows in a leaf.
        random_state: The seed.

    Example:
        >>> import cohortlens as cl
        >>> ages, scores = [[age] for age in range(60, 90)], [29] * 15 + [23] * 15
        >>> cl.ForestRegressor().fit(ages, scores).predict([[62], [88]]).round(1).tolist()
        [29.0, 23.0]
    """

    def __init__(
        self,
        n_estimators: int = 50,
        max_features: int | None = None,
        min_samples_leaf: int = 1,
        random_state: Any = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest, and return it.

        Args:
            X: Numeric features, (rows, features).
            y: Each row's number.
            sample_weight: Each row's relative chance of being drawn for a tree.
        """
        X, y = self._training_rows(X, y)
        targets = check_array(y.astype(float), ensure_2d=False, input_name="y")
        min_leaf = checked_count("min_samples_leaf", self.min_samples_leaf)
        forest = RegressionForest(max_features=X.shape[1], min_leaf=min_leaf)
        return self._grow(forest, Sample(X, targets, checked_weights(sample_weight, len(y)), 1))

    def predict(self, X: Any) -> Floats:
        """Return the trees' mean prediction for each row."""
        return self._outputs(X)[:, 0]


class BlendClassifier(_Classifier):
    """The model that `cohortlens select` fits by default. Its probabilities are calibrated risks.

    It blends ridge regression, the lasso, linear splines, boosted trees and a forest, and tunes
    itself within the training rows. A missing value counts as its feature's median.

    Args:
        random_state: The seed of the trees.

    Example:
        >>> import cohortlens as cl
        >>> scores = [[score] for score in range(11, 31)] * 3
        >>> diagnoses = ["AD" if score < 24 else "CN" for (score,) in scores]
        >>> cl.BlendClassifier().fit(scores, diagnoses).predict([[18], [29]]).tolist()
        ['AD', 'CN']
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012 - scikit-learn's own convention

    def __init__(self, random_state: Any = 0) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Tune and fit the blend, and return it.

        Args:
            X: Numeric features, (rows, features).
            y: Each row's class.
            groups: Each row's subject, whose rows stay on one side of every split.
            sample_weight: Each row's relative weight.
        """
        sample = self._sample(X, y, groups, sample_weight)
        return self._fit_on(sample, np.arange(len(sample.targets)))

    def _sample(self, X: Any, y: Any, groups: Any, sample_weight: Any) -> Sample:
        X = self._by_name(X, reset=True)
        X, y = validate_data(self, X, y, dtype=float, ensure_all_finite="allow-nan")
        labels, weights = self._labels(y), checked_weights(sample_weight, len(y))
        if np.unique(labels[weights > 0]).size < 2:
            raise CohortError("The rows that count hold only one class; at least two are needed.")
        subjects = None if groups is None else subjects_of(groups, len(y))[0]
        return Sample(X, labels, weights, len(self.classes_), subjects)

    def _fit_on(self, sample: Sample, rows: Ints) -> Self:
        with one_blas_thread():
            self.explained_model_ = Blend().fit_on(sample, rows, self._state())
        return self

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row."""
        probabilities = self.predict_proba(X)
        return np.asarray(self.classes_[probabilities.argmax(axis=1)])

    def predict_proba(self, X: Any) -> Floats:
        """Return each class's risk."""
        check_is_fitted(self)
        X = self._by_name(X, reset=False)
        rows = validate_data(self, X, reset=False, dtype=float, ensure_all_finite="allow-nan")
        return self.explained_model_.predict(rows)


def _last_step(estimator: Any) -> Any:
    """A subclass of `Pipeline` may resample its rows, so it is not opened."""
    return _last_step(estimator[-1]) if type(estimator) is Pipeline else estimator


def _fit_earlier_steps(estimator: Any, rows: Any, y: Array, counted: Bools) -> Any:
    """Fit all but the `_last_step` on the `counted` rows. Return every row as that step gets it."""
    if type(estimator) is not Pipeline:
        return rows
    if (earlier := estimator[:-1]).steps:
        if counted.all():
            rows = earlier.fit_transform(rows, y)
        else:
            rows = earlier.fit(rows[counted], y[counted]).transform(rows)
        estimator.steps[:-1] = earlier.steps  # with `memory`, it fits copies
    return _fit_earlier_steps(estimator[-1], rows, y, counted)


class ValueSelectedClassifier(_Classifier):
    """Fit a classifier on the subjects that `cohortlens select` would keep.

    Args:
        estimator: The classifier to fit; None is `ForestClassifier()`. A `BlendClassifier`,
            alone or at the end of a pipeline, has a removal rule of its own, and stays calibrated
            for everyone.
        random_state: The seed of the selection, and of an estimator that has none.
        n_jobs: Threads for the selection.

    Attributes:
        kept_: A boolean mask over the training rows.
        agreement_: Per row, the held-out probability of its subject's own label.
        estimator_: The fitted classifier.

    Example:
        >>> import cohortlens as cl
        >>> from sklearn.datasets import make_blobs
        >>> X, y = make_blobs(200, n_features=5, centers=2, random_state=0)
        >>> y[:10] = 1 - y[:10]  # wrong labels
        >>> model = cl.ValueSelectedClassifier().fit(X, y)
        >>> int(model.kept_[:10].sum()), int(model.kept_[10:].sum())
        (0, 190)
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

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Select the subjects, fit the classifier on them, and return this estimator.

        Args:
            X: The features, (rows, features).
            y: Each row's class.
            groups: Each row's subject, whose rows stay or go together.
            sample_weight: Each row's weight, in the selection and in the classifier's own fit.
                Rows that weigh nothing are left out of both, and their `agreement_` is NaN.
        """
        y = validate_data(self, y=y)
        rows = self._rows(X, reset=True)
        labels = self._labels(y)
        state = self._state()
        check_consistent_length(rows, y)
        weights = checked_weights(sample_weight, len(y))
        if (
            self.estimator is None
            and isinstance(rows, pd.DataFrame)
            and len(text := rows.select_dtypes(["object", "string", "category"]).columns)
        ):
            raise CohortError(
                f"Column {text[0]!r} holds text, which the default forest cannot take. Pass a "
                "pipeline that encodes it."
            )
        estimator = (
            ForestClassifier(random_state=None) if self.estimator is None else clone(self.estimator)
        )
        estimator.set_params(**dict.fromkeys(unseeded(estimator), state))
        keyword = None if sample_weight is None else weight_keyword(estimator)
        if isinstance(blend := _last_step(estimator), BlendClassifier):
            features = _fit_earlier_steps(estimator, rows, y, weights > 0)
            sample = blend._sample(features, y, groups, weights)
            self._select(Blend(), rows, labels, groups, weights, state)
            blend._fit_on(sample, np.flatnonzero(self.kept_))
        else:
            self._select(Forest(), rows, labels, groups, weights, state)
            options = {keyword: weights[self.kept_]} if keyword else {}
            estimator.fit(rows[self.kept_], y[self.kept_], **options)
        self.estimator_ = self.explained_model_ = estimator
        return self

    def _select(
        self, learner: Learner, rows: Any, labels: Ints, groups: Any, weights: Floats, state: int
    ) -> None:
        counted = weights > 0
        self.kept_: Array = counted.copy()
        self.agreement_: Array = np.where(counted, 1.0, np.nan)
        if np.unique(labels[counted]).size < 2:
            return
        if groups is not None and not counted.all():
            check_consistent_length(rows, groups)
            groups = np.asarray(groups)[counted]
        data = training_data(rows[counted], labels[counted], groups)[0]
        data = replace(data, weights=weights[counted] / weights[counted].mean())
        with Executor(self.n_jobs) as executor:
            judgement = rule_for(learner, data)(Seed(state), executor)
        self.kept_[counted] = judgement.kept[data.subjects]
        self.agreement_[counted] = judgement.agreement[data.subjects]

    def predict(self, X: Any) -> Array:
        """Return the fitted classifier's classes."""
        check_is_fitted(self)
        return np.asarray(self.estimator_.predict(self._rows(X, reset=False)))

    @available_if(lambda self: self.estimator is None or hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> Floats:
        """Return the fitted classifier's probabilities: too confident, unless it is a blend."""
        check_is_fitted(self)
        return np.asarray(self.estimator_.predict_proba(self._rows(X, reset=False)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = (
            self.estimator is None or get_tags(self.estimator).input_tags.allow_nan
        )
        return tags
