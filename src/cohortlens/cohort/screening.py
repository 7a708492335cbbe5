"""Spot columns that name the subject or give the label away."""

import re
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from scipy.stats import rankdata

from cohortlens.arrays import Array, Floats, Ints
from cohortlens.cohort.codes import has_fractions
from cohortlens.cohort.kinship import LEAST_NAMES, is_named_as_number, names_a_subject
from cohortlens.stats.events import CAUSES
from cohortlens.tables.table import fold

_COUNTER_NAME = re.compile(r"unnamed:?_?\d+|index|row|.*_id|(.*_|g|u|image|series|study)?uid")
NO_VALUES = "has no value in the analysed rows"
CONSTANT = "does not vary"
IDENTIFIER = "looks like an identifier"
_GIVES_LABEL = "gives the label away"
_GAPS = "is recorded or missing mainly for one class, which gives the label away"
_PREDICTS = "predicts the label almost by itself"
_GIVES_TIME = "gives the time to the event away"
ABOUT_THE_LABEL = (_GIVES_LABEL, _GAPS, _PREDICTS, _GIVES_TIME)
_LEAST_ROWS = 20  # below this, a perfect split may be luck
_GIVES_AWAY = 0.98
_CODE_GIVES_AWAY = 0.93  # a handful of codes that agree this well are another diagnosis
_SUSPICIOUS = 0.95


class Candidate:
    """A column that may become a feature. Its checks share what is slow to work out."""

    def __init__(self, column: pd.Series, labels: Ints) -> None:
        self.column, self.name, self._labels = column, str(column.name), labels
        self._levels, self._distinct = _levels(column)
        self._present = self._levels >= 0
        self.n_values = np.count_nonzero(self._present)

    @cached_property
    def _separates(self) -> float:
        if self.n_values < _LEAST_ROWS:
            return 0
        levels, labels = self._levels[self._present], self._labels[self._present]
        return _separation(levels, labels, is_numeric_dtype(self.column.dtype))

    def reason_to_omit(self, subjects: Ints) -> str | None:
        """Return why it must not be a feature unless asked for, or None."""
        name, distinct, n_rows = self.name, self._distinct, len(self._levels)
        if len(distinct) < 2:
            return CONSTANT
        if (
            names_a_subject(name)
            or _COUNTER_NAME.fullmatch(fold(name))
            or (is_named_as_number(name) and _is_roster(distinct))
            or _looks_like_identifier(self.column, distinct, subjects)
        ):
            return IDENTIFIER
        if self._separates >= (_CODE_GIVES_AWAY if len(distinct) <= 8 else _GIVES_AWAY):
            return _GIVES_LABEL
        if self.n_values < n_rows and _gaps_follow_label(self._present, self._labels):
            return _GAPS
        return "is missing for most rows" if 2 * self.n_values < n_rows else None

    def reason_to_doubt(self, label_name: str) -> str | None:
        """Return why the user should check it if it is kept, or None."""
        if self._separates >= _SUSPICIOUS:
            return _PREDICTS
        name, label = fold(self.name), fold(label_name)
        if len(label_name) > 1 and (name.startswith(label) or name.endswith(label)):
            return "is named after the label"
        return None


def reason_about_time(
    column: pd.Series, times: Floats, status: Ints, starts: Floats | None
) -> str | None:
    """Return a reason if a column tells when follow-up ended, for everyone or for one cause.

    The censored alone do not count, since the year of entry may well tell when they were.
    """
    levels, distinct = _levels(column)
    readings = [column.to_numpy()] if column.dtype.kind == "f" else []
    if readings and starts is not None:  # it may be an age at the end
        readings.append(readings[0] - starts)
    for among in (levels >= 0, *((levels >= 0) & (status == cause) for cause in CAUSES)):
        if among.sum() < _LEAST_ROWS:
            continue
        if any(_agree_in_rank(values[among], times[among]) for values in readings):
            return _GIVES_TIME
        if len(distinct) <= 8 and _are_periods(levels[among], times[among]):
            return _GIVES_TIME
    return None


