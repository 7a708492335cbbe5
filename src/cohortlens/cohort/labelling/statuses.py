"""Read a column that says how follow-up ended: in the event, in a competing one, or in neither."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from cohortlens.cohort.labels import (
    Labels,
    class_named,
    find_class,
    has_left,
    is_death,
    is_no_label,
    read_labels,
)
from cohortlens.cohort.source import Source
from cohortlens.errors import CohortError, listing
from cohortlens.settings import Definition
from cohortlens.stats.events import CENSORED, COMPETING, EVENT
from cohortlens.tables.numbers import number_of
from cohortlens.tables.reading import OPTION
from cohortlens.tables.spelling import spelling_key
from cohortlens.tables.table import fold

_YES = {*map(spelling_key, ("1", "yes", "y", "true", "event"))}
_NO = {*map(spelling_key, ("0", "no", "n", "false", "censored", "no event"))}
# In a column of such a name, "yes" may well mean that nothing happened.
_NAMES_NO_EVENT = re.compile(r"cens|cnsr|alive|living|surviv|free|stable")


class Statuses(NamedTuple):
    """Each row's status, missing if it is unknown, and the names of the two causes."""

    values: pd.Series
    event: str
    competing: str | None


def read_statuses(source: Source, settings: Definition) -> Statuses:
    is_training = not source.readings.trained
    labels = read_labels(source, settings, all_occur=is_training)
    column = str(labels.values.name)
    competing = _named(settings.competing, labels, all_occur=is_training)
    events = _named(settings.event, labels, all_occur=True)
    if both := [name for name in events if name in competing]:
        raise CohortError(f"--event and --competing both name {listing(both)}.")
    rest = [
        name for name in labels.found if not (name in (*events, *competing) or is_no_label(name))
    ]
    events = events or _evident_event(rest, column)
    censored = [name for name in rest if name not in events]
    if dead := [name for name in censored if is_death(name)]:
        raise CohortError(
            f"Column {column!r} holds {listing(dead)}. Counting the dead as censored would "
            f"overstate every risk. Pass --competing {','.join(dead)!r}, or add it to --event. To "
            "censor them all the same, give them another name with --merge."
        )
    if sum(not has_left(name) for name in censored) > 1:
        source.flow.note(
            f"Several values of {column!r} count as censored. If one of them rules the event out, "
            "as death does, name it in --competing.",
            grave=True,
        )
    for name in censored:
        count = labels.values.eq(name).sum()
        source.readings.record(column, f"recoded: {name!r} as censored", count, OPTION)
    codes = (
        dict.fromkeys(censored, CENSORED)
        | dict.fromkeys(events, EVENT)
        | dict.fromkeys(competing, COMPETING)
    )
    return Statuses(
        labels.values.map(codes).astype(float),
        _readable(events, column),
        _readable(competing, column) if competing else None,
    )


def _named(names: tuple[str, ...], labels: Labels, all_occur: bool) -> list[str]:
    found, reading, where = labels.found, labels.reading, f"column {labels.values.name!r}"
    present = (name for name in names if all_occur or class_named(name, found, reading))
    return list(dict.fromkeys(find_class(name, found, where, reading) for name in present))


def _evident_event(found: list[str], column: str) -> list[str]:
    events = [name for name in found if spelling_key(name) in _YES]
    is_binary = {*map(spelling_key, found)} <= _YES | _NO
    if not (events and is_binary) or _NAMES_NO_EVENT.search(fold(column)):
        raise CohortError(
            f"Column {column!r} holds {listing(found)}. Say which is the event with --event, and "
            "which rules it out, if any, with --competing."
        )
    return events


def _readable(names: list[str], column: str) -> str:
    """Words speak for themselves, but 1 or "yes" needs its column."""
    keys = {*map(spelling_key, names)}
    if keys <= _YES and not _NAMES_NO_EVENT.search(fold(column)):
        return (
            "event" if fold(column) in ("status", "label", "outcome") or "event" in keys else column
        )
    is_code = keys & (_YES | _NO) or not np.isnan([number_of(name) for name in names]).all()
    return (f"{column} " if is_code else "") + " or ".join(names)
