"""Stored tables, written out for reading. The terminal shows some of these too."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.report.document import (
    WITHHELD,
    Style,
    capital,
    mean_and_sd,
    median_and_quartiles,
    number,
    p_value,
    people,
    percent,
    with_limits,
)
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.outcomes.base import Presenter
from cohortlens.report.titles import Titles, known_title
from cohortlens.results.summaries import CohortSummary
from cohortlens.stats.characteristics import QUARTILES
from cohortlens.stats.privacy import too_few

_KINDS_OF_CHANGE = {
    "made missing": "read as missing",
    "merged": "spellings or classes merged",
    "bounded": "a bound, such as a detection limit, read as a number",
    "recoded": "codes or words recoded",
    "derived": "computed from other columns",
    "filled": "carried over from another visit",
    "skipped": "a row that is not data skipped",
    "unchecked": "not in the dictionary, so not checked for codes",
}
MOST_LOSSES_SHOWN = 24


def limits(
    table: pd.DataFrame, estimate: str = "estimate", digits: int = 2, **options: Any
) -> list[str]:
    """Write each row's estimate with its `low` and `high`."""
    return [
        with_limits(row, digits, **options)
        for row in table[[estimate, "low", "high"]].to_numpy(float)
    ]


def flow_cells(flow: pd.DataFrame) -> pd.DataFrame:
    columns = {"subjects_excluded": "Subjects excluded", "subjects": "Subjects left"}
    if flow["rows"].notna().all() and flow["rows"].iloc[0] != flow["subjects"].iloc[0]:
        columns |= {"rows_excluded": "Rows excluded", "rows": "Rows left"}
    return pd.DataFrame(
        {"Step": flow["step"]}
        | {
            heading: [number(count, 0) if count else "" for count in flow[name]]
            for name, heading in columns.items()
        }
    )


def count_and_share(count: int, total: int, is_shared: bool = True) -> str:
    if is_shared and too_few(count):
        return people(count)
    return f"{count:,} ({percent(count / total, 1)})" if count else "0"


def _described(group: pd.DataFrame) -> list[str]:
    """Write one measurement, or one level of a category, for each class."""
    if group["level"].notna().all():
        cells = [
            number(None) if pd.isna(share) else f"{n * share:,.0f} ({percent(share, 1)})"
            for n, share in group[["n", "mean"]].to_numpy()
        ]
    elif "skewed" in group and group["skewed"].all():
        cells = [median_and_quartiles(*row) for row in group[QUARTILES].to_numpy()]
    else:
        cells = [mean_and_sd(mean, sd) for mean, sd in group[["mean", "sd"]].to_numpy()]
    return np.where(group.get("withheld", False), WITHHELD, cells).tolist()


def _variable_rows(
    table: pd.DataFrame, cohort: CohortSummary, title: Titles, n_rows: int
) -> list[list[str]]:
    """Return a name, each class's cell, everyone's, the rows missing of `n_rows`, and p."""
    rows, previous = [], None
    for (variable, level), group in table.groupby(["variable", "level"], dropna=False, sort=False):
        name, unit = title(str(variable)), cohort.units.get(str(variable))
        if pd.notna(level):
            name = f"{name}: {level}"
        elif unit and unit not in name.lower():
            name = f"{name} ({unit})"
        missing = count_and_share(n_rows - group["n"].iloc[-1], n_rows, "withheld" in group)
        once = [missing, p_value(group["p"].iloc[0])] if variable != previous else ["", ""]
        rows.append([name, *_described(group), *once])
        previous = variable
    return rows


def characteristics_cells(
    table: pd.DataFrame, cohort: CohortSummary, title: Titles = known_title
) -> pd.DataFrame:
    """Write Table 1."""
    groups, counts = presenter_of(cohort).table_groups(table)
    sizes = (WITHHELD if size is None else f"{size:,}" for size in (*counts, cohort.n_rows))
    rows = [["Rows", *sizes, "", ""], *_variable_rows(table, cohort, title, cohort.n_rows)]
    cells = pd.DataFrame(rows, columns=["", *groups, "All", "Missing", "p"])
    has_gaps = (table["n"][table["class"].isna()] < cohort.n_rows).any()
    return cells if has_gaps else cells.iloc[:, [*range(len(groups) + 2), -1]]


def inclusion_cells(
    table: pd.DataFrame, cohort: CohortSummary, n_excluded: int, title: Titles
) -> pd.DataFrame:
    """Set the included beside the excluded. Their sum would give withheld cells back."""
    table = table[table["class"].notna()]
    rows = [["Subjects", f"{cohort.n_subjects:,}", f"{n_excluded:,}", "", ""]]
    rows += _variable_rows(table, cohort, title, n_excluded)
    return pd.DataFrame(rows, columns=["", "Included", "Excluded", "Missing in the excluded", "p"])


