"""AIBL's data extract. It holds no volumes, so users add their own FreeSurfer output."""

from functools import partial

import pandas as pd

from cohortlens.cohort.model import Flow
from cohortlens.cohort.readers import adni
from cohortlens.cohort.readers.derived import with_derived
from cohortlens.cohort.readers.image_lists import pooled_images, read_image_lists
from cohortlens.cohort.readers.mapping import Headers, Mapping, has
from cohortlens.cohort.readers.visit_tables import (
    keys_of,
    merge_visits,
    subject_named,
    translation,
    translator,
    visits_in,
    with_visits,
)
from cohortlens.cohort.readings import Readings
from cohortlens.cohort.source import Source

_NUMBERED_VISITS = {"1": "bl", "2": "m18", "3": "m36", "4": "m54", "5": "m72"}
TABLES_FOR = {
    **dict.fromkeys(("age", "sex"), "ptdemog"),
    **dict.fromkeys(("LIMMTOTAL", "LDELTOTAL"), "neurobat"),
    "APOE4": "apoeres",
    "MMSE": "mmse",
    "CDGLOBAL": "cdr",
}


def recognises(header: list[str]) -> bool:
    return has(header, "RID", "VISCODE", "DXCURREN") and not adni.recognises(header)


def read(headers: Headers, readings: Readings) -> Source:
    mapping, flow = Mapping.load("aibl", readings), Flow()
    own = {path: header for path, header in headers.items() if has(header, "RID")}
    tables = dict(mapping.tables(own, ["APGEN1", "APGEN2", "PTDOB"]))
    parts = [keys_of(table, "AIBL").join(with_derived(table, mapping)) for table in tables.values()]
    common_codes = translation(parts)
    rows = merge_visits([with_visits(part, common_codes) for part in parts], mapping, flow)
    subject_of = partial(subject_named, "AIBL")
    visit_codes = translator(common_codes)

    def listed_visits(subjects: pd.Series, names: pd.Series) -> pd.Series:
        return visit_codes(subjects, names.replace(_NUMBERED_VISITS))

    lists = read_image_lists(headers, subject_of, listed_visits, flow)
    return mapping.source(
        rows,
        flow,
        key_names=("RID",),
        subject_of=subject_of,
        visit_codes=visit_codes,
        visits_in=partial(visits_in, "AIBL", common_codes),
        tables_for=TABLES_FOR,
        tables_read=[*tables, *lists],
        images=pooled_images(list(lists.values())),
    )
