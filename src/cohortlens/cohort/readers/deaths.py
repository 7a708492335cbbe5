"""The deaths that a download records, as the `earliest` and `latest` time of each.

Cohorts blur a date of death to its month or year, and some tables only bound it.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from cohortlens.cohort.readers.mapping import has
from cohortlens.cohort.readers.visit_tables import keys_of
from cohortlens.cohort.source import months_between
from cohortlens.errors import CohortError, NoRows
from cohortlens.tables.dates import parse_dates
from cohortlens.tables.files import read_table
from cohortlens.tables.table import Table, bare

NACC_COLUMNS = ("NACCDIED", "NACCYOD", "NACCMOD")
OASIS_AGE = "AgeatDeath"
# What each of ADNI's columns holds for a death: as a code, and in the R package's words.
_ADNI_MARKS = {
    "SAEDEATH": ("1", "yes"),
    "AEHDEATH": ("1", "yes"),
    "AEOUTCOME": ("5", "fatal"),
    "SDPRIMARY": ("1", "death"),
}
_DIED_ON, _LEFT_ON = "AEHDTHDT", "SDDATE"
_ADNI_COLUMNS = {*map(bare, ("RID", "PTID", _DIED_ON, _LEFT_ON, *_ADNI_MARKS))}
_BLURRED = (
    r"^(?P<year>\d{4})(?:-(?:(?P<month>\d\d)|xx|--)(?:-(?:xx|--))?)?$",
    r"^(?:(?P<month>\d\d?)|xx|--)/(?:(?:xx|--)/)?(?P<year>\d{4})$",
)


def _text(table: Table, column: str) -> pd.Series:
    if column not in table:
        return pd.Series(index=table.lines, dtype="str")
    return table.cells(column).str.lower().str.removesuffix(".0")


def _numbers(table: Table, column: str) -> pd.Series:
    return pd.to_numeric(_text(table, column).str.replace(",", "."), errors="coerce").astype(float)


def _span(year: pd.Series, month: pd.Series) -> pd.DataFrame:
    """Return the first and last day of each month, or of the year if the month is unknown."""
    year, month = year.where(year.between(1900, 2100)), month.where(month.between(1, 12))

    def first_day(month: pd.Series) -> pd.Series:
        return pd.to_datetime(
            pd.DataFrame({"year": year, "month": month, "day": 1}), errors="coerce"
        )

    latest = first_day(month.fillna(12)) + pd.offsets.MonthEnd()
    return pd.DataFrame({"earliest": first_day(month.fillna(1)), "latest": latest})


def _dates(table: Table, column: str) -> pd.DataFrame:
    """Return the span of each date. One that cannot be read leaves its death undated."""
    text = _text(table, column)
    parts = text.str.extract(_BLURRED[0]).fillna(text.str.extract(_BLURRED[1])).astype(float)
    spans = _span(parts["year"], parts["month"])
    days = {}
    for cell in text[parts["year"].isna()].dropna().unique():
        with suppress(CohortError):
            days[cell] = parse_dates(pd.Series([cell.upper()]), column, month_first=True).iloc[0]
    exact = pd.to_datetime(text.astype(object).map(days.get))
    return pd.DataFrame({bound: spans[bound].fillna(exact) for bound in spans})


def in_months(dated: pd.DataFrame, visits: pd.DataFrame) -> pd.DataFrame:
    """Turn records of `subject` and two dates into `Source.deaths`. The narrowest record counts."""
    dated = dated.dropna(subset="subject").reset_index(drop=True)
    width = dated["latest"] - dated["earliest"]
    dated = dated.assign(width=width).sort_values(["width", "latest"]).drop_duplicates("subject")
    dated = dated.set_index("subject")
    if "date" not in visits:
        return pd.DataFrame(np.nan, dated.index, ["earliest", "latest"])
    placed = visits.dropna(subset=["date", "months"]).sort_values("months", kind="stable")
    first = placed.drop_duplicates("subject").set_index("subject").reindex(dated.index)
    return pd.DataFrame(
        {
            bound: first["months"] + months_between(first["date"], dated[bound])
            for bound in ("earliest", "latest")
        }
    )


def is_adni_table(header: list[str]) -> bool:
    return any(has(header, column) for column in (*_ADNI_MARKS, _DIED_ON))


def in_adni(paths: Iterable[Path], visits: pd.DataFrame) -> pd.DataFrame | None:
    """Read the adverse events and the reasons for leaving. None if they have no rows."""
    records = []
    for path in paths:
        with suppress(NoRows):
            table = read_table(path, lambda name: bare(name) in _ADNI_COLUMNS)
            spans = _dates(table, _DIED_ON)
            died = spans["latest"].notna()
            for column, marks in _ADNI_MARKS.items():
                died |= _text(table, column).isin(marks)
            if _LEFT_ON in table:  # the death came on that day or before it
                spans["latest"] = spans["latest"].fillna(_dates(table, _LEFT_ON)["latest"])
            records.append(spans.assign(subject=keys_of(table, "ADNI")["subject"])[died])
    return in_months(pd.concat(records), visits) if records else None


def in_nacc(table: Table, subjects: pd.Series) -> pd.DataFrame:
    """Return records for `in_months`. The codes 8888, 9999, 88 and 99 are no year or month."""
    spans = _span(_numbers(table, "NACCYOD"), _numbers(table, "NACCMOD"))
    died = _text(table, "NACCDIED").isin(("1", "yes")) | spans["latest"].notna()
    return spans.assign(subject=subjects)[died]


def in_oasis3(table: Table, demographics: pd.DataFrame) -> pd.DataFrame:
    """Return `Source.deaths`. An age in whole years stands for any time in that year of life."""
    age = _numbers(table, OASIS_AGE)
    earliest = 12 * (age - demographics["entry_age"])
    spans = pd.DataFrame({"earliest": earliest, "latest": earliest + np.where(age % 1, 0, 12)})
    spans = spans.assign(subject=demographics["subject"])[age > 0].dropna(subset="subject")
    return spans.drop_duplicates("subject").set_index("subject")
