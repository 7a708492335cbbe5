"""Subjects' values, and what removing subjects does."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cohortlens.report.figures.explanations import swarm_offsets
from cohortlens.report.figures.style import (
    BLUE,
    COLUMN,
    GREY,
    PAGE,
    canvas,
    colour,
    label_rows,
    legend_below,
    panels,
)
from cohortlens.stats.intervals import Z_95


def value_distribution(
    values: pd.DataFrame,
    labels: pd.Series,
    classes: Sequence[str],
    title: str,
    limits: tuple[float, float],
) -> Figure:
    """Draw values by class and in order. Those beyond `limits` are drawn at the limit."""
    figure, (clouds, ranked) = canvas(PAGE, max(2.7, 0.3 * len(classes)), columns=2)
    for place, name in enumerate(classes):
        own = np.sort(values["value"][labels == name].clip(*limits))
        if own.size:
            heights = place + swarm_offsets(own)
            clouds.scatter(own, heights, 6, colour(place), linewidths=0, rasterized=True)
    label_rows(clouds, classes)
    clouds.set_xlabel(title)
    clouds.locator_params(axis="x", nbins=5)

    ordered = values.sort_values("value").assign(rank=np.linspace(0, 100, len(values)))
    ordered = ordered[ordered["value"].between(*limits)].iloc[:: max(1, len(values) // 500)]
    rank, value, margin = ordered["rank"], ordered["value"], Z_95 * ordered["stderr"]
    ranked.fill_between(rank, value - margin, value + margin, color=GREY, alpha=0.25, lw=0)
    ranked.plot(rank, value, color="black")
    ranked.set(xlabel="Subjects, from the lowest value (%)", ylabel=title, xlim=(0, 100))
    if limits[0] < 0 < limits[1]:
        clouds.axvline(0, color=GREY, lw=0.6)
        ranked.axhline(0, color=GREY, lw=0.6)
    return figure


def removal_curves(by_heading: dict[str, pd.DataFrame]) -> Figure:
    figure, all_axes = panels(len(by_heading), 2, 2.9)
    for axes, (heading, curve) in zip(all_axes, by_heading.items(), strict=True):
        for order, label, shade, line in (
            ("value", "Most doubtful first", BLUE, "o-"),
            ("random", "At random", GREY, "s--"),
        ):
            part = curve[curve["order"] == order]
            share = 100 * part["share_removed"]
            axes.fill_between(share, part["low"], part["high"], color=shade, alpha=0.18, lw=0)
            axes.plot(share, part["change"], line, color=shade, label=label)
        axes.axhline(0, color="black", lw=0.6)
        axes.set(xlabel="Training subjects removed (%)", ylabel=heading)
    legend_below(figure, all_axes[0])
    return figure


def random_removals(gains: pd.Series, gain: Sequence[float], heading: str) -> Figure:
    figure, (axes,) = canvas(COLUMN, 2.5)
    counts, _, _ = axes.hist(
        gains, min(15, gains.nunique()), color="#BBBBBB", label="Random removals"
    )
    estimate, low, high = gain
    axes.errorbar(
        estimate,
        1.15 * counts.max(),
        xerr=[[estimate - low], [high - estimate]],
        fmt="o",
        color=BLUE,
        capsize=3,
        label="This procedure",
    )
    axes.axvline(0, color="black", lw=0.6)
    axes.set(xlabel=heading, ylabel="Random removals", ylim=(0, 1.3 * counts.max()))
    axes.locator_params(axis="x", nbins=5)
    legend_below(figure, axes)
    return figure


def removed_by_group(audit: pd.DataFrame, names: list[str], overall: float) -> Figure:
    figure, (axes,) = canvas(5.2, 0.7 + 0.165 * len(audit))
    share = 100 * audit["share"]
    axes.axvline(100 * overall, color=GREY, lw=0.8, ls="--")
    axes.errorbar(
        share,
        range(len(audit)),
        xerr=[share - 100 * audit["low"], 100 * audit["high"] - share],
        fmt="o",
        color=BLUE,
        elinewidth=0.8,
    )
    for boundary in np.flatnonzero(
        audit["variable"].to_numpy()[1:] != audit["variable"].to_numpy()[:-1]
    ):
        axes.axhline(boundary + 0.5, color="#DDDDDD", lw=0.6)
    label_rows(axes, names, 52)
    axes.set_xlabel("Subjects removed (%)")
    return figure


def published_curves(curves: pd.DataFrame, names: dict[str, str]) -> Figure:
    figure, all_axes = canvas(PAGE, 3.2, columns=2)
    for axes, (measure, label) in zip(
        all_axes, (("accuracy", "Accuracy (%)"), ("f1", "F1 score (%)")), strict=True
    ):
        for place, (values, curve) in enumerate(curves.groupby("values", sort=False)):
            shade = colour(place - 1) if place else GREY
            axes.plot(
                curve["removed"],
                100 * curve[measure],
                ":" if str(values).startswith(("random", "loo")) else "-",
                color=shade,
                label=names[str(values)],
            )
        axes.set(xlabel="Training subjects removed", ylabel=label)
    all_axes[0].axhline(
        100 * curves["no_information_rate"].iloc[0],
        color="black",
        lw=0.7,
        ls="--",
        label="No-information rate",
    )
    legend_below(figure, all_axes[0])
    return figure
