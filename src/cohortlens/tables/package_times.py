"""SPSS, Stata and SAS store a time as a number, and only its display format says which kind."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from cohortlens.arrays import Floats
from cohortlens.tables.typed import DAY_SECONDS, dates, durations, moments

_ORIGINS = {"SPSS": "1582-10-14", "Stata": "1960-01-01", "SAS": "1960-01-01"}
_WIDTH = r"\d*\.?\d*"
# Per package: a pattern of formats, what such a column holds, and the seconds in its unit.
_FORMATS = {
    "SPSS": (
        (r"([AEJS]?DATE|MOYR|QYR|WKYR)" + _WIDTH, "date", 1),
        (r"(DATETIME|YMDHMS)" + _WIDTH, "moment", 1),
        (r"[DM]?TIME" + _WIDTH, "duration", 1),
    ),
    "Stata": ((r"%-?t?d.*", "date", DAY_SECONDS), (r"%-?tc.*", "moment", 1e-3)),
    "SAS": (
        (
            r"(DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(WEEK|WORD)DAT[EX]|MONYY|YYMON|"
            r"JULIAN|NLDATE|EURDF(DD|DE)|(IS|[BE])8601DA)" + _WIDTH,
            "date",
            DAY_SECONDS,
        ),
        (
            r"(DATETIME|DATEAMPM|MDYAMPM|DTDATE|DTMONYY|NLDATM|(IS|[BE])8601D[NTZ])" + _WIDTH,
            "moment",
            1,
        ),
        (r"(TIME|TIMEAMPM|TOD|HHMM|MMSS|HOUR|(IS|[BE])8601TM)" + _WIDTH, "duration", 1),
    ),
}
_STATA_PERIODS_A_YEAR = {"h": 2, "q": 4, "m": 12, "w": 52}


def as_time(numbers: Floats, package: str, shown_as: str) -> Any:
    """Return Arrow dates, timestamps or durations, or None if the format shows no time."""
    if package == "Stata" and (period := re.match(r"%-?t([hqmw])", shown_as)):
        return _period_starts(numbers, _STATA_PERIODS_A_YEAR[period[1]])
    origin = np.datetime64(_ORIGINS[package], "s").astype(float)
    for pattern, kind, unit in _FORMATS[package]:
        if re.fullmatch(pattern, shown_as, re.IGNORECASE):
            if kind == "duration":
                return durations(numbers * unit)
            return (dates if kind == "date" else moments)(numbers * unit + origin)
    return None


def _period_starts(numbers: Floats, per_year: int) -> Any:
    years, periods = np.divmod(np.nan_to_num(numbers).astype(np.int64), per_year)
    months, days = (0, 7 * periods) if per_year == 52 else (periods * (12 // per_year), 0)
    starts = (np.datetime64(_ORIGINS["Stata"], "M") + 12 * years + months).astype("datetime64[D]")
    return pa.array(starts + days, mask=np.isnan(numbers))
