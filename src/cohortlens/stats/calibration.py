"""Turn a model's probabilities into risks, and measure how well risks match outcomes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, logit, softmax

from cohortlens.arrays import Array, Bools, Floats, Ints
from cohortlens.stats.intervals import wilson_interval

# A 50-tree forest cannot tell a probability of 0 from one of 1 in 100.
_FLOOR = 0.01
_LEAST_SLOPE = 1e-3


@dataclass(frozen=True, eq=False)
class Calibrator(ABC):
    """A slope and an offset per output, which bring a model's outputs in line with outcomes."""

    slope: float
    offsets: Floats

    @abstractmethod
    def __call__(self, outputs: Floats, /) -> Floats: ...

    def explained(self, values: Floats, base: Floats) -> tuple[Floats, Floats]:
        """Return SHAP values for the calibrated output if they stay exact, and else as they are."""
        return values, base


class Unchanged(Calibrator):
    """For a model that calibrates itself."""

    def __call__(self, outputs: Floats, /) -> Floats:
        return outputs


class Rescaling(Calibrator):
    """`slope * prediction + offset`. A model that knows nothing is shrunk to the mean."""

    @classmethod
    def fit(cls, outputs: Floats, labels: Array, weights: Floats, /) -> Self:
        (spread, together), _ = np.cov(outputs[:, 0], labels, aweights=weights)
        slope = float(np.clip(together / spread, _LEAST_SLOPE, 2)) if spread > 0 else 1.0
        return cls(slope, np.average(labels[:, None] - slope * outputs, axis=0, weights=weights))

    def __call__(self, outputs: Floats, /) -> Floats:
        return self.slope * outputs + self.offsets

    def explained(self, values: Floats, base: Floats) -> tuple[Floats, Floats]:
        return self.slope * values, self(base)


class PlattScaling(Calibrator):
    """`softmax(slope * log(p) + offsets)`, for any number of classes."""

    @classmethod
    def fit(cls, probabilities: Floats, labels: Array, weights: Floats, /) -> Self:
        """Fit on held-out probabilities. The slope stays positive, so the ranking is kept."""
        logs = np.log(probabilities + _FLOOR)
        truth = np.eye(probabilities.shape[1])[labels]

        def loss(parameters: Floats) -> tuple[float, Floats]:
            fitted = log_softmax(parameters[0] * logs + parameters[1:], axis=1)
            errors = weights[:, None] * (np.exp(fitted) - truth)
            gradient = np.array([np.sum(errors * logs), *errors.sum(axis=0)])
            # A weak ridge keeps the slope finite when the classes separate.
            ridge = 0.05 * parameters
            log_loss = -weights @ np.sum(fitted * truth, axis=1)
            return log_loss + ridge @ parameters / 2, gradient + ridge

        start = np.array([1.0, *np.zeros(truth.shape[1])])
        bounds = [(_LEAST_SLOPE, None), *[(None, None)] * truth.shape[1]]
        best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
        return cls(float(best[0]), best[1:])

    def __call__(self, probabilities: Floats, /) -> Floats:
        return np.asarray(
            softmax(self.slope * np.log(probabilities + _FLOOR) + self.offsets, axis=-1)
        )


def calibration_slope(risks: Floats, outcome: Bools, weights: Floats) -> Floats:
    """Return the slope of the outcome on the log-odds of the risk, for each row of `weights`.

    One is ideal, and less means risks that are too extreme. NaN if the risks do not vary.
    """
    odds = logit(risks.clip(1e-6, 1 - 1e-6))
    if np.ptp(odds) < 1e-9:
        return np.full(len(weights), np.nan)
    design = np.column_stack([np.ones_like(odds), (odds - odds.mean()) / odds.std()])
    # Each weighting's fit lies near that of their mean, which is cheap to find.
    near = _newton(design, outcome, weights.mean(axis=0, keepdims=True), np.zeros((1, 2)))
    return np.asarray(_newton(design, outcome, weights, near)[:, 1] / odds.std())


def _newton(design: Floats, outcome: Bools, weights: Floats, start: Floats) -> Floats:
    """Return (n_weightings, 2) coefficients, with a weak ridge that keeps them finite."""
    products = (design[:, :, None] * design[:, None, :]).reshape(-1, 4)
    fit, observed = start.repeat(len(weights), axis=0), weights @ (outcome[:, None] * design)
    for _ in range(30):
        chance = 0.5 + 0.5 * np.tanh(fit @ design.T / 2)  # several times faster than `expit`
        expected = weights * chance
        gradient = observed - expected @ design - 1e-4 * fit
        hessian = ((expected - expected * chance) @ products).reshape(-1, 2, 2) + 1e-4 * np.eye(2)
        step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        fit += step.clip(-3, 3)
        if np.abs(step).max() < 1e-3:  # the next step would be about its square
            break
    return fit


def ranked_groups(predicted: Floats) -> list[Ints]:
    """Cut the rows into two to ten groups, of forty if there are enough, from the lowest up."""
    order = np.argsort(predicted, kind="stable")
    return np.array_split(order, np.clip(order.size // 40, 2, 10))


def calibration_table(
    risks: Floats, outcome: Bools, weights: Floats, subjects: Ints
) -> pd.DataFrame:
    """Compare predicted and observed risk in up to ten groups of rows, ordered by risk."""
    rows = []
    for group in ranked_groups(risks):
        if group.size:
            observed = np.average(outcome[group], weights=weights[group])
            interval = wilson_interval(observed, np.unique(subjects[group]).size)
            rows.append((group.size, np.average(risks[group], weights=weights[group]), *interval))
    return pd.DataFrame(rows, columns=["rows", "predicted", "observed", "low", "high"])
