"""AIBL's data extract. It holds no volumes, so users add their own FreeSurfer output."""

from collections.abc import Iterable
from functools import partial

import pandas as pd

from cohortlens.cohort.model import Flow
from cohortlens.cohort.readers import adni
from cohortlens.cohort.readers.derived import with_derived
from cohortlens.cohort.readers.mapping import Headers, Mapping, has
from cohortlens.cohort.readers.visit_tables import (
    keys_of,
    merge_visits,
    subject_named,
    translation,
    translator,
    with_visits,
)
from cohortlens.cohort.source import Source
from cohortlens.cohort.visit_codes import visit_code
from cohortlens.tables.cells import each_distinct
from cohortlens.tables.files import read_table

_NUMBERED_VISITS = {"1": "bl", "2": "m18", "3": "m36", "4": "m54", "5": "m72"}
DIAGNOSES_IN = "pdxconv"
TABLES_FOR = {
    **dict.fromkeys(("age", "sex"), "ptdemog"),
    **dict.fromkeys(("LIMMTOTAL", "LDELTOTAL"), "neurobat"),
    "APOE4": "apoeres",
    "MMSE": "mmse",
    "CDGLOBAL": "cdr",
}


def recognises(header: list[str]) -> bool:
    return has(header, "RID", "VISCODE", "DXCURREN") and not adni.recognises(header)


def read(headers: Headers, asked: Iterable[str]) -> Source:
    mapping, flow = Mapping.load("aibl", asked), Flow()
    own = {path: header for path, header in headers.items() if has(header, "RID")}
    tables = mapping.tables(own, ["APGEN1", "APGEN2", "PTDOB"])
    parts = [keys_of(table, "AIBL").join(with_derived(table, mapping)) for _, table in tables]
    common_codes = translation(parts)
    rows = merge_visits([with_visits(part, common_codes) for part in parts], mapping, flow)
    subject_of = partial(subject_named, "AIBL")

    images = []
    for path in (
        path for path, header in headers.items() if has(header, "Subject ID", "Image ID", "Visit")
    ):
        table = read_table(path)
        images.append(
            pd.DataFrame(
                {
                    "image": pd.to_numeric(
                        table.text("Image ID").str.lstrip("Ii"), errors="coerce"
                    ),
                    "subject": each_distinct(table.text("Subject ID"), subject_of),
                    "visit": each_distinct(
                        table.words("Visit"),
                        lambda name: _NUMBERED_VISITS.get(name) or visit_code(name),
                    ),
                }
            )
        )
    return mapping.source(
        rows,
        flow,
        key_names=("RID",),
        subject_of=subject_of,
        visit_codes=translator(common_codes),
        tables_for=TABLES_FOR,
        images=pd.concat(images) if images else None,
    )
