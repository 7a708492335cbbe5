"""Clusters of SHAP vectors within each group of visits."""

from functools import partial

import pandas as pd

from cohortlens.report.document import (
    WITHHELD,
    Grid,
    Part,
    Plot,
    Section,
    mean_and_sd,
    number,
    p_value,
    sentences,
)
from cohortlens.report.figures import markers
from cohortlens.report.titles import titles_of
from cohortlens.report.words import SMALL_GROUPS, has_gaps, leading, protocol_of, skipped
from cohortlens.results import MarkersResults

_MOST_FEATURES_SHOWN = 14


def _cell(row: pd.Series) -> str:
    """Give the number who have the score, where it is not the column's."""
    if pd.isna(row["mean"]):
        return WITHHELD if row.get("subjects") else number(None)
    text = mean_and_sd(row["mean"], row["sd"])
    return (
        f"{text} (n = {row['measured']:,})"
        if row.get("measured", row["rows"]) < row["rows"]
        else text
    )


def section(results: MarkersResults) -> Section:
    tables = results.tables
    if tables.subgroups is None or tables.silhouettes is None or tables.subgroup_scores is None:
        return Section("Subgroups", skipped(results, "Subgroups"))
    if (table := tables.subgroups).empty:
        return Section("Subgroups", [SMALL_GROUPS])
    protocol = protocol_of(results)
    unit = "Visits" if protocol.visits_as_independent else "Subjects"
    shown = pd.DataFrame(
        {
            "Group": table["group"],
            unit: [WITHHELD if pd.isna(rows) else number(rows, 0) for rows in table["rows"]],
            "Best split": table["best_k"],
            "Least Jaccard": list(map(number, table["least_jaccard"])),
        }
    )
    caption = (
        "k-medoids always finds clusters. A split counts if its least stable cluster has a "
        "bootstrap Jaccard index of 0.75 or more"
    )
    if protocol.tests_against_twins:
        shown["Separation (reference)"] = [
            f"{number(own)} ({number(other)})"
            for own, other in table[["separation", "reference_separation"]].to_numpy()
        ]
        shown["p"] = list(map(number, table["p"]))
        caption += (
            f", and it is better separated than {results.methods.references} made-up cohorts "
            "without subtypes that went through the same forests (p = 0.05, corrected over the "
            "groups)"
        )
    parts: list[Part] = [
        Grid(
            "Clusters of SHAP vectors",
            sentences(
                f"{caption}. Only clusters of five people or more count as subgroups, so 1 means "
                "that none were found.",
                "Two visits are compared on the features that both have, and the made-up cohorts "
                "have the same gaps."
                if has_gaps(results)
                else "",
            ),
            shown.assign(Subgroups=table["k"]),
            "subgroups",
        ),
        Plot(
            "silhouettes",
            "Silhouette by number of clusters",
            "The peak gives each group's best split. A flat, low curve suggests a continuum, "
            "that is, one cluster.",
            partial(markers.silhouettes, tables.silhouettes),
        ),
    ]
    for group, scores in tables.subgroup_scores.query("claimed").groupby("group", sort=False):
        scores = scores.assign(
            text=[_cell(row) for _, row in scores.iterrows()],
            heading=[f"{row.subgroup} (n = {row.rows})" for row in scores.itertuples()],
        )
        p = (
            scores.groupby("feature")["descriptive_p"]
            .first()
            .sort_values(kind="stable")
            .head(_MOST_FEATURES_SHOWN)
        )
        cells = (
            scores.pivot(index="feature", columns="heading", values="text")
            .loc[p.index]
            .assign(p=list(map(p_value, p)))
            .rename(index=titles_of(results))
        )
        caption = sentences(
            "Mean \u00b1 SD of those who have the score. The clusters were made from these scores, "
            "so the p-values only describe.",
            leading(len(p), scores["feature"].nunique()),
            SMALL_GROUPS,
        )
        parts.append(
            Grid(
                f"Raw scores in the subgroups of {group}",
                caption,
                cells.rename_axis("Score").reset_index(),
                "subgroup_scores",
            )
        )
    return Section("Subgroups", parts)
