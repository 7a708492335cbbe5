"""The second paper's figures: groups, subgroups and change over time."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cohortlens.report.document import significant
from cohortlens.report.figures.style import (
    BLUE,
    COLOURS,
    GREY,
    LINES,
    ORANGE,
    canvas,
    colour,
    kept_apart,
    label_rows,
    legend_below,
    panels,
    wrapped,
)

MOST_SPOKES = 10


def boxes(table: pd.DataFrame, names: list[str], axis: str) -> Figure:
    """Draw stored quantiles as boxes, with the mean and whatever references the table has."""
    figure, (axes,) = canvas(5.6, 1.1 + 0.3 * len(table))
    rows = np.arange(len(table))
    axes.use_sticky_edges = False
    axes.hlines(rows, table["q05"], table["q95"], color=GREY, lw=0.8)
    boxed = table["q25"].notna().to_numpy()
    axes.barh(
        rows[boxed],
        (table["q75"] - table["q25"])[boxed],
        0.55,
        table["q25"][boxed],
        color="#CFE5F3",
        edgecolor=BLUE,
        lw=0.7,
        zorder=2,
    )
    axes.vlines(table["median"], rows - 0.275, rows + 0.275, color=BLUE, zorder=3)
    for column, label, marker, shade in (
        ("mean", "Mean", "D", "black"),
        ("raw_score_distance", "Raw scores", "^", ORANGE),
        ("noise_floor", "Noise floor", "x", GREY),
    ):
        if column in table and table[column].notna().any():
            axes.plot(table[column], rows, marker, color=shade, label=label, zorder=4, ms=4)
    label_rows(axes, names, 36)
    axes.set_xlabel(axis)
    legend_below(figure, axes)
    return figure


def silhouettes(table: pd.DataFrame) -> Figure:
    figure, (axes,) = canvas(5.6, 2.6 + 0.08 * table["group"].nunique())
    for place, (name, curve) in enumerate(table[table["k"] > 1].groupby("group", sort=False)):
        line = LINES[(place + place // len(COLOURS)) % len(LINES)]
        axes.plot(
            curve["k"], curve["silhouette"], line, color=colour(place), label=wrapped(name, 44, 1)
        )
    axes.set(
        xlabel="Number of clusters",
        ylabel="Mean silhouette",
        xticks=range(2, table["k"].max() + 1, 2),
    )
    axes.set_ylim(bottom=min(0, table["silhouette"].min()))
    legend_below(figure, axes, 2)
    return figure


def radars(changes: pd.DataFrame) -> Figure:
    """Draw each course's mean SHAP values at the first and last visit, on one shared scale."""
    spokes = (
        changes.groupby("feature", sort=False)["change"]
        .agg(lambda change: change.abs().max())
        .nlargest(MOST_SPOKES)
        .index
    )
    changes = changes[changes["feature"].isin(spokes)]
    courses = list(changes.groupby("course", sort=False))
    figure, all_axes = panels(len(courses), 2, 3.0, subplot_kw={"projection": "polar"})
    figure.set_layout_engine("constrained", hspace=0.08)
    low = min(changes[["first", "last"]].min().min(), 0)
    high = max(changes[["first", "last"]].max().max(), 0)
    angles = np.linspace(0, 2 * np.pi, len(spokes) + 1)
    for axes, (name, course) in zip(all_axes, courses, strict=True):
        axes.plot(np.linspace(0, 2 * np.pi, 60), np.zeros(60), color="black", lw=0.6)
        for column, label, shade, line in (
            ("first", "First visit", BLUE, "o--"),
            ("last", "Last visit", ORANGE, "s-"),
        ):
            axes.plot(
                angles,
                np.resize(course[column], len(angles)),
                line,
                color=shade,
                label=label,
                ms=2.5,
            )
        axes.set(
            theta_offset=np.pi / 2,
            theta_direction=-1,
            ylim=(low - 0.25 * (high - low), high + 0.05 * (high - low)),
        )
        axes.set_title(wrapped(name, 48), fontweight="bold", pad=28)
        starred = (course["p_adjusted"] < 0.05).to_numpy()
        axes.set_xticks(
            angles[:-1],
            [
                f"{label}*" if star else label
                for label, star in zip(kept_apart(course["feature"], 16), starred, strict=True)
            ],
            fontsize=7,
        )
        for text, angle, star in zip(axes.get_xticklabels(), angles, starred, strict=False):
            text.set(
                ha="left" if np.sin(angle) > 0.1 else "right" if np.sin(angle) < -0.1 else "center",
                color="black" if star else GREY,
            )
        axes.tick_params(axis="x", pad=0)
        axes.set_yticks([0, high], ["", significant(high, 2)], fontsize=7)
        axes.set_rlabel_position(180 / len(spokes))
        axes.grid(color="#DDDDDD", lw=0.5)
        axes.spines["polar"].set_visible(False)
    legend_below(figure, all_axes[0])
    return figure
