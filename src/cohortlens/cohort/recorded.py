"""The outcomes that subjects to be predicted already have, to show beside their predictions."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd

from cohortlens.arrays import Array
from cohortlens.cohort.eligibility import eligible
from cohortlens.cohort.labelling.durations import from_durations
from cohortlens.cohort.labelling.statuses import read_statuses
from cohortlens.cohort.labels import class_named, label_column, read_labels
from cohortlens.cohort.model import TIME_TO_EVENT, Flow
from cohortlens.cohort.source import Source
from cohortlens.cohort.training import Training
from cohortlens.errors import CohortError
from cohortlens.settings import Definition
from cohortlens.stats.events import NOT_YET_KNOWN, event_times


def recorded_labels(
    source: Source, rows: pd.Index, rules: Definition, main: Training
) -> Array | None:
    """Return the labels of `rows`, some of them unknown, or None if the data gives none.

    Nothing here changes who is predicted, or stops them from being predicted.
    """
    aside = replace(source, flow=Flow(), readings=deepcopy(source.readings))
    try:
        found = _labelled(aside, rules.model_copy(update={"where": ()}), main).reindex(rows)
    except CohortError:
        return None
    if main.has_event_times:
        return event_times(found[TIME_TO_EVENT], found["status"].fillna(NOT_YET_KNOWN))
    labels = found["label"]
    if classes := list(main.outcome.classes):
        labels = labels.map(
            {name: class_named(name, classes) or np.nan for name in labels.dropna().unique()}
        )
        if (labels.isna() & found["label"].notna()).any():
            source.flow.note("A label that is none of the model's classes is left blank.")
    return main.outcome.encoded(labels, "The label")


def _labelled(source: Source, rules: Definition, main: Training) -> pd.DataFrame:
    named = source.find_all(rules.label, rules.duration, rules.start)
    if not all(name in source.columns for name in named):
        raise CohortError("The outcome's columns were not read.")
    if rules.duration:
        return from_durations(source, rules, read_statuses(source, rules)[0])[0]
    converts = rules.from_ or (source.name and "conversion" in main.facts)
    if converts or rules.outcome == "slope":
        horizon = None if main.has_event_times else rules.horizon
        return eligible(source, None, rules.model_copy(update={"horizon": horizon}), "select").rows
    if main.outcome.classes:
        return read_labels(source, rules, all_occur=False).values.to_frame("label")
    if (values := source.columns[label_column(source, rules)]).dtype.kind != "f":
        raise CohortError("The label holds no numbers.")
    return values.to_frame("label")
