"""Read dates in their usual spellings, and refuse to guess between day and month."""

from datetime import date

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats
from cohortlens.errors import CohortError

_CLOCK = r"(?:[ T]\d{1,2}:\d{2}.*)?$"
_YEAR_FIRST = r"^(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})" + _CLOCK
_YEAR_LAST = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d{2})" + _CLOCK
_NAMED_MONTH = (
    r"^(?:\w+,? )?(?:\d{1,2}(?:st|nd|rd|th)?[-. /]*[A-Za-z]{3,9}|[A-Za-z]{3,9}\.? \d{1,2}(?:st|nd|"
    r"rd|th)?)[-., /]+\d{2,4}" + _CLOCK
)
_STATA = r"^\d{2}[A-Za-z]{3}\d{4}$"
_ANY = "|".join(f"(?:{pattern})" for pattern in (_YEAR_FIRST, _YEAR_LAST, _NAMED_MONTH, _STATA))
_NO_DATE = ("-4", "-1", "-4.0", "none", "None", "unknown", "Unknown")
COMPACT_DATES = (19000101, 21001231)  # as numbers
_FIRST_YEAR, _LAST_YEAR = 1880, 2100


def looks_like_dates(text: pd.Series) -> bool:
    sample = text[~text.isin(_NO_DATE)].dropna().head(200)
    return bool(sample.size and sample.str.fullmatch(_ANY).mean() > 0.5)


def are_numbered_dates(numbers: Floats, name: str) -> bool:
    """Return whether a column named as a date holds 20190301, or a spreadsheet's day numbers."""
    if "date" not in name.lower():
        return False
    present = pd.Series(numbers).dropna()
    spans = (COMPACT_DATES, (10_000, 70_000))
    return bool(present.size) and any(present.between(*span).all() for span in spans)


def parse_dates(text: pd.Series, where: str, month_first: bool | None = None) -> pd.Series:
    """Return dates without their time of day. A slip such as the year 3013 reads as missing."""
    places, distinct = pd.factorize(text.mask(text.isin(_NO_DATE)))
    spelled = pd.Series(distinct, dtype="str")
    dates = pd.to_datetime(spelled, format="%Y-%m-%d", errors="coerce").astype("datetime64[s]")
    if dates.isna().any():
        dates = dates.fillna(_other_spellings(spelled[dates.isna()], where, month_first))
    if dates.isna().any():
        first = int(np.argmax(places == dates.isna().argmax()))
        raise CohortError(
            f"{where} should hold dates, but line {text.index[first]} has "
            f"{text.iloc[first][:40]!r}. Write it as YYYY-MM-DD."
        )
    dates = dates.where(dates.dt.year.between(_FIRST_YEAR, _LAST_YEAR))
    return pd.Series(
        np.append(dates.to_numpy(), np.datetime64("NaT"))[places], text.index, name=text.name
    )


def _other_spellings(text: pd.Series, where: str, month_first: bool | None) -> pd.Series:
    year_first = (
        text.str.extract(_YEAR_FIRST).fillna(text.str.extract(r"^(\d{4})(\d{2})(\d{2})$")).dropna()
    )
    year_last = text.str.extract(_YEAR_LAST).dropna().astype(int)
    dates = _from_parts(*(year_first[place].astype(int) for place in range(3)))
    if len(year_last):
        a, b, year = (year_last[place] for place in range(3))
        year = year.where(year >= 100, year + np.where(year <= date.today().year % 100, 2000, 1900))
        day, month = (b, a) if _is_month_first(a, b, text, where, month_first) else (a, b)
        dates = pd.concat([dates, _from_parts(year, month, day)])
    named = text[text.str.fullmatch(_NAMED_MONTH) | text.str.fullmatch(_STATA)]
    # A spreadsheet that has lost a column's format shows days since 1899.
    serial = text[text.str.fullmatch(r"[1-6]\d{4}(\.\d+)?")].astype(float)
    others = (
        pd.to_datetime(named, format="mixed", errors="coerce", utc=True).dt.tz_localize(None),
        pd.to_datetime(serial, unit="D", origin="1899-12-30"),
    )
    return pd.concat([part.astype("datetime64[s]") for part in (dates, *others)]).dt.normalize()


def _from_parts(year: pd.Series, month: pd.Series, day: pd.Series) -> pd.Series:
    spelled = year.astype(str) + "-" + month.astype(str) + "-" + day.astype(str)
    return pd.to_datetime(spelled, format="%Y-%m-%d", errors="coerce")


def _is_month_first(
    a: pd.Series, b: pd.Series, text: pd.Series, where: str, default: bool | None
) -> bool:
    day_first, month_first = a > 12, b > 12
    if day_first.any() and month_first.any():
        raise CohortError(
            f"{where} mixes day-first and month-first dates ({text[day_first.idxmax()]} and "
            f"{text[month_first.idxmax()]}). Write them as YYYY-MM-DD."
        )
    if day_first.any() or month_first.any() or a.equals(b):
        return bool(month_first.any())
    example = text[(a != b).idxmax()]
    if "." in example[:3]:
        return False  # no country writes the month first with dots
    if default is None:
        raise CohortError(
            f"{where} has ambiguous dates: {example} could be day-first or month-first, and no "
            "other date settles it. Write them as YYYY-MM-DD."
        )
    return default
