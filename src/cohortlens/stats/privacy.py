"""The rule for what may be passed on: nothing rests on fewer than five people."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cohortlens.arrays import Bools, Ints

LEAST_PEOPLE = 5


def people_by(rows: pd.DataFrame, column: str, groups: Sequence[str]) -> Ints:
    """Count the subjects among each group's rows."""
    return rows.groupby(column)["subject"].nunique().reindex(groups, fill_value=0).to_numpy()


def too_few(people: ArrayLike) -> Bools:
    """Mark counts of one to four. A count of none describes nobody."""
    counts = np.asarray(people)
    return np.asarray((counts > 0) & (counts < LEAST_PEOPLE))


def withheld(people: ArrayLike) -> Bools:
    """Mark the parts of a known whole to withhold, given the people in each (or each by column).

    Subtraction gives back the sum of what is withheld, so the smallest other parts go too, until
    that sum holds one large part. Small parts are not added up: they may be the same people.
    """
    counts = np.asarray(people)
    counts = counts[:, None] if counts.ndim == 1 else counts
    hidden = np.asarray(too_few(counts).any(axis=1))
    for column in counts.T:
        if too_few(column[hidden].max(initial=0)):
            large = np.flatnonzero(column >= LEAST_PEOPLE)
            hidden[large[np.argsort(column[large], kind="stable")[:1]]] = True
    return hidden


def shared_range(values: ArrayLike, subjects: ArrayLike) -> tuple[float, float] | None:
    """Return the widest limits that five people reach at each end, if there are enough people."""
    ends = pd.Series(np.asarray(values)).groupby(np.asarray(subjects)).agg(["min", "max"]).dropna()
    if len(ends) < 2 * LEAST_PEOPLE - 1:
        return None
    low, high = np.sort(ends["min"])[LEAST_PEOPLE - 1], np.sort(ends["max"])[-LEAST_PEOPLE]
    return float(low), float(high)


def fewest_people(n_rows: float, visits: ArrayLike) -> int:
    """Return how few people can hold `n_rows` rows, given the number of visits of each."""
    held = np.cumsum([0, *np.sort(np.asarray(visits))[::-1]])
    return int(np.searchsorted(held, n_rows))
