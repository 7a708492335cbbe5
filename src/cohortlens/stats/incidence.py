"""Estimates from times to an event that need no model: risks, censoring and log-rank scores.

Where times tie, events and deaths come before censoring. So whoever is censored at a time is known
to have passed it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cohortlens.arrays import Array, Floats, Ints
from cohortlens.stats.events import CAUSES, CENSORED, COMPETING, EVENT
from cohortlens.stats.intervals import Z_95


def _share(part: Floats, whole: Floats) -> Floats:
    return np.asarray(part / np.where(whole > 0, whole, np.inf))


def _from_here_on(values: Array) -> Array:
    return np.cumsum(values[..., ::-1], axis=-1)[..., ::-1]


class LifeTable:
    """Weights by distinct time. They are (n_rows,), or (n_weightings, n_rows) for many tables."""

    def __init__(self, labels: Array, weights: Floats) -> None:
        self.times, self.place_of_row = np.unique(labels["time"], return_inverse=True)
        cells = labels["status"].astype(np.int64) * self.times.size + self.place_of_row
        sums = [np.bincount(cells, own, 3 * self.times.size) for own in np.atleast_2d(weights)]
        # By status, then weighting, then time.
        self.ending = np.moveaxis(np.reshape(sums, (*weights.shape[:-1], 3, -1)), -2, 0)
        self.at_risk = _from_here_on(self.ending.sum(axis=0))

    def hazards(self, cause: int) -> Floats:
        return _share(self.ending[cause], self.at_risk)

    def inflation(self) -> Floats:
        """Return one over the chance of being followed up to each time, by Kaplan and Meier."""
        later = self.at_risk[..., 1:]
        staying = _share(later, later + self.ending[CENSORED][..., :-1])
        inflation = np.ones_like(self.at_risk)
        inflation[..., 1:] = _share(np.ones(1), np.cumprod(staying, axis=-1))
        return inflation

    def known_at(self, labels: Array, horizon: float) -> Array:
        """Mark the rows whose outcome is known. After the last time, it stays as it was."""
        return (labels["status"] != CENSORED) | (labels["time"] >= min(horizon, self.times[-1]))


def censoring_weights(labels: Array, weights: Floats, horizon: float) -> Floats:
    """Return `weights` over the chance that the outcome at `horizon` is known, or zero if it isn't.

    `weights` are (n_rows,) or (n_weightings, n_rows), and each weighting keeps its sum.
    """
    return next(censoring_weights_at(labels, weights, np.array([horizon])))


def censoring_weights_at(labels: Array, weights: Floats, times: Floats) -> Iterator[Floats]:
    """Yield the `censoring_weights` for each of `times`."""
    table = LifeTable(labels, weights)
    inflation = table.inflation()
    for horizon in times:
        places = np.minimum(table.place_of_row, np.searchsorted(table.times, horizon))
        yield weights * table.known_at(labels, horizon) * inflation[..., places]


def log_rank_scores(labels: Array, weights: Floats) -> Floats:
    """Return (n_rows, 2): per cause, its indicator less its Nelson-Aalen hazard at the row's time.

    A score is near 1 for an early event, and negative for a long time without one.
    """
    table = LifeTable(labels, weights)
    expected = [np.cumsum(table.hazards(cause))[table.place_of_row] for cause in CAUSES]
    return np.asarray((labels["status"][:, None] == CAUSES) - np.transpose(expected))


class RiskCurve(NamedTuple):
    """The cumulative incidence of one cause, with 95% limits."""

    times: Floats
    risk: Floats
    low: Floats
    high: Floats
    error: Floats  # the risk's standard error
    at_risk: Ints  # the rows followed up to at least that time, whatever they weigh


def aalen_johansen(
    labels: Array, weights: Floats, times: Floats | None = None, cause: int = EVENT
) -> RiskCurve:
    """Return the risk of `cause` by each of `times`, or by every time at which a follow-up ends.

    Rows count as independent. The limits are symmetric in log(-log(1 - risk)).
    """
    table = LifeTable(labels, weights)
    times = table.times if times is None else np.asarray(times, float)
    leaving = table.hazards(EVENT) + table.hazards(COMPETING)
    free_before = np.cumprod(np.append(1, 1 - leaving[:-1]).clip(0))
    risk = np.cumsum(free_before * table.hazards(cause)).clip(0, 1)
    variance = _variance(table, LifeTable(labels, weights**2), cause, free_before, risk)
    places = np.searchsorted(table.times, times, "right")
    risk, error = np.append(0, risk)[places], np.sqrt(np.append(0, variance.clip(0))[places])
    hazard = -np.log1p(-np.where(risk < 1 - 1e-12, risk, 0))
    factor = np.exp(np.minimum(Z_95 * _share(error, (1 - risk) * hazard), 100))
    at_risk = len(labels) - np.searchsorted(np.sort(labels["time"]), times)
    low, high = 1 - (1 - risk) ** (1 / factor), 1 - (1 - risk) ** factor
    return RiskCurve(times, risk, np.minimum(low, risk), np.maximum(high, risk), error, at_risk)


def _variance(
    table: LifeTable, squared: LifeTable, cause: int, free_before: Floats, risk: Floats
) -> Floats:
    """Return the infinitesimal jackknife's variance, which for equal weights is Greenwood's.

    A row's influence on the risk at a time is `direct - risk * indirect`. Both terms are the same
    for all rows still followed, and stop changing when a row's follow-up ends.
    """
    leaving = table.hazards(EVENT) + table.hazards(COMPETING)
    later = np.append(table.at_risk[1:], 0)
    per_leaver = _share(np.ones(1), later + table.ending[CENSORED])
    per_event = _share(free_before, table.at_risk)
    direct = -np.cumsum(per_event * table.hazards(cause) + risk * per_leaver * leaving)
    indirect = -np.cumsum(per_leaver * leaving)
    variance = np.append(squared.at_risk[1:], 0) * (direct - risk * indirect) ** 2
    for status, squares in enumerate(squared.ending):
        jump = per_leaver if status != CENSORED else 0
        own_direct = direct + risk * jump + (per_event if status == cause else 0)
        own_indirect = indirect + jump
        variance += np.cumsum(squares * own_direct**2)
        variance -= 2 * risk * np.cumsum(squares * own_direct * own_indirect)
        variance += risk**2 * np.cumsum(squares * own_indirect**2)
    return np.asarray(variance)
