"""The user's own table."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from cohortlens.cohort import kinship
from cohortlens.cohort.model import Flow
from cohortlens.cohort.patterns import matching
from cohortlens.cohort.readers import redcap
from cohortlens.cohort.readers.mapping import SIMULATED
from cohortlens.cohort.readers.times import add_time
from cohortlens.cohort.readings import Readings
from cohortlens.cohort.roles import ANY_USUAL, FAMILY, has_usual_name, names_groups
from cohortlens.cohort.source import Source, identity
from cohortlens.errors import CohortError, listing
from cohortlens.settings import Definition
from cohortlens.tables.files import read_table
from cohortlens.tables.table import Table, bare, fold

_FEW_COLUMNS = 500
_SUMMARIES = ("total", "totals", "grand_total", "sum", "mean", "average")
_MAY_BE_A_KEY = re.compile(r"id$|subj|patient|participant|scan|image|session|^redcap|_complete$")


def read_plain_file(
    path: Path, header: list[str], settings: Definition, readings: Readings
) -> Source:
    """With `--features`, read of a wide table only the columns that can matter."""
    if not settings.features or len(header) <= _FEW_COLUMNS:
        return read_plain(read_table(path), settings, readings)
    keys = filter(None, (settings.id, settings.time, settings.label))
    named = set(map(bare, matching([*readings.asked, *keys, *settings.drop, SIMULATED], header)))
    wanted = {
        name
        for name, folded in zip(header, map(fold, header), strict=True)
        if folded.replace("_", "") in named
        or ANY_USUAL.fullmatch(folded)
        or _MAY_BE_A_KEY.search(folded)
    }
    source = read_plain(read_table(path, (wanted or {header[0]}).__contains__), settings, readings)
    source.unread = [name for name in header if name not in wanted]
    return source


def read_plain(table: Table, settings: Definition, readings: Readings) -> Source:
    flow = Flow()
    readings.prefer_exact(table.names)
    visits = pd.DataFrame({"subject": _subjects(table, settings)})
    keys = [table.find(name) for name in (settings.id, settings.time) if name]
    flow.start(visits["subject"])
    time_unit = add_time(visits, table, settings, readings) if settings.time else "months"
    readings.note_skipped(table)

    label = table.find(readings.label) if readings.label and readings.label in table else None
    last = visits["subject"].iloc[-1]
    if fold(last) in _SUMMARIES and label and table.text(label).notna().iloc[-1]:
        raise CohortError(
            f"Line {table.lines[-1]} of {table.source} is named {last!r}, so it seems to sum up "
            "the others. Delete it, or rename the subject."
        )
    columns = pd.DataFrame(
        {
            name: readings.read_key(table, name)
            if name in keys[:1]
            else readings.read(
                table, name, as_category=name == label or names_groups(name, settings)
            )
            for name in table.names
        }
    )
    candidates = [name for name in table.names if name not in keys and name.upper() != SIMULATED]
    _refuse_unnamed_subjects(columns[candidates], visits["subject"], settings, readings)
    if redcap.is_export(table.names):
        for name in set(redcap.bookkeeping(table)) & set(candidates) - {label}:
            readings.record(name, "left out: is REDCap's bookkeeping", len(table), redcap.SOURCE)
            candidates.remove(name)
        if settings.id:
            visits, columns = redcap.as_visits(
                table, visits, columns, candidates, label, flow, readings
            )
    subject_by_identity = {identity(name): name for name in visits["subject"].unique()}
    return Source(
        None,
        visits,
        columns,
        flow,
        readings,
        candidates=candidates,
        key_names=tuple(keys[:1]) if settings.id else (),
        subject_of=lambda name: subject_by_identity.get(identity(name)) if settings.id else None,
        time_unit=time_unit,
        simulated=SIMULATED in table,
    )


def _refuse_unnamed_subjects(
    columns: pd.DataFrame, subjects: pd.Series, settings: Definition, readings: Readings
) -> None:
    """Stop if a column other than `--id` seems to name people who have several rows."""
    if readings.trained:  # rows that meet a finished model are not split
        return
    roles = filter(None, (settings.label, settings.site, settings.family))
    named = matching((*settings.features, *settings.keep, *settings.drop), columns)
    spoken_for = set(map(bare, (*roles, *named)))
    for name in columns:
        described, used = readings.described(name), readings.used[name]
        if bare(name) in spoken_for or (described and described.role) or used.type == "text":
            continue
        if settings.id:
            spans_subjects = kinship.names_a_subject(name) and (
                subjects.groupby(columns[name]).nunique().gt(1).mean() > 0.2
            )
            # Numbers that start again at each site also repeat, but then --id is no scan or visit.
            if not (spans_subjects and subjects.is_unique and not settings.family):
                continue
        elif has_usual_name(name, FAMILY) or not kinship.repeats_subjects(columns[name]):
            continue
        raise CohortError(
            f"Column {name!r} seems to name subjects, and some have several rows. Pass "
            f"--id {name!r}, so that no one is both trained on and tested; --family {name!r} if it "
            f"names relatives; --keep {name!r} if it is a feature; or else --drop {name!r}."
        )


def _subjects(table: Table, settings: Definition) -> pd.Series:
    if settings.id is None:
        if settings.time:
            raise CohortError("--time orders each subject's visits, so it needs --id too.")
        return pd.Series(np.arange(1, len(table) + 1), table.lines).astype("str")
    subjects = table.identifiers(settings.id)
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
