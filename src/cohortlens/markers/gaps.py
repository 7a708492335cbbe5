"""Compare visits only on equal terms, since a gap moves every value of a visit's vector.

Two visits of one subject are explained anew, on the features that both have. Groups are compared
among visits that have the same gaps.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.cohort.incomplete import has_half

LEAST_SUBJECTS = 15
LEAST_ALIKE = 3  # subjects with the same gaps, so that a spread is left without any one of them


def enough(has_families: bool, has_gaps: bool) -> str:
    """Say what a group needs to be tested."""
    alike = " with matching gaps" if has_gaps else ""
    return f"{LEAST_SUBJECTS} {'families' if has_families else 'subjects'}{alike}"


def pattern_numbers(gaps: Bools) -> Ints:
    """Number the rows so that those with the same gaps share a number."""
    return np.asarray(np.unique(np.packbits(gaps, axis=1), axis=0, return_inverse=True)[1])


class Views(NamedTuple):
    """Visits as they are, followed by those that had to be given more gaps to match another."""

    visits: Ints  # this and the next: per view
    gaps: Bools
    earlier: Ints  # this and the next two: per pair, its two views
    later: Ints
    usable: Bools  # whether the two share half of the features

    @classmethod
    def of_pairs(cls, gaps: Bools, earlier: Ints, later: Ints) -> "Views":
        either = gaps[earlier] | gaps[later]
        usable = has_half(either)
        visits = np.concatenate([np.arange(len(gaps)), earlier, later])
        masks = gaps[visits]
        masks[len(gaps) :] |= np.tile(either & usable[:, None], (2, 1))
        views = pd.factorize(pattern_numbers(masks) * len(gaps) + visits)[0]
        distinct = np.unique(views, return_index=True)[1]
        earlier, later = views[len(gaps) :].reshape(2, -1)
        return cls(visits[distinct], masks[distinct], earlier, later, usable)

    @property
    def cost(self) -> float:
        """The number of complete rows that would take as long to explain."""
        return float(len(self.visits) + 2 * self.gaps.any(axis=1).sum())

    def table(self, encoded: Floats, player_of: Ints) -> Floats:
        return np.where(self.gaps[:, player_of], np.nan, encoded[self.visits])


def comparable(
    groups: Ints, patterns: Ints, families: Ints, least_each: int
) -> tuple[Bools, dict[int, int]]:
    """Return the rows whose gaps another group shares, and each testable group's size.

    A pattern counts in a group if `least_each` of its families have it. A size counts families,
    but with each pattern no more than the other groups have to set against them.
    """
    rows = pd.DataFrame({"group": groups, "pattern": patterns, "family": families})
    counts = np.zeros((groups.max(initial=0) + 1, patterns.max(initial=0) + 1), np.int64)
    np.add.at(counts, tuple(rows.drop_duplicates().to_numpy().T[:2]), 1)
    counts[counts < least_each] = 0
    while True:
        counts *= (np.count_nonzero(counts, axis=0) > 1) & (counts.sum(axis=0) >= LEAST_ALIKE)
        kept = counts[groups, patterns] > 0
        distinct = rows[kept].drop_duplicates(["group", "family"])["group"].to_numpy()
        sizes = np.minimum(
            np.bincount(distinct, minlength=len(counts)),
            np.minimum(counts, counts.sum(axis=0) - counts).sum(axis=1),
        )
        linked = connected_components(counts @ counts.T)[1]
        unfit = sizes < LEAST_SUBJECTS
        if not counts[unfit].any():
            unfit = linked != linked[sizes.argmax()]
        if not counts[unfit].any():
            return kept, {int(group): int(sizes[group]) for group in np.flatnonzero(sizes)}
        counts[unfit] = 0


def pattern_columns(patterns: Ints, weights: Floats) -> Floats:
    """Return centred indicators, beside which a group's coefficient is its mean at equal gaps."""
    indicators = patterns[:, None] == np.unique(patterns)[1:]
    return np.asarray(indicators - weights @ indicators / weights.sum())
