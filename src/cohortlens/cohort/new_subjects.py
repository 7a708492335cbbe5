"""The subjects for whom a finished model is to predict."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cohortlens.arrays import Array
from cohortlens.cohort.as_trained import gather_as_trained, rules_for, with_site
from cohortlens.cohort.assemble import build
from cohortlens.cohort.comparison import caution_about
from cohortlens.cohort.conversion import baseline_rows
from cohortlens.cohort.eligibility import require_scans
from cohortlens.cohort.incomplete import with_half
from cohortlens.cohort.labelling import Labelled
from cohortlens.cohort.labelling.durations import in_order_of_start
from cohortlens.cohort.labels import read_labels
from cohortlens.cohort.model import TIME_TO_EVENT, Cohort
from cohortlens.cohort.recorded import recorded_labels
from cohortlens.cohort.restriction import restrict
from cohortlens.cohort.training import Training
from cohortlens.errors import CohortError, listing
from cohortlens.settings import Definition
from cohortlens.stats.events import NOT_YET_KNOWN
from cohortlens.tables.spelling import spelling_key

_KEYS = ("id", "time", "time_unit", "label")


def new_subjects(
    data: Path | pd.DataFrame, settings: Definition, main: Training, trained: Definition
) -> tuple[Cohort, Array]:
    """Return the rows to predict: baselines for a model of a later course, else every row.

    The cohort has no labels. Beside it stand those that the data gives by the `trained` rules.
    """
    outcome, known, facts = main.outcome, main.profile, main.facts
    brain = list(main.brain_measures)
    site = settings.site or facts.get("site_column")
    source, scans, absent = gather_as_trained(
        data, settings.model_copy(update={"site": site}), main
    )
    if absent:
        hint = " Add the FreeSurfer output with --volumes." if set(absent) & set(brain) else ""
        raise CohortError(f"The model needs {listing(absent)}, which the data lacks.{hint}")
    flow, rows = source.flow, source.visits
    if main.has_event_times:
        rows = in_order_of_start(
            source, settings.start if source.has(settings.start or "") else None
        )
    rows = restrict(rows, source, settings)
    if facts.keys() & {"conversion", "slope_from_baseline", "event"}:
        rows = flow.keep(rows, baseline_rows(rows), "Not a baseline visit")
        rows = rows.drop(columns=["time", "months"], errors="ignore")
    if "conversion" in facts:
        column, start = "diagnosis" if source.name else settings.label, facts["conversion"][0]
        if column and source.has(column):
            diagnosis = read_labels(source, settings, all_occur=False).values[rows.index].dropna()
            other = diagnosis.index[diagnosis.map(spelling_key) != spelling_key(start)]
            rows = flow.keep(rows, ~rows.index.isin(other), f"Not {start} at baseline")
    if scans is not None:
        rows = require_scans(rows, scans, source, "scan")
    if facts.get("averages_gaps"):
        rows = with_half(rows, source.columns.loc[rows.index, list(known)], flow)
    elif source.name or len(rows) > 1:
        rows = flow.keep(
            rows,
            source.columns.loc[rows.index, list(known)].notna().any(axis=1),
            "Every feature is missing",
        )
    kept = {
        name: facts[name]
        for name in ("titles", "slope_from_baseline", "averages_gaps")
        if name in facts
    }
    about = {
        "simulated": source.simulated or facts["simulated"],
        "time_in_months": source.time_in_months,
    }
    rows = rows.assign(label=None)
    if main.has_event_times:
        rows = rows.assign(**{TIME_TO_EVENT: np.nan}, status=NOT_YET_KNOWN)
        about["time_in_months"] = facts["time_in_months"]  # that of the horizons
    found = Labelled(rows, outcome, None, about)
    cohort = build(source, found, settings, list(known), brain)
    cohort.flow.cautions += caution_about(cohort.features, known)
    context = with_site(cohort, source, rows, site).context
    needed = context if facts.get("harmonised") else context[[]]
    named = {name: value for name in _KEYS if (value := getattr(settings, name))}
    reader = {"mapping": settings.mapping, "reader": settings.reader}
    rules = rules_for(data, trained.model_copy(update=reader), main, named)
    labels = recorded_labels(source, rows.index, rules, main)
    cohort = replace(cohort, context=needed, facts=cohort.facts | kept)
    return cohort, cohort.labels if labels is None else labels