def _agree_in_rank(values: Floats, times: Floats) -> bool:
    known = ~np.isnan(values)
    values, times = values[known], times[known]
    if len(values) < _LEAST_ROWS or not (np.ptp(values) and np.ptp(times)):
        return False
    return bool(abs(np.corrcoef(rankdata(values), rankdata(times))[0, 1]) >= _GIVES_AWAY)


def _are_periods(levels: Ints, times: Floats) -> bool:
    """Return whether each sizeable level has a stretch of time to itself."""
    sizeable = np.bincount(levels)[levels] >= _LEAST_ROWS // 2
    if np.unique(levels[sizeable]).size < 2:
        return False
    order = np.unique(times[sizeable], return_inverse=True)[1]
    return _separation(order, levels[sizeable], ordered=True) >= _GIVES_AWAY


def _levels(column: pd.Series) -> tuple[Ints, Array]:
    """Return each row's rank among the distinct values, or -1 for a gap, and those values."""
    if column.dtype.kind != "f":
        levels, names = pd.factorize(column, sort=True)
        return levels, names.to_numpy()
    values = column.to_numpy()  # several times faster, which a wide table feels
    order = values.argsort()[: np.count_nonzero(~np.isnan(values))]  # gaps sort last
    ordered, levels = values[order], np.full(len(values), -1)
    is_new = np.ones(len(order), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    levels[order] = is_new.cumsum() - 1
    return levels, ordered[is_new]


def _is_roster(distinct: Array) -> bool:
    """Return whether these are many whole numbers, too large to be a count of anything."""
    whole = is_numeric_dtype(distinct) and not has_fractions(distinct)
    return bool(whole and len(distinct) >= LEAST_NAMES and distinct.min() >= 100)


def _looks_like_identifier(column: pd.Series, distinct: Array, subjects: Ints) -> bool:
    if distinct.dtype.kind == "f" and has_fractions(distinct):
        return False
    values, n_distinct = column.dropna(), len(distinct)
    n_subjects = np.unique(subjects[column.notna().to_numpy()]).size
    if not is_numeric_dtype(column):
        return n_distinct > 10 and n_distinct > 0.5 * n_subjects
    if n_subjects < _LEAST_ROWS or n_distinct not in (n_subjects, len(values)):
        return False
    if (
        n_distinct < len(values)
        and values.groupby(subjects[column.notna().to_numpy()]).nunique().max() > 1
    ):
        return False
    # Whole numbers that never repeat: in order, or packed more tightly than chance would allow.
    return bool(
        values.is_monotonic_increasing
        or values.is_monotonic_decreasing
        or n_distinct**2 > 20 * np.ptp(values.to_numpy())
    )


def _separation(levels: Ints, labels: Ints, ordered: bool) -> float:
    """Return the best balanced accuracy with which the column alone finds some class.

    Few levels may each vote as they like. Many ordered ones get a single cut, which must then
    part every class from the others, since a good score does part the extremes.
    """
    sizes, n_levels = np.bincount(labels), levels.max() + 1
    table = np.bincount(labels * n_levels + levels, minlength=len(sizes) * n_levels)
    table, sizes = table.reshape(-1, n_levels)[sizes >= 5], sizes[sizes >= 5, None]
    if len(table) < 2:
        return 0.0
    excess = table / sizes - (table.sum(axis=0) - table) / (sizes.sum() - sizes)
    if n_levels <= max(2, min(32, levels.size // 8)):
        return float(0.5 + np.abs(excess).sum(axis=1).max() / 4)
    running = excess.cumsum(axis=1)
    above, below = running.max(axis=1, initial=0), -running.min(axis=1, initial=0)
    reach = np.maximum(above, below) if len(table) == 2 else above + below
    return float(0.5 + reach.min() / 2) if ordered else 0.0


def _gaps_follow_label(present: np.ndarray, labels: Ints) -> bool:
    sizes = np.bincount(labels)
    shares = (np.bincount(labels, present) / np.maximum(sizes, 1))[sizes >= _LEAST_ROWS // 2]
    if shares.size < 2:
        return False
    recorded, missing = shares, 1 - shares
    return any(side.max() >= 0.5 and side.max() > 5 * side.min() for side in (recorded, missing))
