"""Reasons, in plain words, to look again at a subject."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.cohort.model import FOLLOW_UP
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.encoding import Encoder
from cohortlens.vocabulary import title

N_LOWEST = 25
N_SIMILAR = 10
_IMPLAUSIBLE = 4.0  # standard deviations
_NEAR_THE_BOUNDARY = 0.15  # from an even chance of the subject's own label
_MOST_COMPARED = 2000
_NO_CAUSE = "No single cause stands out."
_ON_THE_BOUNDARY = "No single cause stands out; the case lies near the boundary between classes."
REASONS = ("label_disagrees", "implausible_measurement", "short_follow_up")


def _most_similar(data: Dataset, rows: Ints) -> Ints:
    """Return, for each row, the most similar rows of other subjects."""
    points = Encoder.fit(data.features, scale=True)(data.features)
    # Similar means similar in what tells the strata apart.
    means = np.stack(
        [points[data.row_strata == stratum].mean(axis=0) for stratum in np.unique(data.row_strata)]
    )
    points = points * means.std(axis=0)
    pool = np.arange(len(points))[:: -(-len(points) // _MOST_COMPARED)]
    distances = cdist(points[rows], points[pool])
    distances[data.subjects[rows, None] == data.subjects[pool]] = np.inf
    return pool[np.argsort(distances, axis=1, kind="stable")[:, :N_SIMILAR]]


def _departures(features: pd.DataFrame) -> pd.DataFrame:
    """Return each measurement's distance from the median, in outlier-proof standard deviations."""
    numbers = features.select_dtypes("number")
    numbers = numbers.loc[:, numbers.nunique() > 5]
    low, middle, high = (numbers.quantile(level) for level in (0.05, 0.5, 0.95))
    offset = numbers - middle
    # Each side has its own spread, since scores and ventricles are skewed.
    above = offset / (high - middle).where(high > middle)
    below = offset / (middle - low).where(middle > low)
    return 1.645 * above.where(offset > 0, below).fillna(0)


def review(
    data: Dataset,
    all_features: pd.DataFrame,
    context: pd.DataFrame,
    values: Floats,
    kept: Bools,
    agreement: Floats,
) -> pd.DataFrame:
    """Return the removed and the lowest-valued subjects, lowest first, indexed by their number."""
    order = np.argsort(values, kind="stable")
    listed = order[(np.arange(order.size) < N_LOWEST) | ~kept[order]]
    rows = data.first_rows[listed]
    similar = data.labels[_most_similar(data, rows)]
    departures = _departures(all_features)
    follow_up = (
        context[FOLLOW_UP].to_numpy() if FOLLOW_UP in context else np.full(len(data.labels), np.nan)
    )
    # A label at a horizon is known only for those who were followed that far, or died.
    unsettled = data.outcome.may_change_later(data.labels) & (data.weighting is None)
    short = pd.Series(follow_up[unsettled]).quantile(0.25)

    entries = []
    for subject, row, others, sizes in zip(
        listed, rows, similar, departures.to_numpy()[rows], strict=True
    ):
        words = dict.fromkeys(REASONS, "")
        words["label_disagrees"] = (
            data.outcome.doubt(data.labels[row], others, agreement[subject]) or ""
        )
        if sizes.size and abs(sizes[worst := np.abs(sizes).argmax()]) > _IMPLAUSIBLE:
            words["implausible_measurement"] = (
                f"{title(departures.columns[worst])} is implausibly "
                f"{'high' if sizes[worst] > 0 else 'low'}, "
                f"{abs(sizes[worst]):.0f} standard deviations from the median."
            )
        if unsettled[row] and follow_up[row] < short:
            words["short_follow_up"] = (
                f"Follow-up was short ({follow_up[row]:.3g}, in the shortest quarter), so a later "
                "change may have been missed."
            )
        undecided = data.classes and abs(agreement[subject] - 0.5) <= _NEAR_THE_BOUNDARY
        reason = " ".join(filter(None, words.values())) or (
            _ON_THE_BOUNDARY if undecided else _NO_CAUSE
        )
        entries.append((*map(bool, words.values()), reason))
    return pd.DataFrame(entries, listed, [*REASONS, "reason"])
