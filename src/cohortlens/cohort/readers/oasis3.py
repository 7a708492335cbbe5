"""OASIS-3: tables keyed by subject and days since entry, with no calendar dates."""

from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from cohortlens.cohort.freesurfer.model import Scans, measures_in
from cohortlens.cohort.freesurfer.names import DESIKAN
from cohortlens.cohort.model import Flow
from cohortlens.cohort.readers import deaths
from cohortlens.cohort.readers.derived import IMPAIRED, UDS_FAQ, UDS_STAGES, uds_faq
from cohortlens.cohort.readers.mapping import Headers, Mapping, has
from cohortlens.cohort.readings import Readings
from cohortlens.cohort.source import DAYS_PER_MONTH, Source, subject_matching
from cohortlens.tables.cells import each_distinct
from cohortlens.tables.files import read_table
from cohortlens.tables.table import Table

_OLD_KEY = "ADRC_ADRCCLINICALDATA ID"
_MCI_KINDS = ["MCIAMEM", "MCIAPLUS", "MCINON1", "MCINON2"]
_MARKS = {"CN": ["NORMCOG"], IMPAIRED: ["IMPNOMCI"], "MCI": _MCI_KINDS, "Dementia": ["DEMENTED"]}
_SAME_VISIT_MONTHS = 3  # a visit's forms are filled in over some weeks
TABLES_FOR = {
    **dict.fromkeys(("age", "sex", "education", "APOE4"), "OASIS3_demographics"),
    **dict.fromkeys(("MMSE", "CDGLOBAL", "CDRSB"), "OASIS3_UDSb4_cdr"),
    **dict.fromkeys(("LIMMTOTAL", "LDELTOTAL", "MOCA"), "OASIS3_UDSc1_cognitive_assessments"),
    "FAQ": "OASIS3_UDSb7_faq_fas",
    "volumes": "OASIS3_Freesurfer_output",
}


def recognises(header: list[str]) -> bool:
    return (
        has(header, "OASISID", "NORMCOG")
        or has(header, "OASISID", "CDRTOT")
        or has(header, _OLD_KEY)
    )


_subject_named = subject_matching(r"OAS3\d+")


def _keys(table: Table, *labels: str) -> pd.DataFrame:
    names = table.text(next(name for name in ("OASISID", "Subject", _OLD_KEY) if name in table))
    days = (
        table.numbers("days_to_visit")
        if "days_to_visit" in table
        else pd.Series(np.nan, table.lines)
    )
    for label in (label for label in labels if label in table):
        days = days.fillna(table.text(label).str.extract(r"_[dD](-?\d+)$")[0].astype(float))
    return pd.DataFrame(
        {
            "subject": each_distinct(names, _subject_named).astype("str"),
            "months": days / DAYS_PER_MONTH,
        }
    )


def _diagnosis(table: Table) -> pd.Series:
    """The Uniform Data Set's rule."""
    diagnosis = pd.Series(index=table.lines, dtype="str")
    for name, columns in _MARKS.items():
        for column in (column for column in columns if column in table):
            diagnosis[table.numbers(column) == 1] = name
    return diagnosis


def _onto_visits(part: pd.DataFrame, visits: pd.DataFrame) -> pd.DataFrame:
    """Move each dated form to the nearest diagnosed visit."""
    dated = part.dropna(subset=["subject", "months"]).sort_values("months")
    nearest = pd.merge_asof(
        dated, visits, on="months", by="subject", direction="nearest", tolerance=_SAME_VISIT_MONTHS
    )
    nearest["rank"] = (nearest["months"] - nearest["visit_months"]).abs()
    nearest["months"] = nearest.pop("visit_months").fillna(nearest["months"])
    return pd.concat([nearest, part[part["months"].isna()]])


def _visits_in(visits: pd.DataFrame, table: Table) -> pd.DataFrame | None:
    keys = _keys(table, "OASIS_session_label")
    if "OASISID" not in table or keys["months"].isna().all():
        return None
    return _onto_visits(keys.assign(line=keys.index), visits).dropna().set_index("line")


def _scans(path: Path, measures: tuple[str, ...]) -> Scans:
    table = read_table(path)
    about = _keys(table, "MR_session").assign(failed=False, version="unknown")
    if "FS QC Status" in table:
        about["failed"] = table.text("FS QC Status").str.contains("fail|quarantin", case=False)
    if "version" in table:
        about["version"] = table.text("version").str.extract(r"(\d)\.\d")[0].fillna("unknown")
    return Scans(about, measures_in(table, measures), DESIKAN)


def read(headers: Headers, readings: Readings) -> Source:
    mapping, flow = Mapping.load("oasis3", readings), Flow()
    imaging = [
        path
        for path, header in headers.items()
        if has(header, "Subject", "MR_session", "IntraCranialVol")
    ]
    own = {
        path: header
        for path, header in headers.items()
        if has(header, "OASISID") or has(header, _OLD_KEY)
    }
    parts, died = [], None
    tables = dict(mapping.tables(own, [*chain(*_MARKS.values()), *UDS_FAQ, deaths.OASIS_AGE]))
    for table in tables.values():
        part = _keys(table, "OASIS_session_label", _OLD_KEY).join(mapping.extract(table))
        if "NORMCOG" in table:
            part["diagnosis"] = _diagnosis(table)
        if has(table.names, *UDS_FAQ):
            part["FAQ"] = uds_faq(table)
            readings.draws_on("FAQ", UDS_FAQ)
        if deaths.OASIS_AGE in table and "entry_age" in part:
            died = deaths.in_oasis3(table, part)
        parts.append(part)
    if not any("diagnosis" in part for part in parts):
        flow.cautions.append(
            "Without the table of diagnoses (UDS form D1), CDR 0 is read as CN, 0.5 as MCI and 1 "
            "or more as dementia."
        )
        readings.draws_on("diagnosis", ["CDGLOBAL"])
        for part in (part for part in parts if "CDGLOBAL" in part):
            part["diagnosis"] = (
                part["CDGLOBAL"]
                .clip(upper=1)
                .map({0: "CN", 0.5: "MCI", 1: "Dementia"})
                .astype("str")
            )

    visits = pd.concat(
        [part[["subject", "months"]] for part in parts if "diagnosis" in part]
        or [parts[0][["subject", "months"]]]
    ).dropna()
    visits = (
        visits.drop_duplicates()
        .sort_values("months")
        .assign(visit_months=lambda rows: rows["months"])
    )
    rows = mapping.merge(
        [_onto_visits(part, visits) for part in parts], ["subject", "months"], flow
    )
    flow.start(rows["subject"])
    if "entry_age" in rows:
        from_entry = (rows.pop("entry_age") + rows["months"] / 12).round(2)
        rows["age"] = rows["age"].fillna(from_entry) if "age" in rows else from_entry
    return mapping.source(
        rows,
        flow,
        key_names=("OASISID", "Subject"),
        subject_of=_subject_named,
        scans=_scans(imaging[0], readings.measures) if imaging else None,
        visits_in=partial(_visits_in, visits),
        deaths=died,
        scan_window=12,
        stages=UDS_STAGES,
        tables_read=[*tables, *imaging[:1]],
        tables_for=TABLES_FOR,
    )
