"""Stand-ins for the background rows: the means of groups of similar people."""

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.stats.privacy import LEAST_PEOPLE

_MOST_POINTS = 200


def similar_groups(rows: Floats) -> list[Ints]:
    """Part the rows into groups of five or more. Their sizes are alike, so they need no weights."""
    spread = rows.std(axis=0)
    scaled = rows / np.where(spread > 0, spread, 1)

    def split(members: Ints, n_groups: int) -> list[Ints]:
        if n_groups == 1:
            return [members]
        centred = scaled[members] - scaled[members].mean(axis=0)
        widest = np.linalg.svd(centred, full_matrices=False)[2][0]
        ordered, half = members[np.argsort(centred @ widest, kind="stable")], n_groups // 2
        lower, upper = np.split(ordered, [len(members) * half // n_groups])
        return split(lower, half) + split(upper, n_groups - half)

    return split(np.arange(len(rows)), min(len(rows) // LEAST_PEOPLE, _MOST_POINTS))


def summarised(rows: Floats) -> Floats:
    """Each of `rows` must come from another person."""
    return np.array([rows[group].mean(axis=0) for group in similar_groups(rows)])
