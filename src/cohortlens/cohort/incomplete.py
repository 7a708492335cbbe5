"""Which visits with gaps `markers` takes, and the record of those that it does not."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd

from cohortlens.arrays import Bools
from cohortlens.cohort.labels import note_classes_left
from cohortlens.cohort.model import Cohort, Flow

TOO_FEW = "More than half of the features are missing"
INCOMPLETE = "A feature is missing"


def has_half(gaps: Bools) -> Bools:
    """Return which rows have at least half of their features."""
    return np.asarray(2 * gaps.sum(axis=1) <= gaps.shape[1])


def losses_of(labels: pd.Series, features: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    """Count each class's `rows`, those `missing` a feature, and those of them that are `excluded`.

    The rows without a `feature` are for any.
    """
    gaps = features.isna()
    lost = ~has_half(gaps.to_numpy())
    losses = [
        (feature, name, own.sum(), np.sum(own & missing), np.sum(own & missing & lost))
        for name in classes
        for own in [labels == name]
        for feature, missing in [(None, gaps.any(axis=1)), *gaps.items()]
    ]
    return pd.DataFrame(losses, columns=["feature", "class", "rows", "missing", "excluded"])


def with_half(rows: pd.DataFrame, features: pd.DataFrame, flow: Flow) -> pd.DataFrame:
    return flow.keep(rows, has_half(features.isna().to_numpy()), TOO_FEW)


def complete_cases(cohort: Cohort) -> Cohort:
    """Return a cohort of visits without those that lack a feature."""
    flow, kept = deepcopy(cohort.flow), cohort.features.notna().all(axis=1).to_numpy()
    flow.keep(cohort.keys(), kept, INCOMPLETE, always=True)
    present, labels = np.unique(cohort.labels[kept], return_inverse=True)
    classes = [cohort.classes[label] for label in present]
    note_classes_left(classes, cohort.classes, flow)
    families, facts = cohort.families, cohort.facts | {"complete_cases": True}
    if families is not None:
        subjects = pd.unique(pd.factorize(cohort.subjects)[0][kept])
        families = pd.factorize(families[subjects])[0]
        facts["n_families"] = int(families.max()) + 1
    first = cohort.first_rows(pd.factorize(cohort.subjects)[0])
    gone = first[~pd.Index(cohort.subjects[first]).isin(cohort.subjects[kept])]
    described = pd.DataFrame({**cohort.context.take(gone), **cohort.features.take(gone)})
    losses = cohort.losses
    return replace(
        cohort,
        subjects=cohort.subjects[kept],
        labels=labels,
        outcome=replace(cohort.outcome, names=tuple(classes)),
        features=cohort.features[kept].reset_index(drop=True),
        context=cohort.context[kept].reset_index(drop=True),
        time=None if cohort.time is None else cohort.time[kept],
        months=None if cohort.months is None else cohort.months[kept],
        deaths=None if cohort.deaths is None else cohort.deaths[kept],
        flow=flow,
        losses=None if losses is None else losses.assign(excluded=losses["missing"]),
        facts=facts,
        families=families,
        excluded=pd.concat([cohort.excluded, described], ignore_index=True),
    )
