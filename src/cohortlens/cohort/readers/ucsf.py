"""ADNI's own brain measures: the UCSF FreeSurfer tables, and the volumes that ADNIMERGE holds."""

import re
from pathlib import Path

import pandas as pd

from cohortlens.cohort.freesurfer.model import Scans, measures_in
from cohortlens.cohort.freesurfer.names import DESIKAN, is_needed, measure_name
from cohortlens.cohort.readers.mapping import Mapping, has
from cohortlens.cohort.readers.visit_tables import keys_of, with_visits
from cohortlens.tables.cells import first_match
from cohortlens.tables.files import read_table
from cohortlens.tables.table import Table, fold
from cohortlens.vocabulary.regions import ETIV, SUMMED_VOLUMES, VOLUME

_HIPPOCAMPUS_CHECKS = ("LHIPQC", "RHIPQC", "HIPPOQC")
_DETAILS = (
    "EXAMDATE",
    "IMAGEUID",
    "OVERALLQC",
    "IMAGETYPE",
    "FSVER",
    "FIELD_STRENGTH",
    "FLDSTRENG",
    *_HIPPOCAMPUS_CHECKS,
)
_VERSION_IN_NAME = {"UCSFFSX7": "7", "UCSFFSX6": "6", "UCSFFSX51": "5", "UCSFFSX": "4"}
MERGED_COLUMNS = (*SUMMED_VOLUMES, "ICV", "IMAGEUID", "FLDSTRENG", "FSVERSION")


def is_ucsf(header: list[str]) -> bool:
    return has(header, "RID") and any(
        re.match(r"st10cv($|_ucsffsx)", fold(name)) for name in header
    )


def is_longitudinal(path: Path) -> bool:
    """The longitudinal stream's tables have the same columns, so only the name tells."""
    return "UCSFFSL" in path.name.upper()


def _without_suffix(name: str) -> str:
    """TADPOLE appends the source table to each of its columns."""
    return re.sub(r"_ucsffsx.*", "", fold(name)).upper()


def _field_strength(text: pd.Series) -> pd.Series:
    return first_match(text, r"(1[.,]5|3|7)").str.replace(",", ".") + " T"


def read_ucsf(path: Path, common_codes: pd.Series, mapping: Mapping) -> Scans:
    wanted = {"RID", "VISCODE", "VISCODE2", *_DETAILS}
    measures = mapping.readings.measures
    table = read_table(
        path,
        lambda name: (
            _without_suffix(name) in wanted
            or bool(
                re.match(r"ST\d", name, re.IGNORECASE) and is_needed(measure_name(name), measures)
            )
        ),
    )
    spelled = {_without_suffix(name): name for name in sorted(table.names, key=len)}

    def detail(name: str) -> pd.Series:
        return (
            table.text(spelled[name]).str.lower()
            if name in spelled
            else pd.Series(index=table.lines, dtype="str")
        )

    about = keys_of(table, "ADNI")
    if "EXAMDATE" in spelled:
        about["date"] = table.dates(spelled["EXAMDATE"], mapping.month_first)
    about = with_visits(about, common_codes)
    quality = detail("OVERALLQC")  # blank means not yet checked, which is no failure
    about["failed"] = quality.isin(["fail", "hippocampus only"])
    for check in _HIPPOCAMPUS_CHECKS if VOLUME in measures else ():
        about["failed"] |= detail(check).eq("fail")
    from_name = next(
        (version for mark, version in _VERSION_IN_NAME.items() if mark in path.name.upper()),
        "unknown",
    )
    about["version"] = first_match(detail("FSVER"), r"(\d)").fillna(from_name)
    about["field_strength"] = _field_strength(detail("FIELD_STRENGTH").fillna(detail("FLDSTRENG")))
    about["image"] = pd.to_numeric(detail("IMAGEUID").str.lstrip("i"), errors="coerce")
    # Of a visit's scans: the newest version, then a full pass, then not accelerated.
    newest = pd.to_numeric(about["version"], errors="coerce").fillna(0)
    about["rank"] = -4 * newest + 2 * quality.ne("pass") + detail("IMAGETYPE").eq("accelerated t1")
    measured = measures_in(table, measures)
    scanned = measured.notna().any(axis=1) | about["failed"]
    return Scans(about[scanned], measured[scanned], DESIKAN)


def merged_volumes(table: Table, keys: pd.DataFrame, mapping: Mapping) -> Scans:
    """Read ADNIMERGE's volumes, which sum the two sides and mix FreeSurfer versions."""
    volumes = pd.DataFrame(
        {name: mapping.numbers(table, name) for name in (*SUMMED_VOLUMES, "ICV") if name in table}
    )
    about = keys[["subject", "visit"]].assign(failed=False, version="unknown")
    if "FSVERSION" in table:
        about["version"] = first_match(table.text("FSVERSION"), r"(\d)\.\d").fillna("unknown")
    if "FLDSTRENG" in table:
        about["field_strength"] = _field_strength(table.text("FLDSTRENG"))
    scanned = volumes.notna().any(axis=1)
    return Scans(about[scanned], volumes[scanned].rename(columns={"ICV": ETIV}), None)


def pooled(parts: list[Scans]) -> Scans:
    about = pd.concat([part.about for part in parts], ignore_index=True)
    return Scans(
        about, pd.concat([part.measured for part in parts], ignore_index=True), parts[0].atlas
    )
