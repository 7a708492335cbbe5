"""What may be said about a cohort: its classes, its characteristics and its notes."""

import re
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.report.shareable.people import all_rows, class_people, summary_of
from cohortlens.results import Results
from cohortlens.stats.privacy import fewest_people, too_few, withheld

# One subject alone may have been measured with a version.
_VERSIONS = re.compile(r"(?<=FreeSurfer versions) \(.*\)")


def _least_people(results: Results, prefix: str, table: pd.DataFrame) -> list[int]:
    """Older runs counted only rows, so take the fewest people who could hold them."""
    summary, rows = summary_of(results, prefix), all_rows(results, prefix)
    held = table["n"].where(table["level"].isna(), table["n"] * table["mean"]).fillna(0).round()
    if rows is None:
        extra = summary["n_rows"] - summary["n_subjects"]
        return [int(max(count - extra, min(count, 1))) for count in held]
    visits = {name: part["subject"].value_counts() for name, part in rows.groupby("label")}
    everyone = rows["subject"].value_counts()
    return [
        fewest_people(count, visits.get(name, everyone))
        for name, count in zip(table["class"], held, strict=True)
    ]


def _variable(rows: pd.DataFrame, n_classes: int) -> pd.DataFrame:
    """Mark one variable's withheld cells, and drop its rare levels."""
    people = rows["people"].to_numpy().reshape(-1, n_classes + 1)  # by level, and class or all
    by_class, overall = people[:, :-1], people[:, -1]
    hidden = np.zeros(people.shape, bool)
    hidden[:, -1] = withheld(overall)
    if rows["level"].isna().all():
        hidden[0, :-1] = withheld(by_class[0])
    else:
        # Even a share of zero describes the members of a small class.
        small_class = too_few(by_class.max(axis=0)).any()
        hidden[:, :-1] = (withheld(by_class) | hidden[:, -1] | small_class)[:, None]
    shown = rows.assign(withheld=hidden.ravel())
    shown.loc[shown["withheld"], ["mean", "sd"]] = np.nan
    if hidden.any():  # with the margins, a p-value gives a cell back
        shown["p"] = np.nan
    return shown[np.repeat(~too_few(overall), n_classes + 1)]


def _characteristics(results: Results, prefix: str) -> pd.DataFrame:
    table = results.tables[f"{prefix}characteristics"]
    if "people" not in table:
        table = table.assign(people=_least_people(results, prefix, table))
    n_classes = len(results.summary["classes"])
    parts = [_variable(rows, n_classes) for _, rows in table.groupby("variable", sort=False)]
    return pd.concat(parts) if parts else table


def shareable(results: Results, prefix: str) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Return the summary of the main or the external cohort, and the tables that change."""
    summary, tables = summary_of(results, prefix), {}
    summary["notes"] = [_VERSIONS.sub("", note) for note in summary["notes"]]
    if f"{prefix}characteristics" in results.tables and results.kind != "predict":
        people = class_people(results, prefix)
        summary["class_rows"] = [
            None if hidden else count
            for count, hidden in zip(summary["class_rows"], withheld(people), strict=True)
        ]
        tables[f"{prefix}characteristics"] = _characteristics(results, prefix)
        if results.kind == "value":  # the other studies refuse a small class
            for number, place in enumerate(np.flatnonzero(too_few(people)), 1):
                summary["classes"] = [*summary["classes"]]
                summary["classes"][place] = f"(small class {number})"
    if too_few(summary["n_subjects"]):
        pointer = ["There are cautions about these subjects. Read them in subjects.html."]
        summary |= {"notes": [], "cautions": pointer if summary.get("cautions") else []}
        tables |= {
            name: results.tables[name][:0]
            for name in (f"{prefix}changes", "external_features" if prefix else "feature_check")
            if name in results.tables
        }
    return summary, tables
