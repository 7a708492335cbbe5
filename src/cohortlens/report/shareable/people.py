"""Count the people behind a run's rows."""

from typing import Any

import numpy as np
import pandas as pd

from cohortlens.arrays import Ints
from cohortlens.results import Results
from cohortlens.stats.privacy import too_few


def summary_of(results: Results, prefix: str) -> dict[str, Any]:
    return dict(results.summary["external"] if prefix else results.summary)


def people_by(rows: pd.DataFrame, column: str, classes: list[str]) -> Ints:
    return rows.groupby(column)["subject"].nunique().reindex(classes, fill_value=0).to_numpy()


def all_rows(results: Results, prefix: str) -> pd.DataFrame | None:
    """Return each row's `subject` and `label`, if the run stored them for the whole cohort."""
    for name in ("predictions", "subjects"):
        rows = results.tables.get(prefix + name)
        if rows is not None and len(rows) == summary_of(results, prefix)["n_rows"]:
            return rows
    return None


def class_people(results: Results, prefix: str) -> Ints:
    """Return the people in each class, or else a number that they reach."""
    summary, rows = summary_of(results, prefix), all_rows(results, prefix)
    counts = np.array(summary["class_rows"])
    if summary["n_rows"] == summary["n_subjects"]:
        return counts
    rows = results.tables["subjects"] if rows is None else rows
    return np.maximum(people_by(rows, "label", summary["classes"]), counts > 0)


def calibration(results: Results) -> pd.DataFrame:
    """Return the calibration curves without the points that too few people make up."""
    curves, rows = results.tables["calibration"], results.tables["predictions"]
    people = pd.Series(0, curves.index)
    for (name, output), curve in curves.groupby(["class", "output"]):
        score = f"risk_{name}" if output == "risk" else f"p_{name}"
        ordered = rows.sort_values(score, kind="stable")["subject"]
        point = np.repeat(curve.index, curve["rows"])
        people[curve.index] = ordered.groupby(point).nunique()
    return curves[~too_few(people)]
