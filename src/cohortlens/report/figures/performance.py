"""How well a model predicts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cohortlens.report.document import WITHHELD
from cohortlens.report.figures.style import (
    BLUE,
    COLUMN,
    GREY,
    LINES,
    PAGE,
    canvas,
    colour,
    label_rows,
    legend_below,
    panels,
    wrapped,
)


def draw_groups(axes: Any, groups: pd.DataFrame, label: str | None = None) -> None:
    observed = groups["observed"]
    errors = [(observed - groups["low"]).clip(lower=0), (groups["high"] - observed).clip(lower=0)]
    axes.errorbar(
        groups["predicted"], observed, errors, fmt="o-", color=BLUE, elinewidth=0.7, label=label
    )


def mean_calibration(groups: pd.DataFrame, outcome: str) -> Figure:
    figure, (axes,) = canvas(COLUMN, 3.3)
    ends = groups[["predicted", "low", "high"]].to_numpy()
    diagonal = [ends.min(), ends.max()]
    axes.plot(diagonal, diagonal, color="black", lw=0.6)
    draw_groups(axes, groups)
    axes.set(xlabel="Predicted mean", ylabel="Observed mean", title=wrapped(outcome, 44))
    axes.locator_params(nbins=6)
    return figure


def calibration(curves: pd.DataFrame) -> Figure:
    classes = curves["class"].unique()
    figure, all_axes = panels(len(classes), 3, 2.9 if len(classes) < 4 else 2.4)
    for axes, name in zip(all_axes, classes, strict=True):
        own, risk = (
            curves[(curves["class"] == name) & (curves["output"] == output)]
            for output in ("model", "risk")
        )
        axes.plot([0, 1], [0, 1], color="black", lw=0.6)
        if not np.array_equal(own["predicted"], risk["predicted"]):
            axes.plot(own["predicted"], own["observed"], "s--", color=GREY, label="Model's output")
        draw_groups(axes, risk, "Calibrated risk")
        axes.set(
            xlabel="Predicted share",
            ylabel="Observed share",
            title=wrapped(name),
            xlim=(-0.02, 1.02),
            ylim=(-0.02, 1.02),
        )
    legend_below(figure, all_axes[0])
    return figure


def roc(curves: dict[str, pd.DataFrame]) -> Figure:
    figure, (axes,) = canvas(COLUMN, 3.1 + 0.16 * len(curves))
    axes.plot([0, 1], [0, 1], color="black", lw=0.6)
    for place, (name, curve) in enumerate(curves.items()):
        axes.plot(
            curve["false_positive_rate"],
            curve["sensitivity"],
            LINES[place % len(LINES)],
            color=colour(place),
            label=wrapped(name, 48, 1),
        )
    axes.set(
        xlabel="1 \u2212 specificity", ylabel="Sensitivity", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02)
    )
    legend_below(figure, axes, 1)
    return figure


def confusion(table: pd.DataFrame, classes: Sequence[str], totals: Sequence[int | None]) -> Figure:
    """Draw the visits in each cell as shares of their class's total. A gap is a withheld cell."""
    counts = table["visits"].to_numpy(float).reshape(len(classes), -1)
    shares, edges = counts / np.array(totals, float)[:, None], np.arange(len(classes) + 1) - 0.5
    figure, (axes,) = canvas(
        min(PAGE, 1.3 + 0.05 * min(24, max(map(len, classes))) + 0.55 * len(classes)),
        min(PAGE, 1.5 + 0.45 * len(classes)),
    )
    axes.set_facecolor("#E4E4E4")
    axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares if len(classes) <= 10 else np.empty((0, 0))):
        axes.text(
            column,
            row,
            WITHHELD if np.isnan(share) else f"{counts[row, column]:,.0f}\n{share:.0%}",
            ha="center",
            va="center",
            color="white" if share > 0.55 else "black",
        )
    label_rows(axes, classes, 24)
    axes.set_xticks(
        range(len(classes)),
        [wrapped(name, 32, 1) for name in classes],
        rotation=30,
        ha="right",
        rotation_mode="anchor",
    )
    axes.set(xlabel="Predicted", ylabel="Recorded")
    return figure
