"""Describe a cohort, for `inspect` and for every report."""

import numpy as np
import pandas as pd

from cohortlens.arrays import Ints
from cohortlens.cohort.model import FOLLOW_UP, Cohort
from cohortlens.results import Described
from cohortlens.results.summaries import CohortSummary
from cohortlens.results.tables import CohortTables
from cohortlens.stats.characteristics import characteristics
from cohortlens.stats.incidence import aalen_johansen
from cohortlens.stats.privacy import shared_range
from cohortlens.vocabulary.regions import measure_of

_MOST_DESCRIBED = 24


def _variables(cohort: Cohort) -> pd.DataFrame:
    """Return the first clinical features, and the context that does not repeat one of them."""
    clinical = cohort.features.drop(columns=list(cohort.brain_measures)).iloc[:, :_MOST_DESCRIBED]
    others = {
        name: column
        for name, column in cohort.context.items()
        if name not in ("site", *clinical)
        and not any(column.equals(clinical[own]) for own in clinical)
    }
    return pd.concat([clinical, pd.DataFrame(others, clinical.index)], axis=1)


def _feature_table(cohort: Cohort) -> pd.DataFrame:
    names, is_number = (
        cohort.features.columns,
        [kind.kind == "f" for kind in cohort.features.dtypes],
    )
    kinds = np.select(
        [names.isin(cohort.brain_measures), np.array(is_number)],
        [np.array([measure_of(name) or "" for name in names]), "number"],
        "text",
    )
    missing = cohort.features.isna().sum().to_numpy()
    return pd.DataFrame({"feature": list(names), "kind": kinds, "missing": missing})


def _characteristics(cohort: Cohort, subjects: Ints) -> pd.DataFrame:
    outcome, variables = cohort.outcome, _variables(cohort)
    strata, names, measured = outcome.strata(cohort.labels), list(outcome.strata_names), None
    if not outcome.classes:
        present, strata = np.unique(strata, return_inverse=True)  # ties can leave a stratum empty
        names = [names[place] for place in present]
    if cohort.labels.dtype.kind == "f":
        measured = pd.Series(cohort.labels, variables.index, name=outcome.names[0])
    clusters = subjects if cohort.families is None else cohort.families[subjects]
    return characteristics(variables, strata, names, clusters, subjects, measured)


def _inclusion(cohort: Cohort, excluded: pd.DataFrame, subjects: Ints) -> pd.DataFrame:
    """Compare first visits, in the variables that some of the excluded have."""
    included = _variables(cohort).take(cohort.first_rows(subjects))
    shared = [name for name in included if name in excluded and excluded[name].notna().any()]
    both = pd.concat([included[shared], excluded[shared]], ignore_index=True)
    everyone = np.arange(len(both))
    strata = (everyone >= len(included)).astype(np.int64)
    return characteristics(both, strata, ("included", "excluded"), everyone, everyone)


def _by_horizon(cohort: Cohort) -> dict[str, object]:
    outcome, labels = cohort.outcome, cohort.labels
    states, counts = np.unique(outcome.strata(labels), return_counts=True)
    curve = aalen_johansen(labels, cohort.weights, np.array(cohort.facts["horizons"], float))
    return {
        "state_rows": {outcome.strata_names[s]: n for s, n in zip(states, counts, strict=True)},
        "observed_risks": np.column_stack([curve.risk, curve.low, curve.high]).tolist(),
    }


def describe(cohort: Cohort) -> Described:
    """Return a cohort's headline figures and tables."""
    subjects, names = pd.factorize(cohort.subjects)
    tables = {
        "flow": cohort.flow.to_frame(),
        "exclusions": cohort.flow.exclusions(),
        "features": _feature_table(cohort),
        "changes": cohort.changes,
    }
    if not pd.isna(cohort.outcome.decoded(cohort.labels)).any():
        tables["characteristics"] = _characteristics(cohort, subjects)
        if cohort.excluded is not None and len(cohort.excluded):
            tables["inclusion"] = _inclusion(cohort, cohort.excluded, subjects)
    if cohort.losses is not None:
        tables["losses"] = cohort.losses
    summary = (
        {"outcome": "class"}
        | cohort.facts
        | {
            "cohort": cohort.name,
            "n_subjects": len(names),
            "n_rows": len(subjects),
            "n_features": cohort.features.shape[1],
            "classes": list(cohort.classes),
            "class_rows": [
                int(np.sum(cohort.labels == label)) for label in range(len(cohort.classes))
            ],
            "notes": list(cohort.flow.notes),
            "cautions": list(cohort.flow.cautions),
        }
    )
    if FOLLOW_UP in cohort.context:
        summary["follow_up_range"] = cohort.context[FOLLOW_UP].agg(["min", "max"]).tolist()
        summary["follow_up_limits"] = shared_range(cohort.context[FOLLOW_UP], subjects)
    if cohort.has_event_times and "characteristics" in tables:
        summary |= _by_horizon(cohort)
    if cohort.censoring:
        summary["horizon"] = cohort.censoring.horizon
        summary["kaplan_meier_risk"] = list(cohort.censoring.kaplan_meier_risk())
    return Described(
        cohort=CohortSummary.model_validate(summary), cohort_tables=CohortTables.among(tables)
    )
