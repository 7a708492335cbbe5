"""ADNI: ADNIMERGE in its three forms, the raw tables of all phases, or both together."""

from functools import partial

import numpy as np
import pandas as pd

from cohortlens.cohort.model import Flow
from cohortlens.cohort.readers import deaths, ucsf
from cohortlens.cohort.readers.derived import ADNI_ITEMS, ADNI_SIDE_ITEMS, with_derived
from cohortlens.cohort.readers.image_lists import pooled_images, read_image_lists
from cohortlens.cohort.readers.mapping import Headers, Mapping, has
from cohortlens.cohort.readers.visit_tables import (
    ADNI_CODES,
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
from cohortlens.cohort.visit_codes import BASELINE
from cohortlens.tables.cells import each_distinct

_ONLY_ADNI = ("PHASE", "COLPROT", "VISCODE2", "PTID", "DXCHANGE", "DIAGNOSIS", "DX_bl", "DX")
_ENTRY_PHASES = {0: "ADNI1", 2000: "ADNIGO", 3000: "ADNI2", 6000: "ADNI3", 10000: "ADNI4"}
_WITHDRAWN = r"381_S_10\d{3}"
TABLES_FOR = {
    **dict.fromkeys(("age", "sex", "education"), "PTDEMOG"),
    **dict.fromkeys(("ADAS11", "ADAS13"), "ADAS"),
    **dict.fromkeys(("CDRSB", "CDGLOBAL"), "CDR"),
    **dict.fromkeys(("LIMMTOTAL", "LDELTOTAL"), "NEUROBAT"),
    **dict.fromkeys(("RAVLT_immediate", "RAVLT_learning", "RAVLT_perc_forgetting"), "NEUROBAT"),
    "APOE4": "APOERES",
    "MMSE": "MMSE",
    "MOCA": "MOCA",
    "FAQ": "FAQ",
    "EcogPtTotal": "ECOGPT or ECOG12PT",
    "EcogSPTotal": "ECOGSP or ECOG12SP",
    "EcogPt12": "ECOG12PT",
    "EcogSP12": "ECOG12SP",
    "volumes": "UCSFFSX7",
    "deaths": "ADVERSE or RECADV or STUDYSUM",
}


def recognises(header: list[str]) -> bool:
    diagnoses = any(has(header, name) for name in ("DIAGNOSIS", "DXCURREN", "DXCHANGE")) or has(
        header, "DX", "DX_bl"
    )
    visits = has(header, "RID", "VISCODE") or has(header, "RID", "VISCODE2")
    return visits and diagnoses and any(has(header, name) for name in _ONLY_ADNI)


def read(headers: Headers, readings: Readings) -> Source:
    mapping, flow = Mapping.load("adni", readings), Flow()
    mapping.keys += [*ADNI_SIDE_ITEMS, *ucsf.MERGED_COLUMNS]
    own = {
        path: header
        for path, header in headers.items()
        if has(header, "RID") or has(header, "PTID")
    }
    imaging = [path for path, header in own.items() if ucsf.is_ucsf(header)]
    clinical = {
        path: header for path, header in own.items() if path not in imaging or recognises(header)
    }
    parts: list[pd.DataFrame] = []
    merged, withdrawn, used = None, set(), []
    for path, table in mapping.tables(clinical, ADNI_ITEMS):
        used.append(path)
        part = keys_of(table, "ADNI").join(with_derived(table, mapping))
        if "PTID" in table:
            ptid = table.text("PTID")
            withdrawn |= set(part["subject"][ptid.str.fullmatch(_WITHDRAWN)])
            if "site" not in part:
                part["site"] = ptid.str.slice(0, 3).str.lstrip("0")
        if not recognises(clinical[path]):  # another table's DX or AGE need not mean the same
            part = part.drop(
                columns=["diagnosis", "entry_diagnosis", "baseline_age", "years"], errors="ignore"
            )
        if _is_timeless(part):
            mapping.per_subject += [name for name in mapping.extra if name in table]
        if "ICV" in table and "entry_diagnosis" in part:
            merged = (table, len(parts))
        parts.append(part)

    common_codes = translation(parts)
    parts = [with_visits(part, common_codes) for part in parts]
    rows = merge_visits([_at_baseline(part) for part in parts], mapping, flow)
    rows = flow.keep(
        rows, ~rows["subject"].isin(withdrawn), "ADNI advises against using their data"
    )
    number = each_distinct(rows["subject"], lambda name: float(name.removeprefix("ADNI-")))
    entered = pd.cut(
        number, [*_ENTRY_PHASES, float("inf")], right=False, labels=list(_ENTRY_PHASES.values())
    )
    rows["phase"] = (
        rows["phase"].fillna(entered.astype("str")) if "phase" in rows else entered.astype("str")
    )

    if any(map(ucsf.is_longitudinal, imaging)):
        flow.notes.append(
            "The longitudinal UCSF tables were not used, since they draw on later scans."
        )
    found = [
        ucsf.read_ucsf(path, common_codes, mapping)
        for path in imaging
        if not ucsf.is_longitudinal(path)
    ]
    subject_of, visit_codes = partial(subject_named, "ADNI"), translator(common_codes)
    lists = read_image_lists(headers, subject_of, visit_codes, flow)
    images = [scans.about for scans in found]
    if merged:
        table, place = merged
        found = found or [ucsf.merged_volumes(table, parts[place], mapping)]
        if "IMAGEUID" in table:
            images.append(parts[place].assign(image=table.numbers("IMAGEUID")))
    images += lists.values()
    cautions = _fill_ecog(rows, readings)
    mortality = [path for path, header in own.items() if deaths.is_adni_table(header)]
    return mapping.source(
        rows,
        flow,
        key_names=("RID", "PTID"),
        subject_of=subject_of,
        visit_codes=visit_codes,
        tables_read=[*used, *imaging, *lists, *mortality],
        deaths=deaths.in_adni(mortality, rows) if mortality else None,
        cautions_for=cautions,
        own_codes=ADNI_CODES,
        visits_in=partial(visits_in, "ADNI", common_codes),
        tables_for=TABLES_FOR,
        scans=ucsf.pooled(found) if found else None,
        images=pooled_images(images),
    )


def _fill_ecog(rows: pd.DataFrame, readings: Readings) -> dict[str, str]:
    """Let ADNI4's short ECog stand in for the long one, and return what to say of each total."""
    cautions = {}
    for total, short in (("EcogPtTotal", "EcogPt12"), ("EcogSPTotal", "EcogSP12")):
        if short not in rows:
            continue
        long = rows[total] if total in rows else pd.Series(np.nan, rows.index)
        stands_in = long.isna() & rows[short].notna()
        if not stands_in.any():
            continue
        rows[total] = long.fillna(rows[short])
        readings.draws_on(total, [short])
        form = rows["ecog_form"] if "ecog_form" in rows else pd.Series(None, rows.index, "str")
        form = form.mask(form.isna() & long.notna(), "39 items")
        rows["ecog_form"] = form.mask(stands_in, "12 items")
        others = f" and from the 39-item form at {long.count():,}" if long.count() else ""
        cautions[total] = (
            f"In the download, {total} comes from ADNI4's 12-item ECog at {stands_in.sum():,} "
            f"visits{others}. Both forms run from 1 to 4, but were not equated. The column "
            f"ecog_form tells them apart; take {TABLES_FOR[short]} out of the folder to use the "
            "39-item form alone."
        )
    return cautions


def _is_timeless(part: pd.DataFrame) -> bool:
    """A table without visits, such as a genetic one, describes the subject from the baseline."""
    codes = part.filter(["code", "common", "visit"])
    return bool(codes.isna().all(axis=None)) and "date" not in part


def _at_baseline(part: pd.DataFrame) -> pd.DataFrame:
    return part.assign(visit=BASELINE, screening=True) if _is_timeless(part) else part
