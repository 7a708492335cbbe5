"""Bring risks over time in line with held-out outcomes."""

from typing import Self

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import expit, logit

from cohortlens.arrays import Array, Floats
from cohortlens.stats.calibration import Calibrator
from cohortlens.stats.incidence import censoring_weights_at
from cohortlens.stats.time_metrics import is_case

_SLOPES = (1e-3, 2.0)
_FLOOR = 1e-4  # a forest's risk can be zero
_MOST_SHIFT = 30.0


def _log_odds(risks: Floats) -> Floats:
    return np.asarray(logit(risks.clip(_FLOOR, 1 - _FLOOR)))


class CurveScaling(Calibrator):
    """`expit(slope * logit(risk) + offset)`, with an offset per time. The score stays as it is."""

    @classmethod
    def fit(cls, outputs: Floats, labels: Array, weights: Floats, times: Floats) -> Self:
        """Each offset makes the mean risk Aalen and Johansen's. The slope minimises Brier's."""
        odds = _log_odds(outputs[:, 1:]).T
        known = np.array(list(censoring_weights_at(labels, weights, times)))
        cases = np.array([is_case(labels, time) for time in times])
        observed = np.sum(known * cases, axis=1).clip(1e-6, weights.sum() - 1e-6)

        def offset(own: Floats, total: float) -> float:
            def excess(shift: float) -> float:
                return float(weights @ expit(own + shift) - total)

            reach = _MOST_SHIFT + np.abs(own).max()
            return float(brentq(excess, -reach, reach, xtol=1e-6))

        def offsets(slope: float) -> Floats:
            return np.array(list(map(offset, slope * odds, observed)))

        def error(slope: float) -> float:
            risks = expit(slope * odds + offsets(slope)[:, None])
            return float(np.sum(known * (risks - cases) ** 2))

        slope = float(minimize_scalar(error, bounds=_SLOPES, options={"xatol": 0.01}).x)
        return cls(slope, np.append(0, offsets(slope)))

    def __call__(self, outputs: Floats, /) -> Floats:
        risks = expit(self.slope * _log_odds(outputs[..., 1:]) + self.offsets[1:])
        return np.concatenate([outputs[..., :1], np.maximum.accumulate(risks, axis=-1)], axis=-1)
