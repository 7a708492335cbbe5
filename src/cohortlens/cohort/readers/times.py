"""The column that orders the visits in a user's own table."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from cohortlens.cohort.readings import Readings
from cohortlens.cohort.source import MONTHS_PER, months_between
from cohortlens.cohort.visit_codes import visit_times
from cohortlens.errors import CohortError
from cohortlens.settings import Definition
from cohortlens.tables.dates import COMPACT_DATES, are_numbered_dates
from cohortlens.tables.reading import CODEBOOK, Reading
from cohortlens.tables.table import Table, fold

_UNIT_IN_NAME = {
    "days": "day",
    "weeks": "week",
    "months": "month|^m$",
    "years": "year|yrs?$|(^|_)age",
}


class TimeColumn(NamedTuple):
    """Dates or numbers, and the unit of the numbers if the cells or the file give it."""

    values: pd.Series
    unit: str | None


def read_times(table: Table, name: str, readings: Readings) -> TimeColumn:
    """Return dates, numbers, or the times of visit names such as `bl`, `m12` and `visit 2`."""
    name = table.find(name)
    known = [each for each in (readings.described(name), table.declared.get(name)) if each]
    missing = tuple(code for each in known for code in each.missing)
    unit = next((each.unit for each in known if each.unit), None)
    kind = table.kind(name)
    if kind == "date" or any(each.type == "date" for each in known):
        return TimeColumn(table.dates(name, missing=missing), None)
    if kind == "number":
        numbers = table.numbers(name, missing)
        is_compact = numbers.dropna().between(*COMPACT_DATES).all()
        if (is_compact or are_numbered_dates(numbers.to_numpy(), name)) and not unit:
            return TimeColumn(table.dates(name, missing=missing), None)
        if np.isinf(numbers).any():
            raise CohortError(f"Column {name!r} holds an infinite time.")
        return TimeColumn(numbers, unit)
    text = table.read(name, Reading(CODEBOOK, "text", missing))
    times, in_months = visit_times(text)
    if (unknown := times.isna() & text.notna()).any():
        raise CohortError(
            f"Column {name!r} must hold dates, numbers or visit names of one kind, such as bl and "
            f"m12, but line {unknown.idxmax()} has {text[unknown].iloc[0]!r}."
        )
    return TimeColumn(times, "months" if in_months else "order")


def unit_of(name: str, declared: str | None, settings: Definition) -> str | None:
    """Return a numeric time's unit: the file's or codebook's, the option's, or else its name's."""
    if declared and settings.time_unit not in (None, declared):
        raise CohortError(
            f"Column {name!r} is a length of time that was read in {declared}, not "
            f"{settings.time_unit}. Leave out --time-unit."
        )
    named = (unit for unit, pattern in _UNIT_IN_NAME.items() if re.search(pattern, fold(name)))
    return declared or settings.time_unit or next(named, None)


def add_time(
    visits: pd.DataFrame, table: Table, settings: Definition, readings: Readings
) -> str | None:
    """Add `time`, `months` and any `date`. Return the unit of time, if it is known."""
    name = table.find(str(settings.time))
    times, unit = read_times(table, name, readings)
    first = times.groupby(visits["subject"]).transform("min")
    if times.dtype.kind == "M":
        visits["time"], visits["date"] = times.dt.strftime("%Y-%m-%d"), times
        visits["months"] = months_between(first, times)
        return "months"
    if table.kind(name) == "number":
        unit = unit_of(name, unit, settings)
    visits["time"], visits["months"] = times, (times - first) * MONTHS_PER.get(unit or "", 1.0)
    return unit if unit in MONTHS_PER else None
