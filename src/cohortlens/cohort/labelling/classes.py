"""Label each row with its class, or each subject with whether they converted."""

from typing import Any

import numpy as np
import pandas as pd

from cohortlens.cohort.conversion import at_horizon, class_names, conversions
from cohortlens.cohort.labelling.base import (
    Labelled,
    WithScans,
    conversion_stages,
    refuse_options,
    require_time_unit,
    require_visits,
)
from cohortlens.cohort.labels import Labels, find_class, ordered_classes, read_labels
from cohortlens.cohort.model import Purpose
from cohortlens.cohort.mortality import (
    death_facts,
    death_window,
    deaths_of,
    deaths_without_worsening,
)
from cohortlens.cohort.restriction import restrict
from cohortlens.cohort.source import Source
from cohortlens.errors import CohortError
from cohortlens.outcomes import Classes
from cohortlens.settings import Definition
from cohortlens.settings.definition import EVENT_OPTIONS


def label_classes(
    source: Source, settings: Definition, purpose: Purpose, with_scans: WithScans
) -> Labelled:
    refuse_options(settings, "is for --outcome time", *EVENT_OPTIONS)
    flow, horizon = source.flow, settings.one_horizon()
    if purpose == "select" and not horizon:
        refuse_options(settings, "needs --horizon or --outcome time", "death_window")
    labels = read_labels(source, settings, all_occur=not source.readings.trained)
    rows = restrict(source.visits.assign(label=labels.values), source, settings)
    labels = labels._replace(values=labels.values.loc[rows.index])
    if (
        settings.from_
        or settings.to
        or (source.converts_by_default and purpose == "select" and not settings.label)
    ):
        return _conversion(rows, labels, source, settings, purpose, with_scans)
    if horizon and purpose == "select":
        raise CohortError(
            "--horizon needs a conversion label: a cohort's download, or --time with --from and "
            "--to."
        )
    classes, ordered = ordered_classes(labels, settings, source, purpose)
    if purpose == "markers" and "months" in rows:
        rows["death"] = deaths_without_worsening(rows, classes, source, settings)
    rows = flow.keep(rows, rows["label"].notna(), "No diagnosis" if source.name else "No label")
    rows = flow.keep(rows, rows["label"].isin(classes), "Not one of the chosen classes")
    facts = {"classes_ordered": ordered}
    return Labelled(with_scans(rows, "scan"), Classes(tuple(classes)), None, facts)


def _conversion(
    rows: pd.DataFrame,
    labels: Labels,
    source: Source,
    settings: Definition,
    purpose: Purpose,
    with_scans: WithScans,
) -> Labelled:
    if purpose == "markers":
        raise CohortError(
            "--from and --to give one label per subject, but markers classifies each visit. "
            "Leave them out."
        )
    require_visits(rows, source, settings, "A conversion label")
    if horizon := settings.one_horizon():
        require_time_unit(source, settings, "--horizon is in months")
    stages, start, end = conversion_stages(labels, source, settings)
    if horizon and "visit" in rows:  # the scheduled visit counts, early or late
        rows["months"] = rows["months"].mask(rows["visit"] == f"m{horizon:g}", horizon)
    classes = class_names(start)
    positive = settings.positive and find_class(
        settings.positive, list(classes), "a conversion label"
    )
    if positive == classes[0]:
        raise CohortError(f"The positive class of a conversion label is {classes[1]!r}.")
    # Without a horizon the label is the first paper's, in which a death changes nothing.
    window = death_window(source, settings) if horizon else None
    deaths = deaths_of(rows, stages, source, window)
    # A risk at a horizon is for everyone at baseline: `predict` cannot know who will revert.
    rows = conversions(rows, stages, start, end, deaths, source.flow, keep_reverters=bool(horizon))
    rows = with_scans(rows, "baseline scan")
    facts: dict[str, Any] = {"conversion": [start, end]}
    if window and len(deaths):
        facts |= death_facts(rows, deaths, window, source.flow)
    rows, censoring = at_horizon(rows, horizon, source.flow)
    if n_deaths := int(rows["died"].sum()):
        facts["deaths"] = n_deaths
    rows = rows.drop(columns=["time", "months"]).assign(
        label=np.array(classes)[rows["converted"].astype(int)]
    )
    return Labelled(rows, Classes(classes), censoring, facts)
