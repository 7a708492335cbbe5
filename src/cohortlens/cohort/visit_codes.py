"""The names of visits, as any study might write them. A cohort's own codes are in its reader."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from cohortlens.cohort.source import MONTHS_PER
from cohortlens.tables.cells import each_distinct

BASELINE = "bl"
START, MONTHS, FOLLOW_UPS = "start", "months", "follow-up"

_STARTS = re.compile(r"bl|base ?(line)?( year 1)?|sc|screen(ing)?|enroll?ment")
_UNITS = {
    "m|mos?|mths?|months?": "months",
    "y|yrs?|years?": "years",
    "wks?|weeks?": "weeks",
    "d|days?": "days",
}
# A lone "w" may be a week or a wave, so it gives only an order.
_SERIES = {
    "v|vis|visit": "visit",
    "ses|sess|session": "session",
    "t|tp|time ?(point)?": "time point",
    "w|wave": "wave",
    "mri?|scan": "scan",
    "fu|fup|follow ?up": FOLLOW_UPS,
    "round": "round",
    "event": "event",
    "": "number",
}
_REDCAP_ARM = re.compile(r"(_y)?_arm_\d+$| \(arm \d+:.*\)$")
_FILLER = re.compile(r"^(visit|follow ?up|fu) | (visit|follow ?up|fu)$")
_COUNTED = re.compile(r"([a-z ]*?) ?(-?\d+(?:\.\d+)?) ?([a-z]*)")


class Visit(NamedTuple):
    """A place on a scale: `START`, `MONTHS`, or a numbered series such as "wave"."""

    scale: str
    place: float


def read_visit(name: str) -> Visit | None:
    """Read one visit's name, or return None if it says nothing about time or order."""
    text = _REDCAP_ARM.sub("", name.strip().casefold())
    # A hyphen parts words, except as the sign in "week -2".
    text = re.sub(r"(?:[\s_]|(?<![\s_])-|-(?!\d)|\.(?!\d)|(?<!\d)\.)+", " ", text).strip()
    text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    shorter = _FILLER.sub("", re.sub(r"^ses(sion)? (?!\d+$)", "", text))
    return _read_words(text) or _read_words(shorter)


def _read_words(text: str) -> Visit | None:
    if _STARTS.fullmatch(text):
        return Visit(START, 0.0)
    if text in ("pre", "post"):
        return Visit("pre and post", float(text == "post"))
    if re.fullmatch(r"fu|follow ?up", text):
        return Visit(FOLLOW_UPS, 1.0)
    counted = _COUNTED.fullmatch(text)
    if counted is None or (counted[1] and counted[3]):
        return None
    word, number = counted[1] or counted[3], float(counted[2])
    for words, unit in _UNITS.items():
        if re.fullmatch(words, word):
            return Visit(MONTHS, number * MONTHS_PER[unit]) if number else Visit(START, 0.0)
    for words, series in _SERIES.items():
        if re.fullmatch(words, word) and not counted[3]:
            return Visit(series, number)
    return None


def visit_times(names: pd.Series) -> tuple[pd.Series, bool]:
    """Return each visit's time, and whether the times are months rather than only an order.

    Screening, enrolment and baseline are 0. A name is NaN if it cannot be read, or cannot be
    compared with most others, as "visit 2" among months.
    """
    counts = names.dropna().astype("str").value_counts().sort_index()
    visits = {str(name): visit for name in counts.index if (visit := read_visit(name))}
    scales: Counter[str] = Counter()
    for name, visit in visits.items():
        if visit.scale != START:
            scales[visit.scale] += int(counts[name])
    scale = scales.most_common(1)[0][0] if scales else MONTHS
    places = {name: visit.place for name, visit in visits.items() if visit.scale in (START, scale)}
    times = each_distinct(names.astype("str"), lambda name: places.get(name, np.nan))
    return times.astype(float), scale == MONTHS


def visit_code(spelling: str) -> str:
    """Put a visit's name on the scale `bl`, `m6`, `m12`. Screening counts as baseline."""
    visit = read_visit(spelling)
    if visit and visit.scale == START:
        return BASELINE
    if visit and visit.scale == MONTHS and visit.place > 0 and visit.place.is_integer():
        return f"m{visit.place:.0f}"
    return spelling.strip().lower()


def nominal_month(code: str) -> float:
    return 0.0 if code == BASELINE else float(code[1:]) if re.fullmatch(r"m\d+", code) else np.nan
