"""The data behind `subjects.html`, kept small enough for 20,000 visits."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import reduce

import numpy as np
import pandas as pd

from cohortlens.arrays import Bools
from cohortlens.report.document import RISK_LIMITS
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.outcomes.base import SubjectPage
from cohortlens.report.titles import titles_of
from cohortlens.report.words import (
    class_rule,
    tests_removal,
    threshold_of,
    value_meaning,
    whose_values,
)
from cohortlens.results import MarkersResults, PredictResults, Results, SelectResults, ValueResults
from cohortlens.results.summaries import SelectSummary
from cohortlens.results.tables import (
    MarkersTables,
    PaperTables,
    PredictionTables,
    SelectTables,
    Tables,
    ValueTables,
)
from cohortlens.vocabulary import value_text

_FEATURES_PER_VISIT, _IN_TRAJECTORY = 12, 6
_OVER_TIME = 5
_SPARE_DIGITS = 4
_ROUNDING_ERROR = 1e-12
# The columns that follow the outcome's, by their names in the run's tables.
_COLUMNS = {
    "value": "Value",
    "status": "Status",
    "removal_rate": "Removed in resamples",
    "visits": "Visits",
    "course": "Course",
    "distance": "Change",
}
_DETAILS = ("stderr", "agreement", "reason")
_VISIT_DETAILS = (
    "time",
    "label",
    "months",
    "predicted",
    "outside_training_range",
    "label_agreement",
    "subgroup",
)


def _plain(column: pd.Series) -> list[object]:
    values = column.tolist()
    return [
        None if pd.isna(value) else float(f"{value:.9g}") if isinstance(value, float) else value
        for value in values
    ]


def _per_subject(tables: Tables) -> list[pd.DataFrame]:
    match tables:
        case PaperTables():
            return [tables.values, tables.subjects, tables.review, tables.split]
        case SelectTables():
            return [tables.values, tables.subjects, tables.review]
        case ValueTables():
            return [tables.values, tables.subjects]
        case MarkersTables() if tables.subjects is not None:
            return [tables.subjects]
    return []


def _subject_table(results: Results, page: SubjectPage) -> pd.DataFrame:
    tables, parts = results.tables, []
    if isinstance(tables, PredictionTables):
        # The list holds the very numbers that the panel does.
        digits = dict.fromkeys(page.estimates, page.digits + _SPARE_DIGITS)
        rows = tables.predictions.round(digits).rename(columns=page.sources)
        latest = (rows.sort_values("time", kind="stable") if "time" in rows else rows).groupby(
            "subject", sort=False
        )
        part = latest[list(page.sources.values())].last().reindex(rows["subject"].unique())
        if isinstance(results, PredictResults):
            part["status"] = np.where(
                latest["outside_training_range"].count().reindex(part.index) > 0,
                "out of range",
                "in range",
            )
        elif results.kind == "select":
            part["status"] = "test set"
        else:
            part["status"] = np.where(
                part["label"] == part["predicted"], "correct", "misclassified"
            )
        parts.append(part.assign(visits=latest.size()) if len(rows) > len(part) else part)
    parts += [table.set_index("subject") for table in _per_subject(tables)]
    table = pd.concat(parts, axis=1)
    labels = [column for name, column in table.items() if name == "label"]
    table = table.loc[:, ~table.columns.duplicated()].assign(
        label=reduce(pd.Series.fillna, labels).replace(page.label_names)
    )
    if "kept" in table:
        table["status"] = (
            table["kept"]
            .map({True: "kept", False: "removed"})
            .fillna(table["set"] + " set" if "set" in table else "")
        )
    if results.kind == "select" and not tests_removal(results):
        table = table.drop(columns=["status", "agreement"])
    return table.dropna(axis=1, how="all").rename_axis("subject").reset_index()


def _estimates(rows: pd.DataFrame, columns: Sequence[str], page: SubjectPage) -> list[list[float]]:
    """Spare digits leave the rounding to the page, which does it once."""
    return list(rows[list(columns)].round(page.digits + _SPARE_DIGITS).to_numpy().tolist())


def _limits(rows: pd.DataFrame, page: SubjectPage) -> list[list[list[float]]] | None:
    ends = [
        [name.replace("_", f"_{end}_", 1) for name in page.estimates] for end in ("low", "high")
    ]
    if not page.are_shares or ends[0][0] not in rows:
        return None
    return [_estimates(rows, columns, page) for columns in ends]


def _curves(
    results: SelectResults | MarkersResults | PredictResults, features: list[str], page: SubjectPage
) -> dict[str, object] | None:
    """Return each subject's risk over time, and the effects of their own leading features."""
    if (table := results.tables.risk_curves) is None:
        return None
    times = table["months"].unique()
    risks = table["risk"].round(page.digits + _SPARE_DIGITS).to_numpy().reshape(-1, len(times))
    curves: dict[str, object] = {
        "times": times.tolist(),
        "horizons": results.cohort.horizons,
        "unit": presenter_of(results.cohort).time_unit,
        "risks": risks.tolist(),
    }
    if (over_time := results.tables.shap_over_time) is not None:
        explained = over_time["class"].unique()  # fewer than `times`, in a large table
        shap = over_time[features].to_numpy().reshape(len(risks), len(explained), -1)
        shap = shap.transpose(0, 2, 1)
        leading = np.argsort(-np.abs(shap).sum(axis=2), axis=1, kind="stable")[:, :_OVER_TIME]
        points = 100 * np.take_along_axis(shap, leading[:, :, None], axis=1)
        curves |= {
            "explained": list(map(float, explained)),
            "features": leading.tolist(),
            "points": points.round(2).tolist(),
        }
    return curves


