"""Metrics for a time to an event, for many sets of predictions and many weightings at once.

Each takes predictions (n_sets, n_rows), labels of `EVENT_TIMES` and weights (n_weightings, n_rows),
and returns (n_sets, n_weightings). Those who died first are known non-cases. Censoring is taken to
be independent of the outcome and the features, and is estimated anew for each weighting.
"""

import numpy as np

from cohortlens.arrays import Array, Bools, Floats
from cohortlens.kernels.concordance import Pairing, concordant_share
from cohortlens.stats.events import COMPETING, EVENT
from cohortlens.stats.incidence import LifeTable, censoring_weights, censoring_weights_at
from cohortlens.stats.metrics import class_auc, weighted_mean


def is_case(labels: Array, horizon: float) -> Bools:
    """Mark those whose event came at or before `horizon`."""
    return np.asarray((labels["status"] == EVENT) & (labels["time"] <= horizon))


def concordance(scores: Floats, labels: Array, weights: Floats, until: float) -> Floats:
    """Return Uno's concordance for events up to `until`, or NaN if no two rows can be compared.

    A case should score above all who outlast it, and all who died first (Wolbers et al., 2014).
    """
    scores, weights = np.array(scores, float, order="C"), np.array(weights, float, order="C")
    table, cases = LifeTable(labels, weights), is_case(labels, until)
    case_times = np.unique(labels["time"][cases])
    pairing = Pairing(
        np.searchsorted(case_times, labels["time"], "right") - cases,
        cases,
        labels["status"] == COMPETING,
        weights,
        table.inflation().take(table.place_of_row, axis=1),
    )
    return concordant_share(scores, scores.argsort(axis=1), pairing)


def auc_at(scores: Floats, labels: Array, weights: Floats, horizon: float) -> Floats:
    """Return the AUC for telling the cases by `horizon` from all others, or NaN if either lack."""
    known = np.ascontiguousarray(censoring_weights(labels, weights, horizon))
    return class_auc(np.ascontiguousarray(scores), is_case(labels, horizon).astype(int), known)


def brier_at(risks: Floats, labels: Array, weights: Floats, horizon: float) -> Floats:
    """Return the mean squared error of the risks at `horizon`."""
    return integrated_brier(risks[..., None], labels, weights, np.array([horizon]))


def integrated_brier(risks: Floats, labels: Array, weights: Floats, times: Floats) -> Floats:
    """Return the mean Brier score from the first of `times` to the last, by the trapezoid rule.

    `risks` are (n_sets, n_rows, n_times).
    """
    total = np.zeros((len(risks), len(weights)))
    shares = time_shares(times)
    for place, known in enumerate(censoring_weights_at(labels, weights, times)):
        errors = risks[..., place] - is_case(labels, times[place])
        total += shares[place] * weighted_mean(errors**2, known)
    return total


def time_shares(times: Floats) -> Floats:
    """Return the weights, which sum to one, that the trapezoid rule gives to ascending `times`."""
    if len(times) == 1:
        return np.ones(1)
    gaps = np.diff(times)
    return np.asarray((np.append(gaps, 0) + np.append(0, gaps)) / (2 * gaps.sum()))
