"""A time to an event from a table that gives how long each subject was followed, and the status."""

import re

import numpy as np
import pandas as pd

from cohortlens.cohort.conversion import only_baselines
from cohortlens.cohort.model import TIME_TO_EVENT
from cohortlens.cohort.readers.times import unit_of
from cohortlens.cohort.restriction import restrict
from cohortlens.cohort.source import MONTHS_PER, Source
from cohortlens.errors import CohortError, listing
from cohortlens.settings import Definition
from cohortlens.stats.events import CENSORED
from cohortlens.tables.table import fold

_AGE = re.compile(r"(^|_)age")


def _clock(source: Source, name: str) -> pd.Series:
    """Return a column of numbers as it is, and one of dates as days."""
    name = source.find(name)
    source.readings.require([name])
    values = source.columns[name]
    if values.dtype.kind == "M":
        return (values - pd.Timestamp(0)) / pd.Timedelta(days=1)
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    if (wrong := values.notna() & ~np.isfinite(numbers)).any():
        raise CohortError(
            f"Column {name!r} must hold numbers or dates, but has "
            f"{listing(values[wrong].unique(), 3)}."
        )
    return numbers


def _months_per_unit(source: Source, settings: Definition) -> float | None:
    """Return what one step of the duration is worth, if that is known."""
    names = source.find_all(settings.duration, settings.start)
    are_dates = [source.columns[name].dtype.kind == "M" for name in names]
    if not settings.start and (
        are_dates[0] or (_AGE.search(fold(names[0])) and not settings.time_unit)
    ):
        raise CohortError(
            f"Column {names[0]!r} holds {'dates' if are_dates[0] else 'ages, by its name'}. Name "
            "the column of those at baseline with --start"
            f"{'' if are_dates[0] else ', or give --time-unit if it is a length of time'}."
        )
    if all(are_dates):
        return MONTHS_PER["days"]
    if any(are_dates):
        raise CohortError(f"Of {listing(names)}, only one holds dates. Both must, or neither.")
    readings = (source.readings.used.get(name) for name in names)
    units = {
        unit_of(name, reading.unit if reading else None, settings)
        for name, reading in zip(names, readings, strict=True)
    }
    known = sorted(unit for unit in units if unit)
    if len(known) > 1:
        raise CohortError(
            f"{listing(names)} seem to be in different units, {' and '.join(known)}. --start is "
            "for a --duration that holds the age or date at the end; for a length of time, leave "
            "it out. If they do share a unit, give it with --time-unit."
        )
    return MONTHS_PER[known[0]] if known else None


def in_order_of_start(source: Source, start: str | None) -> pd.DataFrame:
    """Return the visits. If subjects have several, `months` at least puts them in order."""
    visits = source.visits
    if "months" in visits or visits["subject"].is_unique:
        return visits
    if start is None:
        raise CohortError(
            f"Subject {visits['subject'][visits['subject'].duplicated()].iloc[0]!r} has several "
            "rows. Name the column that tells which is the baseline, with --start or --time."
        )
    return visits.assign(months=_clock(source, start))


def _endings(rows: pd.DataFrame, settings: Definition) -> pd.DataFrame:
    """Return each subject's `end` and `status`, from rows that agree or are periods in turn."""
    by_subject = rows.groupby("subject")[["end", "status"]]
    endings = by_subject.first()
    varying = endings.index[by_subject.nunique().gt(1).any(axis=1)]
    if varying.empty:
        return endings
    periods = rows[rows["subject"].isin(varying)].sort_values("start", kind="stable")
    follows_on = periods.groupby("subject")["end"].shift().fillna(-np.inf) <= periods["start"]
    follows_on &= periods["status"].notna() & (periods["end"] > periods["start"])
    if not (settings.start and follows_on.all()):
        raise CohortError(
            f"The rows of subject {periods['subject'][follows_on.idxmin()]!r} disagree on "
            f"{settings.duration!r} or on the label. Give each subject one time and one status, or "
            "periods from --start to --duration that do not overlap. For a diagnosis at each "
            "visit, use --time, --from and --to."
        )
    ended = periods[periods["status"] != CENSORED].drop_duplicates("subject")
    last = pd.concat([ended, periods.iloc[::-1]]).drop_duplicates("subject").set_index("subject")
    endings.loc[last.index] = last[["end", "status"]]
    return endings


def from_durations(
    source: Source, settings: Definition, status: pd.Series
) -> tuple[pd.DataFrame, bool]:
    """Return the baseline rows with `time_to_event` and `status`, and whether it is in months."""
    flow, duration = source.flow, str(settings.duration)
    end, scale = _clock(source, duration), _months_per_unit(source, settings)
    start = _clock(source, settings.start) if settings.start else 0.0
    rows = in_order_of_start(source, settings.start).assign(start=start, end=end, status=status)
    rows = restrict(rows, source, settings)
    endings = _endings(rows, settings)
    if not rows["subject"].is_unique:
        flow.count_subjects_only()
    rows = only_baselines(rows, flow)
    rows = rows[["subject", "start"]].join(endings, on="subject")
    # Rounded, so that 73.4 less 71.4 years is on a horizon of 24 months and not beside it.
    times = ((rows["end"] - rows["start"]) * (scale or 1)).round(9)
    if times.lt(0).sum() > times.gt(0).sum():
        hint = (
            f"With --start, {duration!r} must hold the age or date at the end of follow-up. If it "
            "is a length of time, leave --start out."
            if settings.start
            else "It must run from the baseline to the end of follow-up."
        )
        raise CohortError(f"Most times from column {duration!r} are negative. {hint}")
    rows = rows.assign(**{TIME_TO_EVENT: times}, follow_up=times)
    rows = flow.keep(rows, times.notna(), "No time")
    rows = flow.keep(rows, rows["status"].notna(), "No status")
    rows = flow.keep(rows, rows[TIME_TO_EVENT] > 0, "Follow-up ends at or before baseline")
    return rows.astype({"status": int}), scale is not None