def _clock(results: Results) -> dict[str, str]:
    """Return the column that times the visits, and its unit unless the name gives that."""
    name = results.settings.time or ""
    # Older runs did not record the unit. A download's is months.
    unit = results.cohort.visit_unit or results.settings.time_unit or ("" if name else "months")
    return {"name": name, "unit": "" if unit.removesuffix("s") in name.lower() else unit}


def _features_by_row(marked: Bools) -> dict[int, list[int]]:
    return {int(row): np.flatnonzero(marked[row]).tolist() for row in np.flatnonzero(marked.any(1))}


def _visits(
    results: SelectResults | MarkersResults | PredictResults, subjects: pd.Series, page: SubjectPage
) -> dict[str, object]:
    """Keep each visit's leading features; the page shows the rest as one bar."""
    tables, rows = results.tables, results.tables.predictions
    columns = list(tables.shap)
    features = columns[columns.index("base_value") + 1 :]
    shown = slice(-len(page.outputs), None)
    shap = tables.shap[features].to_numpy().reshape(len(rows), -1, len(features))[:, shown]
    base = tables.shap["base_value"].to_numpy().reshape(len(rows), -1)[:, shown]
    size = np.abs(shap).sum(axis=1)
    missing = tables.measurements[features].isna().to_numpy()
    uncredited = missing & (size < _ROUNDING_ERROR)
    followed = (
        np.argsort(-size.mean(axis=0), kind="stable")[:_IN_TRAJECTORY]
        if "time" in rows
        else np.empty(0, int)
    )
    size[:, followed] = np.inf
    leading = np.argsort(-size, axis=1, kind="stable")[:, :_FEATURES_PER_VISIT]
    measured = tables.measurements[features].to_numpy(object)
    details = (
        pd.concat([rows, tables.visits], axis=1) if isinstance(tables, MarkersTables) else rows
    )
    details = details.loc[:, ~details.columns.duplicated()]
    details = details.assign(label=details["label"].replace(page.label_names))
    return {name: _plain(details[name]) for name in _VISIT_DETAILS if name in details} | {
        "subject": pd.Index(subjects).get_indexer(pd.Index(rows["subject"])).tolist(),
        "estimates": _estimates(rows, page.estimates, page),
        "limits": _limits(rows, page),
        "base": base.round(page.digits + 1).tolist(),
        "output": (base + shap.sum(axis=2)).round(page.digits + 1).tolist(),
        "features": leading.tolist(),
        "values": [
            [value_text(features[place], own[place]) for place in places]
            for own, places in zip(measured, leading.tolist(), strict=True)
        ],
        "shap": np.take_along_axis(shap, leading[:, None], axis=2).round(page.digits + 1).tolist(),
        "uncredited": _features_by_row(uncredited),
        "imputed": _features_by_row(missing & ~uncredited),
        "clock": _clock(results),
        "titles": list(map(titles_of(results), features)),
        "followed": followed.tolist(),
        "curves": _curves(results, features, page),
        "units": results.summary.shap_units,
    }


def _outcomes(tables: Tables) -> pd.Series:
    if isinstance(tables, PredictionTables):
        return tables.predictions.get("predicted", pd.Series())
    return _per_subject(tables)[1]["label"]


def page_data(results: Results) -> dict[str, object]:
    presenter, summary = presenter_of(results.cohort), results.summary
    page = presenter.subject_page(_outcomes(results.tables))
    table = _subject_table(results, page)
    headings = {"subject": "Subject", **page.headings, **_COLUMNS}
    return {
        "columns": [[name, heading] for name, heading in headings.items() if name in table],
        "subjects": {name: _plain(table[name]) for name in (*headings, *_DETAILS) if name in table},
        "visits": _visits(results, table["subject"], page)
        if isinstance(results, SelectResults | MarkersResults | PredictResults)
        else None,
        "valueMeaning": f"{value_meaning(results)}. {whose_values(results)}"
        if isinstance(results, ValueResults | SelectResults)
        else None,
        "decidedByValues": isinstance(summary, SelectSummary) and not summary.decided_by_rule,
        "anyoneRemoved": isinstance(summary, SelectSummary) and summary.n_removed > 0,
        "outcome": asdict(page) | {"contradiction": presenter.wording.contradiction},
        "classRule": class_rule(results),
        "threshold": threshold_of(results),
        "limitsName": RISK_LIMITS,
        "heldOut": not isinstance(results, PredictResults),
    }
