"""REDCap exports, which have a row per event and repeating form."""

import re

import pandas as pd

from cohortlens.cohort.model import Flow
from cohortlens.cohort.readings import Readings
from cohortlens.tables.table import Table, fold

SOURCE = "REDCap"
_EVENT = ("redcap_event_name", "event_name")
_INSTRUMENT = ("redcap_repeat_instrument", "repeat_instrument")
_INSTANCE = ("redcap_repeat_instance", "repeat_instance")
_STATUSES = {"0", "1", "2", "incomplete", "unverified", "complete"}
STRUCTURE = (*_EVENT, *_INSTRUMENT, *_INSTANCE, "redcap_survey_identifier", "survey_identifier")


def is_export(names: list[str]) -> bool:
    folded = set(map(fold, names))
    return any(name.startswith("redcap_") for name in folded) or (
        "record_id" in folded
        and any(name in STRUCTURE or name.endswith("_complete") for name in folded)
    )


def bookkeeping(table: Table) -> list[str]:
    """Return the columns that describe the export and not the subject."""
    return [
        name
        for name in table.names
        if fold(name) in STRUCTURE
        or (
            re.search(r"(_complete|^complete\?(_\d+)?)$", fold(name))
            and set(table.words(name).dropna().str.lower()) <= _STATUSES
        )
    ]


def _part(table: Table, names: tuple[str, ...]) -> pd.Series:
    name = next((name for name in names if name in table), None)
    return table.text(name).fillna("") if name else pd.Series("", table.lines, "str")


def as_visits(
    table: Table,
    visits: pd.DataFrame,
    columns: pd.DataFrame,
    candidates: list[str],
    label: str | None,
    flow: Flow,
    readings: Readings,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Turn a row per event and form into a row per visit. `candidates` include the label."""
    subjects, instrument = visits["subject"], _part(table, _INSTRUMENT)
    event = _part(table, _EVENT).str.replace(r"_arm_\w+$| \(Arm .*", "", regex=True)
    # REDCap lists a record's events in their order. Enrolment may have no time of its own.
    at_outset = ~subjects.duplicated()
    if "months" in visits:
        at_outset = (at_outset & visits["months"].isna()) | visits["months"].eq(0)
    forms, columns, once = event + "/" + instrument, columns.copy(), []
    for name in (name for name in candidates if name != label):
        filled = columns[name].notna()
        if forms[filled].nunique() == 1 and at_outset[filled].all() and subjects[filled].is_unique:
            once.append(name)
            columns[name] = columns[name].groupby(subjects).transform("first")
            if count := columns[name].count() - filled.sum():
                readings.record(name, "filled: from the record's first event", count, SOURCE)

    measures = columns[[name for name in candidates if name not in once]]
    # What stands unchanged in every row, as the site does, shows no visit.
    is_fixed = measures.notna().all() & measures.groupby(subjects).nunique().le(1).all()
    measured = measures.loc[:, ~is_fixed].notna().any(axis=1)
    is_visit = measured | ~measured.groupby(subjects).transform("any")
    visits = flow.keep(visits, is_visit, "REDCap row that holds no visit")
    if "months" in visits:
        # An event's other forms have rows of their own. Those that repeat cannot join the visit.
        keys = visits[["subject", "months"]].assign(form=instrument)
        repeats = keys.duplicated(keep=False) & keys["form"].ne("")
        has_others = (~repeats).groupby([keys["subject"], keys["months"]]).transform("any")
        visits = flow.keep(visits, ~(repeats & has_others.eq(True)), "REDCap form that repeats")
        keys = pd.concat([visits[["subject", "months"]], forms], axis=1, join="inner")
        if not keys.duplicated().any():
            timed = visits.dropna(subset="months")
            same_time = columns.loc[timed.index].groupby([timed["subject"], timed["months"]])
            columns.loc[timed.index] = same_time.transform("last")
            later = visits.duplicated(["subject", "months"])
            reason = "REDCap row merged with another of the same time"
            visits = flow.keep(visits, ~(later & visits["months"].notna()), reason)
    return visits, columns.loc[visits.index]
