"""Headline scores that compare only rows of one group, so that nothing about a group can help.

Each takes one set of predictions, weights (n_weightings, n_rows) and each group's rows, and returns
a score per weighting: NaN if no group holds a comparison.
"""

from collections.abc import Callable

import numpy as np

from cohortlens.arrays import Array, Floats, Ints
from cohortlens.stats.events import COMPETING
from cohortlens.stats.metrics import class_auc, ratio
from cohortlens.stats.time_metrics import concordance, is_case


def mean_over_groups(
    score: Callable[[Ints], Floats], weight: Callable[[Ints], Floats], groups: list[Ints]
) -> Floats:
    """Return the weighted mean of the groups' scores. A group without weight is not scored."""
    weights = np.array([weight(rows) for rows in groups])
    scores = np.full_like(weights, np.nan)
    for place in np.flatnonzero(weights.any(axis=1)):
        scores[place] = score(groups[place])
    return ratio(np.nansum(scores * weights, axis=0), (weights * ~np.isnan(scores)).sum(axis=0))


def auc(probabilities: Floats, labels: Ints, weights: Floats, groups: list[Ints]) -> Floats:
    """Of three classes or more, it is the mean over those that meet another in some group."""

    def of_class(label: int) -> Floats:
        positive = labels == label
        return mean_over_groups(
            lambda rows: class_auc(
                probabilities[None, rows, label], positive[rows], weights.take(rows, axis=1)
            )[0],
            lambda rows: (weights[:, rows] @ positive[rows]) * (weights[:, rows] @ ~positive[rows]),
            groups,
        )

    classes = [1] if probabilities.shape[-1] == 2 else np.unique(labels)
    areas = np.array([of_class(label) for label in classes])
    return ratio(np.nansum(areas, axis=0), np.sum(~np.isnan(areas), axis=0))


def r2(predicted: Floats, labels: Floats, weights: Floats, groups: list[Ints]) -> Floats:
    """Predictions and labels are both measured from their group's mean."""

    def squares(values: Floats) -> Floats:
        total = np.zeros(len(weights))
        for rows in groups:
            own, shares = values[rows] - values[rows[0]], weights[:, rows]
            total += shares @ own**2 - (shares @ own) ** 2 / shares.sum(axis=1)
        return total

    return 1 - ratio(squares(predicted - labels), squares(labels))


def concordance_until(
    scores: Floats, labels: Array, weights: Floats, groups: list[Ints], until: float
) -> Floats:
    """Each group's concordance, with its own censoring, counts by its comparable pairs."""

    def pairs(rows: Ints) -> Floats:
        own, cases = labels[rows], is_case(labels[rows], until)
        # A case meets all who outlast it, and all who died first.
        ends = np.where(own["status"] == COMPETING, np.inf, own["time"])
        steps = np.searchsorted(np.unique(ends[cases]), ends, "right") - cases
        order = np.argsort(-steps)
        later = np.insert(weights[:, rows[order]].cumsum(axis=1), 0, 0, axis=1)
        n_later = np.searchsorted(-steps[order], -steps[cases])
        return np.asarray(np.sum(weights[:, rows[cases]] * later[:, n_later], axis=1))

    return mean_over_groups(
        lambda rows: concordance(scores[None, rows], labels[rows], weights[:, rows], until)[0],
        pairs,
        groups,
    )
