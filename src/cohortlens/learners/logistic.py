"""liblinear's logistic regression: L2, C = 1, intercept penalised, one class against the rest."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_expit, softmax

from cohortlens.arrays import Floats, Ints
from cohortlens.errors import FitError
from cohortlens.kernels.lanes import TILE
from cohortlens.kernels.logistic import MAX_STEPS, Design, fit_subsets
from cohortlens.learners.base import Learner, Parts, Refitter, Sample, Subsets

_WINNER_TOLERANCE = 4e-6  # log-odds to about 0.01, which changes about one prediction in 1,000


@dataclass(frozen=True, eq=False)
class LogisticModel:
    """Coefficients (n_features + 1, n_outputs), intercept last. Two classes have one output."""

    coefficients: Floats

    is_one_against_the_rest = True

    def log_odds(self, features: Any) -> Floats:
        return _with_intercept(features) @ self.coefficients

    linear_scores = log_odds

    def predict(self, features: Any) -> Floats:
        return _probabilities(self.log_odds(features))


@dataclass(frozen=True)
class Logistic(Learner):
    """L2 logistic regression on standardised features."""

    name = "logistic"
    needs_scaling = True

    def fit(self, sample: Sample, state: int) -> LogisticModel:
        solved = [_solve_whole(sample, label) for label in _modelled(sample.n_outputs)]
        return LogisticModel(np.stack([whole.coefficients for whole in solved], axis=1))

    def refitter(self, sample: Sample, queries: Any, winner_only: bool = False) -> Refitter:
        return _LogisticRefitter(sample, queries, winner_only)

    def pack(self, model: LogisticModel) -> Parts:
        return {"coefficients": model.coefficients}

    def unpack(self, parts: Parts, n_features: int, n_outputs: int) -> LogisticModel:
        shape = (n_features + 1, len(_modelled(n_outputs)))
        return LogisticModel(parts["coefficients"].reshape(shape))

    def seconds(self, n_rows: Any, n_features: int, n_queries: int) -> Any:
        # Larger subsets start nearer to their solution, and take fewer steps.
        width = min(n_features, 1000)  # a wider table is solved in the span of its rows
        steps = 5 + 25 / (1 + n_rows / (3 * width))
        return 1e-6 + 1.2e-8 * n_queries + steps * (n_rows + 8) * (width + 24) * 6e-11


class _LogisticRefitter:
    def __init__(self, sample: Sample, queries: Any, winner_only: bool) -> None:
        self._labels, self._n_classes = sample.targets, sample.n_outputs
        self._winner_only = winner_only
        tolerance = _WINNER_TOLERANCE if winner_only else 0.0
        solved = [_solve_whole(sample, label) for label in _modelled(sample.n_outputs)]
        self._designs = [whole.design._replace(tolerance=tolerance) for whole in solved]
        turned = [(_with_intercept(queries) @ whole.axes).T for whole in solved]
        self._queries = np.array(turned, np.float32, order="C")

    def __call__(self, subsets: Subsets, states: Ints) -> Floats:
        margins = np.zeros((len(states), self._queries.shape[2], self._n_classes))
        parts = zip(_modelled(self._n_classes), self._designs, self._queries, strict=True)
        for label, design, queries in parts:
            margins[..., label] = _solve(design, subsets) @ queries
        if self._n_classes == 2:
            return margins if self._winner_only else _probabilities(margins[..., 1:])
        # Like liblinear, give no probability to a class that the subset does not hold.
        bits = (1 << self._labels)[subsets.members]
        held = np.bitwise_or.reduceat(bits, subsets.offsets[:-1])
        subset, absent = np.nonzero(~held[:, None] >> np.arange(self._n_classes) & 1)
        margins[subset, :, absent] = -np.inf
        return margins if self._winner_only else _probabilities(margins)


def _modelled(n_classes: int) -> range:
    return range(1, 2) if n_classes == 2 else range(n_classes)


def _with_intercept(features: Any) -> Floats:
    return np.column_stack([np.asarray(features, float), np.ones(len(features))])


def _probabilities(margins: Floats) -> Floats:
    if margins.shape[-1] == 1:
        positive = expit(margins)
        return np.concatenate([1 - positive, positive], axis=-1)
    return np.asarray(softmax(log_expit(margins), axis=-1))


def _solve(design: Design, subsets: Subsets) -> Floats:
    coefficients = fit_subsets(design, subsets.members, subsets.offsets)
    if np.isnan(coefficients).any():
        raise FitError(
            f"Logistic regression did not converge in {MAX_STEPS} steps. "
            "Look for extreme values in the features, or use the forest."
        )
    return coefficients


class _Solution(NamedTuple):
    coefficients: Floats
    axes: Floats  # of the Hessian there, as columns
    design: Design  # in those axes


def _solve_whole(sample: Sample, label: int) -> _Solution:
    """Fit all rows, for one class against the rest."""
    rows = _with_intercept(sample.features) * np.where(sample.targets == label, 1, -1)[:, None]
    # The solution lies in the span of the rows, which is the smaller space in a wide table.
    span = np.linalg.qr(rows.T)[0] if rows.shape[1] > len(rows) else None
    rows = rows if span is None else rows @ span
    rough = _aligned(rows, sample.weights, np.zeros(rows.shape[1]))
    found = rough.axes @ _solve(rough.design, Subsets.of([np.arange(len(rows))]))[0]
    _, axes, design = _aligned(rows, sample.weights, found)
    # One Newton step takes the kernel's single precision to double.
    gradient = found - (sample.weights * expit(-rows @ found)) @ rows
    found -= axes @ (gradient @ axes / (1 + design.curvature))
    if span is None:
        return _Solution(found, axes, design)
    return _Solution(span @ found, span @ axes, design)


def _aligned(rows: Floats, weights: Floats, coefficients: Floats) -> _Solution:
    chance = expit(rows @ coefficients)
    bent = rows * np.sqrt(weights * chance * (1 - chance))[:, None]
    curvature, axes = np.linalg.eigh(bent.T @ bent)
    spare = (0, -len(curvature) % TILE)
    axes, curvature = np.pad(axes, ((0, 0), spare)), np.pad(curvature.clip(0), spare)
    turned, weights, curvature, start = (
        array.astype(np.float32) for array in (rows @ axes, weights, curvature, coefficients @ axes)
    )
    return _Solution(coefficients, axes, Design(turned.ravel(), weights, curvature, start, 0.0))
