"""Ridge regression, with an unpenalised intercept."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.ridge import fit_subsets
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
        everyone = Subsets.of([np.arange(len(sample.targets))])
        return RidgeModel(_Solver(sample)(everyone).T)

    def refitter(self, sample: Sample, queries: Any, winner_only: bool = False) -> Refitter:
        return _RidgeRefitter(
            _Solver(sample), np.vstack([np.asarray(queries, float).T, np.ones(len(queries))])
        )

    def seconds(self, n_rows: Any, n_features: int, n_queries: int) -> Any:
        side = np.minimum(n_rows, n_features)
        return 1e-6 + 2e-8 * n_rows + 5e-11 * n_features * (n_queries + side * (n_rows + side))

    def pack(self, model: RidgeModel) -> Parts:
        return {"coefficients": model.coefficients}

    def unpack(self, parts: Parts, n_features: int, n_outputs: int) -> RidgeModel:
        return RidgeModel(parts["coefficients"].reshape(n_features + 1, 1))


class _Solver:
    """A sample laid out as the kernel takes it."""

    def __init__(self, sample: Sample) -> None:
        self._features = np.array(sample.features, float, order="C")
        self._targets = np.array(sample.targets, float).reshape(-1, 1)
        self._weights = np.array(sample.weights, float)

    def __call__(self, subsets: Subsets) -> Floats:
        penalty = float(self._features.shape[1])
        return fit_subsets(self._features, self._targets, self._weights, penalty, *subsets)


@dataclass(frozen=True, eq=False)
class _RidgeRefitter:
    solver: _Solver
    queries: Floats  # (n_features + 1, n_queries), ones last

    def __call__(self, subsets: Subsets, states: Ints) -> Floats:
        return (self.solver(subsets) @ self.queries)[..., None]
