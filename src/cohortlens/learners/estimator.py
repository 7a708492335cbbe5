"""Any scikit-learn classifier, regressor or pipeline as a learner."""

import copy
import pickle
from dataclasses import dataclass
from typing import Any

import cloudpickle
import joblib
import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from cohortlens.arrays import Floats
from cohortlens.errors import CohortError
from cohortlens.learners.base import Sample
from cohortlens.learners.foreign import ForeignLearner


def weight_keyword(estimator: Any) -> str:
    """Return the argument of `fit` that takes weights. A pipeline's go to its last step."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        routed = get_config()["enable_metadata_routing"]
        return "sample_weight" if routed else f"{name}__{weight_keyword(last)}"
    if not has_fit_parameter(estimator, "sample_weight"):
        raise CohortError(
            f"{type(estimator).__name__} takes no sample_weight, and these rows have weights. "
            "Choose another estimator."
        )
    return "sample_weight"


@dataclass(frozen=True, eq=False)
class EstimatorModel:
    """A fitted estimator. One without probabilities gives 1 to the class that it predicts."""

    native: Any

    def predict(self, features: Any) -> Floats:
        if hasattr(self.native, "predict_proba"):
            return np.asarray(self.native.predict_proba(features), float)
        if hasattr(self.native, "classes_"):
            return self.predict_winner(features)
        return np.asarray(self.native.predict(features), float).reshape(-1, 1)

    def predict_winner(self, features: Any) -> Floats:
        with config_context(assume_finite=isinstance(features, np.ndarray)):  # arrays are imputed
            return np.eye(len(self.native.classes_))[self.native.predict(features)]


def unseeded(estimator: Any) -> list[str]:
    """Return the estimator's `random_state` parameters that are None."""
    return [
        name
        for name, value in estimator.get_params().items()
        if name.endswith("random_state") and value is None
    ]


class Estimator(ForeignLearner):
    """Fits clones of the user's estimator. A `random_state` left at None is drawn from the seed."""

    holds_gil = True

    def __init__(self, estimator: Any) -> None:
        self.predicts_classes = is_classifier(estimator)
        self.task = (
            "class" if self.predicts_classes else "number" if is_regressor(estimator) else None
        )
        self.estimator = clone(estimator)
        self.name = type(estimator).__name__
        self.takes_raw_table = isinstance(estimator, Pipeline)
        self.gives_only_winners = self.predicts_classes and not hasattr(estimator, "predict_proba")
        parameters = self.estimator.get_params()
        self._unseeded = unseeded(self.estimator)
        self._checked = False
        self.is_random = bool(self._unseeded)
        # Fits already run side by side, and threaded sums would not repeat to the bit.
        self.estimator.set_params(
            **{
                name: 1
                for name, value in parameters.items()
                if name.endswith("n_jobs") and value is not None
            }
        )

    @property
    def signature(self) -> str:
        try:
            digest = joblib.hash(self.estimator)
        except pickle.PicklingError:  # a lambda or a local function has no name, so hash its code
            digest = joblib.hash(cloudpickle.dumps(self.estimator))
        return f"{self.name} {digest[:12]}"

    def fit_dense(self, sample: Sample, state: int) -> EstimatorModel:
        estimator = copy.deepcopy(self.estimator)  # unfitted, and several times faster than clone
        if self._unseeded:
            estimator.set_params(**dict.fromkeys(self._unseeded, state % 2**31))
        weights = {weight_keyword(estimator): sample.weights} if sample.weighted else {}
        # Checking the parameters can take longer than a small fit, and once is enough.
        with config_context(
            skip_parameter_validation=self._checked, assume_finite=not self.takes_raw_table
        ):
            estimator.fit(sample.features, sample.targets, **weights)
        self._checked = True
        return EstimatorModel(estimator)

    def seconds(self, n_rows: Any, n_features: int, n_queries: int) -> Any:
        cells, members = n_rows * n_features, getattr(self.estimator, "n_estimators", None) or 0
        return 1e-3 + 2.5e-7 * cells + members * (1e-3 + 1e-7 * cells)
