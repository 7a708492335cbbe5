"""Read from a scan's name whose it is and when it was made."""

import re

import pandas as pd

from cohortlens.cohort.source import DAYS_PER_MONTH, Source
from cohortlens.cohort.visit_codes import read_visit

_BREAK = r"[_. -]"
_DATE = re.compile(
    r"(?<![a-z\d])((?:19|20)\d\d)[-_.]?(0\d|1[012])[-_.]?([0-3]\d)(\d*)", re.IGNORECASE
)
_DAYS = re.compile(r"[_-]d(-?\d+)(?=$|[_.])")
_IMAGE = re.compile(r"(?:^|_)I(\d+)(?=$|[_.])")
_BIDS_SESSION = re.compile(r"(?<![a-z\d])ses-([a-z\d]+)", re.IGNORECASE)
# The archive puts the series' description and its own time stamp before the image number.
_ARCHIVE_PART = re.compile(r"_MR_.*_S\d+_I\d+")
_SCAN_WORD = re.compile(
    r"ses|acq|scan(ned)?|date|anat|mri?|t1w?|mprage|spgr|\d+t|adni[a-z\d]*", re.IGNORECASE
)
_REPEAT = re.compile(r"_(run|acq|rec)-[a-z\d]+", re.IGNORECASE)
_MOST_IN_A_DAY = 10
_CLOCK_DIGITS = 6  # with more than hours, minutes and seconds, a program wrote the time


def describe(names: pd.Series, source: Source) -> pd.DataFrame:
    """Return `subject`, `session`, `date`, `months`, `image`, `stamped` and `sitting`.

    `stamped` marks a name with a date that need not be the day of the scan. Repeated runs of
    one sitting share their `sitting`.
    """
    about = pd.DataFrame([_describe(name, source) for name in names], names.index)
    about = about.reindex(columns=["subject", "session", "date", "months", "image", "stamped"])
    about = about.astype({"date": "datetime64[s]"})
    batch = about["date"].isin(_days_of_batches(about, source))
    about = about.assign(date=about["date"].mask(batch), stamped=about["stamped"] | batch)
    sessions = about["session"].astype("str")
    if set(sessions[sessions.str.fullmatch(r"t\d+")]) == {"t1"}:  # the contrast, not a time point
        sessions = sessions.mask(sessions == "t1")
    return about.assign(session=sessions, sitting=names.map(lambda name: _REPEAT.sub("", name)))


def _days_of_batches(about: pd.DataFrame, source: Source) -> pd.Index:
    """Return the days that most subjects' scans bear, although few of them had a visit then."""
    scanned = about.groupby("date")["subject"].nunique()
    crowded = scanned[scanned > max(_MOST_IN_A_DAY, about["subject"].nunique() / 2)]
    if "date" not in source.visits:
        return crowded.index
    seen = source.visits["date"].value_counts().reindex(crowded.index, fill_value=0)
    return crowded.index[seen < crowded / 2]


def _describe(name: str, source: Source) -> dict[str, object]:
    subject, rest = _member(name, source) if source.is_built_in else _own_subject(name, source)
    days, image = _DAYS.search(rest), _IMAGE.search(rest)
    outside_archive = _ARCHIVE_PART.sub("", rest)
    dates = list(_DATE.finditer(outside_archive))
    acquired = next((date for date in dates if _is_acquisition(date, source)), None)
    return {
        "subject": subject,
        "session": None if days else _session(_DATE.sub("", outside_archive), source),
        "date": pd.to_datetime("-".join(acquired.groups()[:3]), errors="coerce")
        if acquired
        else None,
        "months": int(days[1]) / DAYS_PER_MONTH if days else None,
        "image": float(image[1]) if image else None,
        "stamped": acquired is None and bool(_DATE.search(rest)),
    }


def _member(name: str, source: Source) -> tuple[str | None, str]:
    """Return a cohort's subject, and what follows the shortest start that names them."""
    subject = source.subject_of(name)
    ends = (found.start() for found in re.finditer(f"{_BREAK}|$", name))
    return subject, name[next(end for end in ends if source.subject_of(name[:end]) == subject) :]


def _own_subject(name: str, source: Source) -> tuple[str | None, str]:
    """Return the longest start that names a subject, if the rest describes a scan; and the rest."""
    for end in reversed([found.start() for found in re.finditer(f"{_BREAK}|$", name)]):
        if subject := source.subject_of(name[:end]):
            rest = name[end:]
            # "P1_B_v01" may belong to a subject "P1_B" who is not in the table.
            known = not rest or _starts_a_description(rest[1:], source)
            return (subject if known else None), rest
    return None, ""


def _starts_a_description(text: str, source: Source) -> bool:
    words = re.split(_BREAK, text)
    return bool(
        _SCAN_WORD.fullmatch(words[0])
        or _REPEAT.match(f"_{text}")
        or _DATE.match(text)
        or _IMAGE.match(text)
        or _DAYS.match(f"_{text}")
        or _is_session(words[0], source)
        or _is_session("_".join(words[:2]), source)
        or (len(words[0]) > 1 and words[0][0].isalpha() and _DATE.search(text))
    )


def _is_session(text: str, source: Source) -> bool:
    if source.own_codes and re.fullmatch(source.own_codes, text, re.IGNORECASE):
        return True
    # Neither a bare number nor the "3D" of a sequence is a visit.
    return bool(read_visit(text)) and not re.fullmatch(r"[\d_]+d?|.*\d{5}.*", text, re.IGNORECASE)


def _session(text: str, source: Source) -> str | None:
    if bids := _BIDS_SESSION.search(text):
        return bids[0].lower() if bids[1].isdigit() else bids[1].lower()
    words, found = list(filter(None, re.split(_BREAK, text.lower()))), []
    for place, word in enumerate(words):
        pair = "_".join(words[place : place + 2])
        found += [name for name in (pair, word) if _is_session(name, source)]
    return min(found, key=lambda name: name in ("t1", "t2"), default=None)


def _is_acquisition(date: re.Match[str], source: Source) -> bool:
    """A date is the scan's own if only words for a scan or a visit lead up to it."""
    words = filter(None, re.split(_BREAK, _REPEAT.sub("", date.string[: date.start()])))
    return len(date[4]) <= _CLOCK_DIGITS and all(
        _SCAN_WORD.fullmatch(word) or _is_session(word, source) for word in words
    )
