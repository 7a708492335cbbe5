"""What follows from acting on a risk: predictive values and net benefit, at every threshold."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohortlens.arrays import Bools, Floats
from cohortlens.seeds import Seed
from cohortlens.stats.intervals import (
    interval_columns,
    percentile_interval,
    resample_subjects,
    share_interval,
)
from cohortlens.stats.metrics import ratio
from cohortlens.stats.performance import ScoredRows

THRESHOLDS = np.arange(1, 100) / 100
# Each share, and the people on whom it rests.
SHARES = {"sensitivity": "cases", "specificity": "others", "ppv": "positive", "npv": "negative"}
_BENEFITS = ("net_benefit", "treat_all")


@dataclass(frozen=True, eq=False)
class Risk:
    """Each row's risk of one class, or of the event by one horizon, and whether it came true."""

    name: str
    predicted: Floats
    cases: Bools
    # Turns weightings of the rows into those of the rows whose outcome is known.
    known: Callable[[Floats], Floats] = np.asarray


def _figures(risk: Risk, thresholds: Floats, weights: Floats) -> Floats:
    """Return (n_weightings, figure, threshold), for `SHARES` and then `_BENEFITS`."""
    order = np.argsort(risk.predicted, kind="stable")
    n_negative = np.searchsorted(risk.predicted[order], thresholds)
    known = risk.known(weights)[:, order]

    def below_and_above(members: Bools) -> tuple[Floats, Floats]:
        sums = np.pad(np.cumsum(known * members[order], axis=1), ((0, 0), (1, 0)))
        return sums[:, n_negative], sums[:, -1:] - sums[:, n_negative]

    (missed, found), (cleared, mistaken) = map(below_and_above, (risk.cases, ~risk.cases))
    cases, others, odds = missed + found, cleared + mistaken, thresholds / (1 - thresholds)
    benefit = ratio(found - odds * mistaken, cases + others)
    treat_all = ratio(cases - odds * others, cases + others)
    shares = (
        ratio(found, cases),
        ratio(cleared, others),
        ratio(found, found + mistaken),
        ratio(cleared, cleared + missed),
    )
    return np.stack([*shares, benefit, treat_all], axis=1)


def threshold_table(risk: Risk, rows: ScoredRows, chosen: float | None, seed: Seed) -> pd.DataFrame:
    """Return a row for each whole percent and the `chosen` threshold. A risk at it is positive.

    Net benefit follows Vickers and Elkin (2006). Counts are of people whose outcome is known.
    """
    thresholds = np.union1d(THRESHOLDS, [chosen] if chosen else [])
    draws = resample_subjects(
        lambda weights: _figures(risk, thresholds, weights), rows.clusters, rows.weights, seed
    )
    known = risk.known(rows.weights[None])[0] > 0

    def people(members: Bools) -> int:
        return int(np.count_nonzero(np.bincount(rows.subjects[members & known])))

    table = []
    for place, threshold in enumerate(thresholds):
        positive = risk.predicted >= threshold
        groups = (risk.cases, ~risk.cases, positive, ~positive)
        counts = dict(zip(SHARES.values(), map(people, groups), strict=True))
        row = {"class": risk.name, "threshold": threshold, **counts}
        for name, own in zip((*SHARES, *_BENEFITS), draws[..., place].T, strict=True):
            is_share = name in SHARES
            interval = (
                share_interval(own, counts[SHARES[name]]) if is_share else percentile_interval(own)
            )
            row |= zip(interval_columns(name), interval, strict=True)
        table.append(row)
    return pd.DataFrame(table)