def losses_cells(
    losses: pd.DataFrame, classes: Sequence[str], title: Titles = known_title
) -> pd.DataFrame:
    """Write the visits that were left out, then those that lack any feature and each one."""

    def row(name: str, group: pd.DataFrame, column: str) -> list[str]:
        counts = group[[column, "rows"]].to_numpy()
        return [name, *(f"{part:,} ({percent(part / max(whole, 1))})" for part, whole in counts)]

    losses = losses[losses["class"].isin(classes)]
    overall = losses[losses["feature"].isna()]
    rows = [
        row("Left out", overall, "excluded" if "excluded" in losses else "missing"),
        row("Lack any feature", overall, "missing"),
    ]
    features = losses.groupby("feature", sort=False)
    totals = features["missing"].sum()
    rows += [
        row(f"Lack {title(name)}", features.get_group(name), "missing")
        for name in totals[totals > 0].nlargest(MOST_LOSSES_SHOWN).index
    ]
    return pd.DataFrame(rows, columns=["Visits", *classes])


def _in_brief(change: str) -> str:
    """Say what was done, without the details that may quote a cell."""
    kind, _, detail = change.partition(": ")
    if change.startswith("recoded: divided by eTIV"):
        return detail
    if change == "filled: from its items":  # as older runs have it
        kind = "derived"
    return change if kind == "left out" else _KINDS_OF_CHANGE.get(kind, kind)


def changes_cells(table: pd.DataFrame, details: bool) -> pd.DataFrame:
    """Write the record of changes. Without details, sum by kind those that bear on the study."""
    if not details:
        if "used" in table:
            table = table[table["used"] | table["change"].str.startswith("left out")]
        table = (
            table.assign(change=table["change"].map(_in_brief))
            .groupby(["column", "change"], dropna=False, sort=False)[["cells"]]
            .sum(min_count=1)
            .reset_index()
        )
    cells = pd.DataFrame(
        {
            "Column": table["column"].fillna(""),
            "Change": table["change"],
            "Cells": [number(count, 0) if count else "" for count in table["cells"].astype(float)],
        }
    )
    return cells.assign(Source=table["source"].fillna("")) if details else cells


def performance_cells(
    table: pd.DataFrame, models: dict[str, str], presenter: Presenter
) -> pd.DataFrame:
    """Set the performance of the named models side by side."""
    first = table[table["model"] == next(iter(models))]
    names = [
        presenter.wording.scores[metric] + ("" if pd.isna(label) else f", {label}")
        for metric, label in zip(first["metric"], first["class"], strict=True)
    ]
    styles = list(map(presenter.style, first["metric"], first["high"] - first["low"]))
    cells = {"Score": names}
    for model, heading in models.items():
        if len(rows := table[table["model"] == model]):
            scores = rows[["estimate", "low", "high"]].to_numpy(float)
            cells[heading] = list(map(Style.with_limits, styles, scores))
    return pd.DataFrame(cells)


def with_remainders(
    cells: pd.DataFrame, groups: pd.DataFrame, total: int, title: Titles
) -> pd.DataFrame:
    """After each variable's groups, count the subjects whom they leave out of `total`.

    `cells` opens with a name and a count for each `variable` and `subjects` in `groups`.
    """
    rows = []
    for variable, places in groups.groupby("variable", sort=False).indices.items():
        rows += cells.iloc[places].to_numpy(object).tolist()
        if (rest := total - groups["subjects"].iloc[places].sum()) > 0:
            name = f"{capital(title(str(variable)))}: not shown"
            rows.append([name, people(rest), *[number(None)] * (cells.shape[1] - 2)])
    return pd.DataFrame(rows, columns=cells.columns)


def is_among_pairs(names: pd.Series, tests: pd.DataFrame | None) -> pd.Series:
    """Return which groups took part in a test."""
    return names.isin([] if tests is None else [*tests["first"], *tests["second"]])


def tests_cells(tests: pd.DataFrame, sizes: pd.Series, unit: str = "Subjects") -> pd.DataFrame:
    """Write an omnibus test, whose row has no names, and its pairs with their groups' `sizes`."""
    rows = []
    for test in tests.to_dict("records"):
        within = test.get("within", "all")
        overall = "All groups" if within == "all" else f"All predicted as {within}"
        pair = sizes.reindex([name for name in (test["first"], test["second"]) if pd.notna(name)])
        gap = (
            number(test["difference"], 3, sign=True)
            if pd.isna(test["low"])
            else with_limits((test["difference"], test["low"], test["high"]), 3, sign=True)
        )
        rows.append(
            (
                overall if pd.isna(test["first"]) else f"{test['first']} \u2212 {test['second']}",
                " and ".join(WITHHELD if pd.isna(size) else f"{size:,.0f}" for size in pair),
                gap,
                p_value(test["p_adjusted"]),
            )
        )
    return pd.DataFrame(rows, columns=["Comparison", unit, "Difference", "Adjusted p"])
