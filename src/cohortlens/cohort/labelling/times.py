"""Label each subject with the time at which their follow-up ended, and with how it did."""

from decimal import ROUND_DOWN, Context
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.cohort.conversion import conversions
from cohortlens.cohort.labelling.base import (
    Labelled,
    WithScans,
    conversion_stages,
    refuse_options,
    require_time_unit,
    require_visits,
)
from cohortlens.cohort.labelling.durations import from_durations
from cohortlens.cohort.labelling.statuses import read_statuses
from cohortlens.cohort.labels import is_death, read_labels
from cohortlens.cohort.model import TIME_TO_EVENT, Flow, Purpose, time_text
from cohortlens.cohort.mortality import death_facts, death_window, deaths_of
from cohortlens.cohort.restriction import restrict
from cohortlens.cohort.source import Source
from cohortlens.errors import CohortError
from cohortlens.outcomes import Times
from cohortlens.outcomes.horizons import default_horizon
from cohortlens.settings import Definition
from cohortlens.stats.events import CENSORED, COMPETING, EVENT, event_times

DEATH = "death"

Facts = dict[str, Any]


def label_times(
    source: Source, settings: Definition, purpose: Purpose, with_scans: WithScans
) -> Labelled:
    if purpose == "markers":
        raise CohortError("markers classifies visits, and cannot take --outcome time.")
    refuse_options(settings, "is for classes, and not for --outcome time", "positive")
    read = _from_a_status if settings.duration else _from_visits
    rows, facts = read(source, settings, with_scans)
    if not rows["status"].eq(EVENT).any():
        raise CohortError("None of the eligible subjects has the event.")
    in_months = facts["time_in_months"]
    horizons = settings.horizons or (_round_horizon(rows),)
    _check_horizons(rows, horizons, in_months)
    # Another cohort's model brings its horizons along.
    if not (settings.horizons or source.readings.trained):
        how = "Choose others with --horizon." if in_months else "--time-unit names the unit."
        source.flow.note(
            f"Risks are given at {time_text(horizons[0], in_months)}, a round time within the "
            f"follow-up. {how}"
        )
    censored, events, competing = np.bincount(rows["status"], minlength=3).tolist()
    facts |= {
        "classes_ordered": False,
        "horizons": horizons,
        "competing": facts["competing"] if competing else None,
        "n_events": events,
        "n_competing": competing,
        "n_censored": censored,
    }
    return Labelled(rows, _outcome(facts), None, facts)


def _outcome(facts: Facts) -> Times:
    return Times((facts["event"],)).at(facts["horizons"], facts["event"], facts["competing"])


def as_trained(found: Labelled, trained: Facts, flow: Flow) -> Labelled:
    """Give an external cohort the horizons and the names of the one that a model was trained on."""
    if found.facts["time_in_months"] != trained["time_in_months"]:
        raise CohortError(
            "The unit of time is known in only one of the two cohorts. Give it with --time-unit."
        )
    _check_horizons(found.rows, trained["horizons"], trained["time_in_months"])
    competing = trained["competing"] or found.facts["competing"]
    if bool(trained["competing"]) != bool(found.facts["competing"]):
        flow.note(
            f"Only one of the two cohorts records {competing}, so their risks do not mean quite "
            "the same, and calibration may suffer.",
            grave=True,
        )
    facts = found.facts | {name: trained[name] for name in ("horizons", "event")}
    facts["competing"] = competing
    return found._replace(outcome=_outcome(facts), facts=facts)


def _from_a_status(
    source: Source, settings: Definition, with_scans: WithScans
) -> tuple[pd.DataFrame, Facts]:
    why = "is for a diagnosis at each visit, and not for --duration"
    refuse_options(settings, why, "from_", "to", "classes", "death_window")
    if not settings.label:
        raise CohortError("--duration needs the column that says how follow-up ended, as --label.")
    status, event, competing = read_statuses(source, settings)
    rows, in_months = from_durations(source, settings, status)
    if settings.horizon and not in_months:
        raise CohortError(
            f"--horizon is in months, but the unit of column {settings.duration!r} is not known. "
            "Give it with --time-unit."
        )
    facts = {"event": event, "competing": competing, "event_dating": "given"}
    return with_scans(rows, "baseline scan"), facts | {"time_in_months": in_months}


def _from_visits(
    source: Source, settings: Definition, with_scans: WithScans
) -> tuple[pd.DataFrame, Facts]:
    if not (settings.from_ or settings.to or source.converts_by_default):
        raise CohortError(
            "--outcome time needs each subject's length of follow-up, as --duration, or their "
            "visits, with --id, --time, --from and --to."
        )
    refuse_options(settings, "needs --duration; among visits, --to is the event", "event", "start")
    if not all(map(is_death, settings.competing)):
        refuse_options(settings, "needs --duration; among visits, only death competes", "competing")
    flow, labels = source.flow, read_labels(source, settings, not source.readings.trained)
    rows = restrict(source.visits.assign(label=labels.values), source, settings)
    require_visits(rows, source, settings, "A time to conversion")
    labels = labels._replace(values=rows["label"].rename(labels.values.name))
    stages, start, end = conversion_stages(labels, source, settings)
    if settings.horizon:
        require_time_unit(source, settings, "--horizon is in months")
    window = death_window(source, settings)
    deaths = deaths_of(rows, stages, source, window)
    if len(deaths):
        require_time_unit(source, settings, "A death counts for some months after the last visit")
    rows = conversions(rows, stages, start, end, deaths, flow, keep_reverters=True)
    rows = with_scans(rows, "baseline scan")

    facts = {"conversion": [start, end], "event": end, "competing": DEATH}
    times = rows["event_months"]
    if is_death(end):  # the row of a death gives its own date
        facts["event_dating"] = "given"
    else:
        facts["event_dating"] = "midpoint"
        times = times.mask(rows["converted"], (rows["last_free"] + times) / 2)
        flow.note(
            f"A conversion is dated midway between the first diagnosis of {end} or worse and the "
            "diagnosis before it. Without one, follow-up ends at the last diagnosis."
        )
        if len(deaths):
            facts |= death_facts(rows, deaths, window, flow)
        elif source.deaths is None:
            flow.note(
                "The data records no deaths. Anyone who died counts as censored, which overstates "
                "the risk.",
                grave=True,
            )
    status = np.select([rows["converted"], rows["died"]], [EVENT, COMPETING], CENSORED)
    rows = rows.drop(columns=["time", "months", "event_months", "label"])
    rows = rows.assign(**{TIME_TO_EVENT: times.round(9)}, status=status)
    return rows, facts | {"time_in_months": source.time_in_months}


def _round_horizon(rows: pd.DataFrame) -> float:
    """Return the default horizon, rounded down to two digits."""
    horizon = default_horizon(event_times(rows[TIME_TO_EVENT], rows["status"]))
    return float(Context(2, ROUND_DOWN).create_decimal(repr(horizon)))


def _check_horizons(rows: pd.DataFrame, horizons: tuple[float, ...], in_months: bool) -> None:
    times, last = rows[TIME_TO_EVENT], horizons[-1]
    if not (times.gt(last) | (times.eq(last) & rows["status"].eq(CENSORED))).any():
        raise CohortError(
            f"No one was followed for {time_text(last, in_months)} without an event; the "
            f"longest follow-up is {times.max():.4g}. Shorten --horizon."
        )
    if (first := times[rows["status"] == EVENT].min()) > horizons[0]:
        raise CohortError(
            f"No event came within {time_text(horizons[0], in_months)}; the first is at "
            f"{first:.4g}. Lengthen --horizon."
        )
