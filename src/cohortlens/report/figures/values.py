"""Subjects' values, and what removing subjects does."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cohortlens.report.figures.style import (
    BLUE,
    COLUMN,
    GREY,
    PAGE,
    canvas,
    colour,
    legend_below,
    wrapped,
)


def value_distribution(
    values: pd.DataFrame, labels: pd.Series, classes: list[str], title: str
) -> Figure:
    figure, (histogram, ranked) = canvas(PAGE, 2.7, columns=2)
    edges = np.histogram_bin_edges(values["value"], 30)
    for place, name in enumerate(classes):
        own = values["value"][labels == name]
        histogram.hist(own, edges, histtype="stepfilled", alpha=0.2, color=colour(place))
        histogram.hist(own, edges, histtype="step", color=colour(place), label=wrapped(name))
    histogram.set(xlabel=title, ylabel="Subjects")
    histogram.locator_params(axis="x", nbins=5)

    ordered = values.sort_values("value").iloc[:: max(1, len(values) // 500)]
    rank, margin = np.linspace(0, 100, len(ordered)), 1.96 * ordered["stderr"]
    ranked.fill_between(
        rank, ordered["value"] - margin, ordered["value"] + margin, color=GREY, alpha=0.25, lw=0
    )
    ranked.plot(rank, ordered["value"], color="black")
    ranked.set(xlabel="Subjects, from the lowest value (%)", ylabel=title)
    if values["value"].min() < 0 < values["value"].max():
        histogram.axvline(0, color=GREY, lw=0.6)
        ranked.axhline(0, color=GREY, lw=0.6)
    legend_below(figure, histogram)
    return figure


def removal_curve(curve: pd.DataFrame, metric: str) -> Figure:
    figure, (axes,) = canvas(COLUMN, 2.9)
    for order, label, shade, line in (
        ("value", "Lowest first", BLUE, "o-"),
        ("random", "At random", GREY, "s--"),
    ):
        part = curve[curve["order"] == order]
        share = 100 * part["share_removed"]
        axes.fill_between(share, part["low"], part["high"], color=shade, alpha=0.18, lw=0)
        axes.plot(share, part["change"], line, color=shade, label=label)
    axes.axhline(0, color="black", lw=0.6)
    axes.set(xlabel="Training subjects removed (%)", ylabel=f"Gain in held-out {metric}")
    legend_below(figure, axes)
    return figure
