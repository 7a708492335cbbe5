"""liblinear's logistic regression: L2, C = 1, intercept penalised, one class against the rest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from cohortlens.arrays import Floats, Ints
from cohortlens.errors import FitError
from cohortlens.kernels.logistic import MAX_STEPS, Design, fit_subsets
from cohortlens.learners.base import Learner, Refitter, Sample, Subsets

_TOLERANCE = 1e-12
_WINNER_TOLERANCE = 1e-5  # log-odds to about 0.001, which rarely changes a predicted class


@dataclass(frozen=True, eq=False)
class LogisticModel:
    """Coefficients (n_features + 1, n_outputs), intercept last. Two classes have one output."""

    coefficients: Floats

    def log_odds(self, features: Any) -> Floats:
        return _with_intercept(features) @ self.coefficients

    def predict_proba(self, features: Any) -> Floats:
        return _probabilities(self.log_odds(features))


@dataclass(frozen=True)
class Logistic(Learner):
    """L2 logistic regression on standardised features."""

    name = "logistic"
    needs_scaling = True

    def fit(self, sample: Sample, state: int) -> LogisticModel:
        solved = [_solve_whole(sample, label) for label in _modelled(sample.n_classes)]
        return LogisticModel(np.stack([axes @ design.start for design, axes in solved], axis=1))

    def refitter(self, sample: Sample, queries: Any, winner_only: bool = False) -> Refitter:
        return _LogisticRefitter(sample, queries, winner_only)

    def seconds(self, n_rows: Any, n_features: int, n_queries: int) -> Any:
        return 4e-6 + (n_features + 16) * (2e-9 * n_rows + 2e-10 * n_queries)


class _LogisticRefitter:
    def __init__(self, sample: Sample, queries: Any, winner_only: bool) -> None:
        self._labels, self._n_classes = sample.labels, sample.n_classes
        self._winner_only = winner_only
        tolerance = _WINNER_TOLERANCE if winner_only else _TOLERANCE
        solved = [_solve_whole(sample, label) for label in _modelled(sample.n_classes)]
        self._parts = [
            (design._replace(tolerance=tolerance), (_with_intercept(queries) @ axes).T)
            for design, axes in solved
        ]

    def __call__(self, subsets: Subsets, states: Ints) -> Floats:
        margins = np.stack([_solve(design, subsets) @ rows for design, rows in self._parts], axis=2)
        if self._n_classes == 2:
            if self._winner_only:
                return np.concatenate([-margins, margins], axis=2)
            return _probabilities(margins)
        # Like liblinear, give no probability to a class that the subset does not hold.
        subset_of = np.repeat(np.arange(len(states)), np.diff(subsets.offsets))
        held = np.zeros((len(states), 1, self._n_classes), bool)
        held[subset_of, 0, self._labels[subsets.members]] = True
        return _probabilities(np.where(held, margins, -np.inf))


def _modelled(n_classes: int) -> range:
    return range(1, 2) if n_classes == 2 else range(n_classes)


def _with_intercept(features: Any) -> Floats:
    return np.column_stack([np.asarray(features, float), np.ones(len(features))])


def _probabilities(margins: Floats) -> Floats:
    if margins.shape[-1] == 1:
        margins = np.concatenate([-margins, margins], axis=-1)
    chances: Floats = expit(np.where(np.isinf(margins), margins, np.maximum(margins, -700)))
    return chances / chances.sum(axis=-1, keepdims=True)


def _solve(design: Design, subsets: Subsets) -> Floats:
    coefficients = fit_subsets(design, subsets.members, subsets.offsets)
    if np.isnan(coefficients).any():
        raise FitError(
            f"Logistic regression did not converge in {MAX_STEPS} steps. "
            "Look for extreme values in the features, or use the forest."
        )
    return coefficients


def _solve_whole(sample: Sample, label: int) -> tuple[Design, Floats]:
    """Fit all rows. Return the design in the axes of that fit's Hessian, and those axes."""
    rows = _with_intercept(sample.features) * np.where(sample.labels == label, 1, -1)[:, None]
    everyone = Subsets.of([np.arange(len(rows))])

    def aligned(coefficients: Floats) -> tuple[Design, Floats]:
        chance = expit(rows @ coefficients)
        bent = rows * np.sqrt(sample.weights * chance * (1 - chance))[:, None]
        if rows.shape[1] > len(rows):  # solutions lie in the span of the rows
            span = np.linalg.qr(rows.T)[0]
            curvature, turn = np.linalg.eigh((bent @ span).T @ (bent @ span))
            axes = span @ turn
        else:
            curvature, axes = np.linalg.eigh(bent.T @ bent)
        spare = -len(curvature) % 4
        axes, curvature = np.pad(axes, ((0, 0), (0, spare))), np.pad(curvature.clip(0), (0, spare))
        return Design(rows @ axes, sample.weights, curvature, coefficients @ axes, _TOLERANCE), axes

    design, axes = aligned(np.zeros(rows.shape[1]))
    return aligned(axes @ _solve(design, everyone)[0])
