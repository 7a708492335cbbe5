"""Ridge regression, with an unpenalised intercept."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.learners.base import Learner, Parts, Refitter, Sample, Subsets


@dataclass(frozen=True, eq=False)
class RidgeModel:
    """Coefficients (n_features + 1, 1), intercept last."""

    coefficients: Floats

    def predict(self, features: Any) -> Floats:
        return np.asarray(features, float) @ self.coefficients[:-1] + self.coefficients[-1]


@dataclass(frozen=True)
class Ridge(Learner):
    """Weighted least squares on standardised features.

    The penalty is the number of features, which keeps fits on a few rows near their mean.
    """

    name = "ridge"
    needs_scaling = True

    def fit(self, sample: Sample, state: int) -> RidgeModel:
        features = np.asarray(sample.features, float)
        centre = np.average(features, axis=0, weights=sample.weights)
        mean = np.average(sample.targets, weights=sample.weights)
        roots = np.sqrt(sample.weights)
        left, sizes, right = np.linalg.svd((features - centre) * roots[:, None], False)
        shrunk = sizes / (sizes**2 + features.shape[1])
        slopes = (roots * (sample.targets - mean)) @ left * shrunk @ right
        return RidgeModel(np.append(slopes, mean - centre @ slopes)[:, None])

    def refitter(self, sample: Sample, queries: Any, winner_only: bool = False) -> Refitter:
        return _RidgeRefitter(sample, queries)

    def seconds(self, n_rows: Any, n_features: int, n_queries: int) -> Any:
        side = np.minimum(n_rows, n_features)
        return 3e-7 + 1e-10 * n_features * (n_queries + side * (n_rows + side))

    def pack(self, model: RidgeModel) -> Parts:
        return {"coefficients": model.coefficients}

    def unpack(self, parts: Parts, n_features: int, n_classes: int) -> RidgeModel:
        return RidgeModel(parts["coefficients"].reshape(n_features + 1, 1))


@dataclass(frozen=True, eq=False)
class _RidgeRefitter:
    sample: Sample
    queries: Floats

    def __call__(self, subsets: Subsets, states: Ints) -> Floats:
        models = (Ridge().fit(self.sample.take(rows), 0) for rows in subsets.parts())
        return np.stack([model.predict(self.queries) for model in models])
