"""Which deaths count. One long after the last diagnosis may have followed an unseen conversion."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from cohortlens.cohort.labels import has_left, is_death, is_no_label
from cohortlens.cohort.model import Flow
from cohortlens.cohort.source import Source, among
from cohortlens.errors import CohortError
from cohortlens.settings import Definition
from cohortlens.settings.definition import DEATH_WINDOW
from cohortlens.tables.cells import each_distinct

_ROUNDING = 1e-6  # months that come from ages or days


def death_window(source: Source, settings: Definition) -> float:
    """Return the months after a last diagnosis in which a death counts. They need a known unit."""
    source.require_tables(["deaths"])
    if source.time_in_months:
        return settings.death_window or DEATH_WINDOW
    if settings.death_window:
        raise CohortError(
            "--death-window is in months, but the unit of time is not known. Give it with "
            "--time-unit."
        )
    return math.inf


def deaths_of(
    rows: pd.DataFrame, diagnoses: Sequence[str], source: Source, window: float | None
) -> pd.Series:
    """Return when each of the dead died, on the scale of `months`; missing if it does not count.

    Without a `window`, only rows that are labelled as deaths are read. A blurred date is put in
    the middle of the time that is left after the last diagnosis.
    """
    if any(map(is_death, diagnoses)):  # it is then the outcome, and competes with nothing
        return pd.Series(dtype=float)
    dead = rows[each_distinct(rows["label"], is_death).eq(True)].groupby("subject")["months"].min()
    spans = pd.DataFrame({"earliest": dead, "latest": dead})
    if window and source.deaths is not None:
        spans = pd.concat([spans, source.deaths.drop(spans.index, errors="ignore")])
    last = rows[rows["label"].isin(diagnoses)].groupby("subject")["months"].max()
    last = last.reindex(spans.index)
    counts = (spans["latest"] - last).between(-_ROUNDING, (window or math.inf) + _ROUNDING)
    earliest = spans["earliest"].where(spans["earliest"] > last, last)
    return ((earliest + spans["latest"]) / 2).where(counts)


def _note_rule(window: float, flow: Flow) -> None:
    flow.note(
        f"A death counts if it is known to have come within {window:g} months after the last "
        "diagnosis. After a later or undated one, follow-up ends at that diagnosis."
    )


def death_facts(rows: pd.DataFrame, deaths: pd.Series, window: float, flow: Flow) -> dict[str, Any]:
    """Note the rule, and count the deaths that it set aside among the rows of `conversions`."""
    is_dead = among(rows["subject"], deaths.index.to_series())
    uncounted = int((is_dead & ~rows["converted"] & ~rows["died"]).sum())
    _note_rule(window, flow)
    if uncounted > rows["died"].sum():
        flow.note(
            "Most deaths without a conversion came later than --death-window allows, or have no "
            "usable date. They count as censored, which overstates the risk.",
            grave=True,
        )
    return {"death_window": window, "uncounted_deaths": uncounted}


def deaths_without_worsening(
    rows: pd.DataFrame, classes: Sequence[str], source: Source, settings: Definition
) -> pd.Series:
    """Give each visit its subject's time of death, unless a later visit is in a worse class.

    That later visit may yet be left out, for a missing feature or as none of the `classes`.
    """
    others = [
        name
        for name in rows["label"].dropna().unique()
        if not (name in classes or is_death(name) or has_left(name) or is_no_label(name))
    ]
    diagnoses = [*classes, *others]
    deaths = deaths_of(rows, diagnoses, source, window := death_window(source, settings))
    if len(deaths) and source.time_in_months:
        _note_rule(window, source.flow)
    places = pd.Index(diagnoses).get_indexer(pd.Index(rows["label"]))
    backwards = rows.assign(stage=places).sort_values("months", ascending=False)
    worst_to_come = backwards.groupby("subject")["stage"].cummax()
    death = backwards["subject"].map(deaths).astype(float)
    return death.where(worst_to_come == backwards["stage"])
