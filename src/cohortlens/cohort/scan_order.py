"""Place scans whose sessions the table does not name, by their times or their order."""

import re

import pandas as pd

from cohortlens.cohort.source import Source
from cohortlens.cohort.visit_codes import FOLLOW_UPS, START, read_visit, visit_times
from cohortlens.errors import CohortError, listing

NAME_THE_SCANS = (
    "Add a column of scan names to the table, or put the visit into each name, as in _bl or _m12."
)
_LONGEST_LEAD_IN = 60  # months; a time that starts later is an age or a calendar year


def session_times(scans: pd.DataFrame) -> tuple[pd.Series, bool]:
    """Return `visit_times` of the scans' sessions. Stop if a subject's scans have no order."""
    times, in_months = visit_times(scans["session"])
    unplaced = times.isna() & scans[["date", "months"]].isna().all(axis=1)
    several = scans.groupby("subject")["sitting"].transform("nunique") > 1
    if (doubtful := unplaced & several).any():
        names = scans["name"][scans["subject"] == scans["subject"][doubtful].iloc[0]]
        raise CohortError(
            f"The scans {listing(names, 4)} belong to one subject, but their names do not say "
            f"which came first. {NAME_THE_SCANS}"
        )
    return times, in_months


def opens_the_series(session: str) -> bool:
    """Return whether a session can be a study's first, as `v01`, `T0` and `y1` can."""
    visit = read_visit(session)
    if visit is None or visit.scale == FOLLOW_UPS or session == "post":
        return False
    return visit.scale == START or re.fullmatch(r"\D*0*[01]\D*", session) is not None


def baseline_scans(scans: pd.DataFrame, alone: pd.Series, source: Source) -> pd.DataFrame:
    """Return the scans of the first session, for a table with one row per subject."""
    times, _ = session_times(scans)
    earliest = times == times.min()
    if earliest.any() and not opens_the_series(session := scans["session"][earliest].iloc[0]):
        raise CohortError(
            f"The earliest scans are of the visit {session!r}, which is no baseline, and the table "
            "has no visits to match them with. If they are the ones to use, add a column of scan "
            "names to the table."
        )
    # A session that cannot be read may be a later one, if others have sessions that can.
    sole = alone & (scans["session"].isna() | ~earliest.any())
    chosen = earliest | sole
    for column in ("date", "months"):
        when = scans[column].where(times.isna() & ~scans["subject"].isin(scans["subject"][chosen]))
        chosen |= when == when.groupby(scans["subject"]).transform("min")
    if not chosen.all():
        source.flow.notes.append("The table has no visits, so only baseline scans were used.")
    return scans[chosen]


def study_months(visits: pd.DataFrame, source: Source) -> pd.Series:
    """Return months since the study's baseline, which a subject's own first row may follow."""
    if source.is_built_in or visits["time"].dtype.kind != "f":
        return visits["months"]
    first = visits.groupby("subject")["time"].transform("min")
    per_unit = (visits["months"] / (visits["time"] - first)).median()
    usual = first.median()
    scheduled = first.eq(usual).mean() >= 0.5 and usual * per_unit <= _LONGEST_LEAD_IN
    return visits["time"] * per_unit if scheduled else visits["months"]


def by_number(
    scans: pd.DataFrame, numbers: pd.Series, visits: pd.DataFrame, source: Source
) -> pd.DataFrame:
    """Pair numbered sessions with visits of the same number, or else in order."""
    scans = scans.assign(number=numbers).dropna(subset="number")
    first = scans.loc[scans["number"].idxmin()]
    if not source.time_in_months:
        own, theirs = set(scans["number"]), set(visits["time"].dropna())
        if own <= theirs or theirs <= own:
            if min(own) > min(theirs) and opens_the_series(first["session"]):
                raise CohortError(
                    f"The table's visits count from {min(theirs):g} and the scans from "
                    f"{first['session']!r}, which may be the first visit or the second. "
                    f"{NAME_THE_SCANS}"
                )
            return scans.merge(visits, left_on=["subject", "number"], right_on=["subject", "time"])
    if not opens_the_series(first["session"]):
        raise CohortError(
            f"The earliest scans are of the visit {first['session']!r}, and nothing says which of "
            f"the table's visits that is. {NAME_THE_SCANS}"
        )
    return _in_order(scans.assign(place=scans["number"] - first["number"]), visits, source)


def _in_order(scans: pd.DataFrame, visits: pd.DataFrame, source: Source) -> pd.DataFrame:
    """The first session is the first visit. Later ones follow if neither side has a gap."""
    months = study_months(visits, source)
    visits = visits.assign(place=months.groupby(visits["subject"]).rank(method="dense") - 1)
    visits = visits[months.groupby(visits["subject"]).transform("min") <= months.min()]
    last_visit = scans["subject"].map(visits.groupby("subject")["place"].max())
    places = scans.groupby("subject")["place"]
    complete = (places.transform("max") == last_visit) & (
        places.transform("nunique") == last_visit + 1
    )
    pairs = scans[complete | (scans["place"] == 0)].merge(visits, on=["subject", "place"])
    left = len(scans) - pairs["scan"].nunique()
    rest = f" {left:,} scans were not used, since their subjects' sessions and visits do not tally."
    source.flow.cautions.append(
        "The scans' sessions are only numbered, so they were paired with each subject's visits in "
        f"order, the first with the baseline.{rest if left else ''}"
    )
    return pairs
