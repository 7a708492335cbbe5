"""Spot columns that name the subject or give the label away."""

import re

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from cohortlens.arrays import Ints
from cohortlens.tables.table import fold

_SUBJECT_NAME = re.compile(
    r"(r|pt|p|s|nacc|oasis|e|u?subj?|subject|patient|participant|person|record)?_?id|subj|subject|"
    r"patient|participant|mrn|(subject|patient|participant)_?(no|nr|number|code|name)"
)
_COUNTER_NAME = re.compile(r"unnamed:?_?\d+|index|row|.*_id|.*uid")
_NUMBERED_NAME = re.compile(r"(_id|no|nr|number|code)$")
NO_VALUES = "has no value in the analysed rows (joined rows count only up to the day of the visit)"
_LEAST_ROWS = 20  # below this, a perfect split may be luck
_GIVES_AWAY = 0.98
_CODE_GIVES_AWAY = 0.93  # a handful of codes that agree this well are another diagnosis
_SUSPICIOUS = 0.95


def names_a_subject(name: str) -> bool:
    return _SUBJECT_NAME.fullmatch(fold(name)) is not None


def repeats_subjects(column: pd.Series) -> bool:
    """Return whether a column of text seems to name people, many of whom have several rows."""
    counts, name = column.value_counts(), fold(str(column.name))
    if names_a_subject(name):
        return bool(counts.gt(1).any())
    is_numbers = pd.to_numeric(counts.index[:50], errors="coerce").notna().all()
    many = len(counts) >= max(_LEAST_ROWS, 0.05 * len(column)) and counts.sum() > 0.9 * len(column)
    return bool(
        many
        and (not is_numbers or _NUMBERED_NAME.search(name))
        and counts[counts > 1].sum() > 0.3 * len(column)
        and "site" not in name
    )


def reason_to_omit(column: pd.Series, subjects: Ints, labels: Ints) -> str | None:
    """Return why a column must not be a feature unless asked for, or None."""
    name, present = str(column.name), column.notna().to_numpy()
    if is_datetime64_any_dtype(column):
        return "holds dates"
    levels, distinct = pd.factorize(column, sort=True)
    if not present.any():
        return NO_VALUES
    if len(distinct) < 2:
        return "does not vary"
    if (
        names_a_subject(name)
        or _COUNTER_NAME.fullmatch(fold(name))
        or _looks_like_identifier(column, len(distinct), subjects)
    ):
        return "looks like an identifier"
    if present.sum() >= _LEAST_ROWS and _separation(
        levels[present], labels[present], is_numeric_dtype(column)
    ) >= (_CODE_GIVES_AWAY if len(distinct) <= 8 else _GIVES_AWAY):
        return "gives the label away"
    if _gaps_follow_label(present, labels):
        return "is recorded or missing mainly for one class, which gives the label away"
    if present.mean() < 0.5:
        return "is missing for most rows"
    return None


def reason_to_doubt(column: pd.Series, labels: Ints, label_name: str) -> str | None:
    """Return why the user should check a feature that is kept, or None."""
    levels = pd.factorize(column, sort=True)[0]
    present = column.notna().to_numpy()
    if (
        present.sum() >= _LEAST_ROWS
        and _separation(levels[present], labels[present], is_numeric_dtype(column)) >= _SUSPICIOUS
    ):
        return "predicts the label almost by itself"
    if len(label_name) > 1 and re.search(
        f"^{re.escape(fold(label_name))}|{re.escape(fold(label_name))}$", fold(str(column.name))
    ):
        return "is named after the label"
    return None


def _looks_like_identifier(column: pd.Series, n_distinct: int, subjects: Ints) -> bool:
    values = column.dropna()
    n_subjects = np.unique(subjects[column.notna().to_numpy()]).size
    if not is_numeric_dtype(column):
        return n_distinct > 10 and n_distinct > 0.5 * n_subjects
    if (
        n_subjects < _LEAST_ROWS
        or n_distinct not in (n_subjects, len(values))
        or np.any(values.to_numpy() % 1)
    ):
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
    table = np.zeros((levels.max() + 1, labels.max() + 1))
    np.add.at(table, (levels, labels), 1)
    table = table[:, table.sum(axis=0) >= 5]
    if table.shape[1] < 2:
        return 0.0
    rest = table.sum(axis=1, keepdims=True) - table
    excess = table / table.sum(axis=0) - rest / rest.sum(axis=0)
    if len(table) <= max(2, min(32, levels.size // 8)):
        return float(0.5 + np.abs(excess).sum(axis=0).max() / 4)
    running = np.vstack([np.zeros(table.shape[1]), excess.cumsum(axis=0)])
    reach = np.abs(running).max(axis=0) if table.shape[1] == 2 else np.ptp(running, axis=0)
    return float(0.5 + reach.min() / 2) if ordered else 0.0


def _gaps_follow_label(present: np.ndarray, labels: Ints) -> bool:
    sizes = np.bincount(labels)
    shares = (np.bincount(labels, present) / np.maximum(sizes, 1))[sizes >= _LEAST_ROWS // 2]
    if shares.size < 2:
        return False
    recorded, missing = shares, 1 - shares
    return any(side.max() >= 0.5 and side.max() > 5 * side.min() for side in (recorded, missing))
