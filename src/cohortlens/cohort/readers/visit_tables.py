"""What ADNI and AIBL share: tables keyed by RID and visit code."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from cohortlens.cohort.model import Flow
from cohortlens.cohort.readers.mapping import Mapping
from cohortlens.cohort.source import months_between
from cohortlens.cohort.visit_codes import BASELINE, nominal_month, visit_code
from cohortlens.tables.cells import each_distinct
from cohortlens.tables.table import Table

_SCREEN_FAILURE = "f"
_SCREENING = (_SCREEN_FAILURE, "sc", "scmri", "v01", "v02", "4_sc")
_AT_BASELINE = re.compile(r"4_(bl|sc)|scmri|v0[123]|adni\w* (baseline|screening)\b.*")
# These count from the start of a phase, which a subject may have entered years after baseline.
ADNI_CODES = r"4_(?:sc|bl|init|m\d+)|scmri|init|v\d\d|y\d+"
_UNSCHEDULED = re.compile(r"nv|uns\d*|-[14]")
_RID = re.compile(
    r"(?:\d{3}_?S_?|ADNI[-_]|AIBL[-_]?|^(?:RID|sub)?[-_]?)(\d+)(?![\dS]|_S_)", re.IGNORECASE
)


def subject_named(cohort: str, name: str) -> str | None:
    """Find the RID in a number, a PTID or a scan's name. RIDs may have five digits."""
    found = re.search(r"\d{3}_?S_?(\d+)", name, re.IGNORECASE) or _RID.search(name)
    other = "AIBL" if cohort == "ADNI" else "ADNI"
    return f"{cohort}-{int(found[1])}" if found and other not in name.upper() else None


def keys_of(table: Table, cohort: str) -> pd.DataFrame:
    """Return `subject`, the phase's own `code`, and the `common` code where the table has it."""

    def codes(column: str) -> pd.Series:
        return (
            table.text(column).str.lower()
            if column in table
            else pd.Series(index=table.lines, dtype="str")
        )

    if "RID" in table:
        places, numbers = pd.factorize(table.numbers("RID"))
        names = pd.array([*(f"{cohort}-{number:.0f}" for number in numbers), None], "str")
        subjects = pd.Series(names[places], table.lines)
    else:
        subjects = each_distinct(
            table.text("PTID"), lambda name: subject_named(cohort, name)
        ).astype("str")
    return pd.DataFrame(
        {"subject": subjects, "code": codes("VISCODE"), "common": codes("VISCODE2")}
    )


def translation(parts: list[pd.DataFrame]) -> pd.Series:
    """Learn each subject's common visit codes from the tables that give both kinds."""
    pairs = pd.concat([part[["subject", "code", "common"]] for part in parts]).dropna()
    pairs = pairs[pairs["code"] != pairs["common"]].sort_values("common")
    return pairs.groupby(["subject", "code"])["common"].first()


def common_code(code: str) -> str:
    """Put an ADNI or AIBL visit code on the scale `bl`, `m6`, `m12`, if it has a fixed place."""
    code = code.strip().lower()
    if _AT_BASELINE.fullmatch(code):
        return BASELINE
    return code if re.fullmatch(ADNI_CODES, code) else visit_code(code)


def translator(common_codes: pd.Series) -> Callable[[pd.Series, pd.Series], pd.Series]:
    """Return a `Source.visit_codes` that knows each subject's own codes."""

    def visits(subjects: pd.Series, codes: pd.Series) -> pd.Series:
        keys = pd.DataFrame({"subject": subjects, "code": codes.str.lower(), "common": None})
        return with_visits(keys.astype("str"), common_codes)["visit"]

    return visits


def with_visits(part: pd.DataFrame, common_codes: pd.Series) -> pd.DataFrame:
    """Replace both codes by `visit`, and mark `screening` rows."""
    code = part["common"]
    if len(common_codes) and code.isna().any():
        code = code.fillna(
            part[["subject", "code"]].join(common_codes, on=["subject", "code"])["common"]
        )
    code = code.fillna(part["code"])
    visit = each_distinct(code, common_code).astype("str")
    unscheduled = each_distinct(code, lambda code: bool(_UNSCHEDULED.fullmatch(code))).eq(True)
    if unscheduled.any():
        dates = part.loc[unscheduled, "date"].dt.strftime("%Y-%m-%d") if "date" in part else None
        visit = visit.mask(unscheduled, dates)
    return part.drop(columns=["code", "common"]).assign(
        visit=visit, screening=code.isin(_SCREENING)
    )


def visits_in(cohort: str, common_codes: pd.Series, table: Table) -> pd.DataFrame | None:
    """Place the lines of a joined table by their visit codes, as `merge_visits` would."""
    if "VISCODE" not in table and "VISCODE2" not in table:
        return None
    keys = keys_of(table, cohort)
    if dated := [name for name in ("EXAMDATE", "VISDATE") if name in table]:
        keys["date"] = table.dates(dated[0])
        keys = keys.sort_values("date", kind="stable")
    keys = with_visits(keys, common_codes)
    return keys.assign(rank=keys["screening"])[["subject", "visit", "rank"]]


def merge_visits(parts: list[pd.DataFrame], mapping: Mapping, flow: Flow) -> pd.DataFrame:
    """Merge parts from `with_visits`, and work out each visit's `months` and `age`.

    Each column takes its baseline value, or else its screening value.
    """
    ranked = []
    for part in parts:
        # The diagnosis dates a visit best, then the MMSE. ADNIMERGE comes before the raw tables.
        marks = ("entry_diagnosis", "diagnosis", "MMSE")
        table_rank = next((rank for rank, mark in enumerate(marks) if mark in part), len(marks))
        enrolled = np.where(part["screening"] | part["visit"].isna(), np.nan, 1.0)
        ranked.append(
            part.drop(columns="screening").assign(
                rank=4 * part["screening"] + table_rank, enrolled=enrolled
            )
        )
    rows = mapping.merge(ranked, ["subject", "visit"], flow)
    flow.start(rows["subject"])
    enrolled = rows.pop("enrolled").groupby(rows["subject"]).transform("any")
    rows = flow.keep(
        rows, enrolled & (rows["visit"] != _SCREEN_FAILURE), "Screened but not enrolled"
    )

    def optional(name: str) -> pd.Series:
        return rows.pop(name) if name in rows else pd.Series(np.nan, rows.index)

    at_baseline = rows["visit"] == BASELINE
    nominal = each_distinct(rows["visit"], nominal_month)
    months, age = 12 * optional("years"), optional("baseline_age")
    birth = optional("birth_year")
    if "date" in rows:
        start = rows["date"].where(at_baseline).groupby(rows["subject"]).transform("first")
        elapsed = months_between(start, rows["date"])
        # A follow-up dated before the baseline, or years from its slot, is a typing error.
        months = months.fillna(elapsed.mask((elapsed <= 0) | ((elapsed - nominal).abs() > 30)))
        age = age.fillna(start.dt.year + (start.dt.day_of_year - 0.5) / 365.25 - birth)
    rows["months"] = months.fillna(nominal).mask(at_baseline, 0.0)
    rows["age"] = mapping.in_range((age + rows["months"] / 12).round(2), "age")
    if "entry_diagnosis" in rows:
        rows["diagnosis"] = rows["diagnosis"].fillna(rows.pop("entry_diagnosis").where(at_baseline))
    return rows
