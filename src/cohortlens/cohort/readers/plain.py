"""The user's own table."""

import re

import numpy as np
import pandas as pd

from cohortlens.cohort.codes import without_codes
from cohortlens.cohort.model import Flow
from cohortlens.cohort.readers.mapping import SIMULATED
from cohortlens.cohort.screening import repeats_subjects
from cohortlens.cohort.source import DAYS_PER_MONTH, Source, identity, months_between
from cohortlens.cohort.visit_codes import nominal_month, visit_code
from cohortlens.errors import CohortError, listing
from cohortlens.settings import Settings
from cohortlens.tables.cells import each_distinct
from cohortlens.tables.table import Table, fold

_MONTHS_PER = {
    "days": 1 / DAYS_PER_MONTH,
    "weeks": 7 / DAYS_PER_MONTH,
    "months": 1.0,
    "years": 12.0,
}
_UNIT_IN_NAME = {
    "days": "day",
    "weeks": "week",
    "months": "month|^m$",
    "years": "year|yrs?$|(^|_)age",
}


def read_plain(table: Table, settings: Settings, asked: list[str]) -> Source:
    flow = Flow()
    visits = pd.DataFrame({"subject": _subjects(table, settings)})
    keys = [table.find(name) for name in (settings.id, settings.time) if name]
    flow.start(visits["subject"])
    time_in_months = _add_time(visits, table, settings) if settings.time else True

    dropped = {table.find(name) for name in settings.drop if name in table}
    named = {table.find(name) for name in asked if name in table}
    # With --features, other columns may hold anything; they serve only to match scans or to audit.
    optional = [
        name for name in table.names if name not in named and (settings.features or name in dropped)
    ]
    label = table.find(settings.label) if settings.label and settings.label in table else None
    columns = {}
    for name in table.names:
        try:
            columns[name] = table.words(name) if name == label else table.column(name)
        except CohortError:
            if name in optional or name in keys or table.kind(name) == "dates":
                columns[name] = table.text(name)
            else:
                raise
    subject_by_identity = {identity(name): name for name in visits["subject"].unique()}
    return Source(
        None,
        visits,
        without_codes(
            pd.DataFrame(columns),
            [name for name in columns if name not in (*keys, *optional)],
            flow,
        ),
        flow,
        candidates=[
            name for name in table.names if name not in keys and fold(name) != fold(SIMULATED)
        ],
        key_names=tuple(keys[:1]) if settings.id else (),
        subject_of=lambda name: subject_by_identity.get(identity(name)) if settings.id else None,
        time_in_months=time_in_months,
        simulated=SIMULATED in table,
    )


def _subjects(table: Table, settings: Settings) -> pd.Series:
    if settings.id is None:
        dropped = set(map(fold, settings.drop))
        if settings.time:
            raise CohortError("--time orders each subject's visits, so it needs --id too.")
        spoken_for = dropped | set(
            map(fold, filter(None, (settings.label, settings.site, *settings.features)))
        )
        for name in (name for name in table.names if fold(name) not in spoken_for):
            if table.kind(name) != "dates" and repeats_subjects(table.text(name)):
                raise CohortError(
                    f"Column {name!r} seems to name subjects, and some have several rows. Pass "
                    f"--id {name}, so that no one is both trained on and tested, or --drop {name} "
                    "if it is something else."
                )
        return pd.Series(np.arange(1, len(table) + 1), table.lines).astype("str")
    subjects = table.text(settings.id).str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    if subjects.isna().any():
        raise CohortError(
            f"Column {table.find(settings.id)!r} names no subject in {subjects.isna().sum()} rows "
            f"(first: line {subjects.isna().idxmax()}). Fill it in or delete those rows."
        )
    spellings = pd.Series(subjects.unique())
    same = spellings.map(identity)
    if (clash := same.duplicated(keep=False)).any():
        raise CohortError(
            f"Column {table.find(settings.id)!r} holds "
            f"{listing(spellings[same == same[clash].iloc[0]])}, which may or may not be one "
            "subject. Spell each subject in one way, and different subjects differently."
        )
    return subjects


def read_times(table: Table, name: str) -> pd.Series:
    """Return dates, numbers, or the months of visit codes such as `bl` and `m12`."""
    kind = table.kind(name)
    if kind == "dates":
        return table.dates(name)
    if kind == "numbers":
        numbers = table.numbers(name)
        is_compact = numbers.dropna().between(19000101, 21001231).all()
        is_serial = "date" in fold(name) and numbers.dropna().between(10_000, 70_000).all()
        return table.dates(name) if is_compact or is_serial else numbers
    text = table.text(name)
    months = each_distinct(text, lambda code: nominal_month(visit_code(code))).astype(float)
    if (unknown := months.isna() & text.notna()).any():
        raise CohortError(
            f"Column {table.find(name)!r} must hold dates, numbers or visit codes such as bl and "
            f"m12, but line {unknown.idxmax()} has {text[unknown].iloc[0]!r}."
        )
    return months


def _add_time(visits: pd.DataFrame, table: Table, settings: Settings) -> bool:
    """Add `time`, `months` and any `date`. Return whether the unit of time is known."""
    name = table.find(str(settings.time))
    times = read_times(table, name)
    if times.dtype.kind == "f" and np.isinf(times).any():
        raise CohortError(f"Column {name!r} holds an infinite time.")
    first = times.groupby(visits["subject"]).transform("min")
    if times.dtype.kind == "M":
        visits["time"], visits["date"] = times.dt.strftime("%Y-%m-%d"), times
        visits["months"] = months_between(first, times)
        return True
    guess = next(
        (unit for unit, pattern in _UNIT_IN_NAME.items() if re.search(pattern, fold(name))), None
    )
    unit = "months" if table.kind(name) == "text" else settings.time_unit or guess
    visits["time"], visits["months"] = times, (times - first) * _MONTHS_PER[unit or "months"]
    return unit is not None
