"""NACC's investigator file: one row per visit, of whose many columns only a few are read."""

import pandas as pd

from cohortlens.cohort.model import Flow
from cohortlens.cohort.readers import deaths
from cohortlens.cohort.readers.derived import UDS_FAQ, UDS_STAGES, uds_faq
from cohortlens.cohort.readers.mapping import Headers, Mapping, has
from cohortlens.cohort.readings import Readings
from cohortlens.cohort.source import Source, months_between, subject_matching


def recognises(header: list[str]) -> bool:
    return has(header, "NACCID", "NACCUDSD", "VISITYR", "VISITMO")


_subject_named = subject_matching(r"NACC\d+")


def read(headers: Headers, readings: Readings) -> Source:
    mapping, flow = Mapping.load("nacc", readings), Flow()
    parts, died = [], []
    for _, table in mapping.tables(
        {path: header for path, header in headers.items() if recognises(header)},
        [*UDS_FAQ, *deaths.NACC_COLUMNS],
    ):
        day = (
            table.numbers("VISITDAY").where(lambda day: day.between(1, 31)).fillna(15)
            if "VISITDAY" in table
            else 15
        )
        when = pd.DataFrame(
            {"year": table.numbers("VISITYR"), "month": table.numbers("VISITMO"), "day": day}
        )
        part = mapping.extract(table).assign(
            subject=table.text("NACCID").str.upper(), date=pd.to_datetime(when, errors="coerce")
        )
        if "NACCDIED" in table or "NACCYOD" in table:
            died.append(deaths.in_nacc(table, part["subject"]))
        if undated := int(part["date"].isna().sum()):
            flow.notes.append(f"{undated:,} visits without a valid date were not used.")
        readings.draws_on("FAQ", UDS_FAQ)
        parts.append(part.assign(FAQ=uds_faq(table)) if has(table.names, *UDS_FAQ) else part)
    rows = mapping.merge(parts, ["subject", "date"], flow)
    flow.start(rows["subject"])
    rows["months"] = months_between(rows.groupby("subject")["date"].transform("min"), rows["date"])
    return mapping.source(
        rows,
        flow,
        stages=UDS_STAGES,
        key_names=("NACCID",),
        subject_of=_subject_named,
        deaths=deaths.in_months(pd.concat(died), rows) if died else None,
    )
