"""Count the people behind a run's rows."""

import numpy as np
import pandas as pd

from cohortlens.arrays import Ints
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.outcomes.base import Presenter
from cohortlens.results import (
    Described,
    External,
    MarkersResults,
    SelectResults,
    ValidateResults,
    ValueResults,
)
from cohortlens.stats.privacy import people_by, too_few


def _labelled_rows(described: Described) -> list[pd.DataFrame]:
    """Return the tables with a `subject` and a `label`: one row per visit, then per subject."""
    match described:
        case SelectResults():
            return [described.tables.predictions, described.tables.subjects]
        case ValueResults():
            return [described.tables.subjects]
        case MarkersResults() | ValidateResults():
            return [described.tables.predictions]
        case External():
            return [described.predictions]
    return []


def all_rows(described: Described) -> pd.DataFrame | None:
    """Return each row's `subject` and `label`, if the run stored them for the whole cohort."""
    whole = (rows for rows in _labelled_rows(described) if len(rows) == described.cohort.n_rows)
    return next(whole, None)


def class_people(described: Described) -> Ints:
    """Return the people in each class, or else a number that they reach."""
    summary, rows = described.cohort, all_rows(described)
    counts = np.array(summary.class_rows, int)
    if summary.n_rows == summary.n_subjects:
        return counts
    rows = _labelled_rows(described)[-1] if rows is None else rows
    return np.maximum(people_by(rows, "label", summary.classes), counts > 0)


def calibration(results: SelectResults | MarkersResults) -> pd.DataFrame:
    tables = results.tables
    return calibration_of(tables.calibration, tables.predictions, presenter_of(results.cohort))


def calibration_of(curves: pd.DataFrame, rows: pd.DataFrame, presenter: Presenter) -> pd.DataFrame:
    """Return the calibration curves without the points that too few people make up."""
    people = pd.Series(0, curves.index)
    for (name, output), curve in curves.groupby(["class", "output"]):
        score = presenter.calibrated_column(str(name), str(output))
        ordered = rows.sort_values(score, kind="stable")["subject"]
        point = np.repeat(curve.index, curve["rows"])
        people[curve.index] = ordered.groupby(point).nunique()
    return curves[~too_few(people)]
