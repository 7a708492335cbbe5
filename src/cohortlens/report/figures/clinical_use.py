"""What follows from acting on the risks."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from cohortlens.report.figures.style import (
    BLUE,
    GREY,
    LINES,
    ORANGE,
    colour,
    legend_below,
    panels,
    wrapped,
)

SHARE_TITLES = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
}


def _band(axes: Any, rows: pd.DataFrame, name: str, shade: str, line: str, label: str) -> None:
    rows = rows[rows["positive"] > 0]  # a line to the others would cross what is withheld
    at, low, high = (100 * rows[each] for each in ("threshold", f"{name}_low", f"{name}_high"))
    axes.fill_between(at, low, high, color=shade, alpha=0.15, lw=0)
    axes.plot(at, 100 * rows[name], line, color=shade, label=label)


def _frame(axes: Any, rows: pd.DataFrame, title: str, chosen: float | None) -> None:
    """The axis ends where nobody is positive any more."""
    last = max(0.05, chosen or 0, rows["threshold"][rows["positive"] > 0].max())
    if chosen:
        axes.axvline(100 * chosen, color=GREY, lw=0.6, ls=":")
    axes.set(xlabel="Threshold (% risk)", title=wrapped(title), xlim=(0, min(100, 105 * last)))


def decision_curves(tables: Mapping[str, pd.DataFrame], model: str, chosen: float | None) -> Figure:
    """Draw a panel for each titled part of a table of thresholds."""
    figure, all_axes = panels(len(tables), 3, 2.9 if len(tables) < 3 else 2.5)
    for axes, (title, table) in zip(all_axes, tables.items(), strict=True):
        own, base = (table[table["model"] == name] for name in ("selected", "clinical"))
        _band(axes, own, "net_benefit", BLUE, "-", wrapped(model, 24, 1))
        if len(base):
            at, benefit = 100 * base["threshold"], 100 * base["net_benefit"]
            axes.plot(at, benefit, "--", color=ORANGE, label="Base model")
        axes.plot(100 * own["threshold"], 100 * own["treat_all"], "-.", c=GREY, label="Treat all")
        axes.axhline(0, color="black", lw=0.6, label="Treat none")
        _frame(axes, own, title, chosen)
        top = max(100 * own["net_benefit_high"].max(), 1)
        axes.set(ylabel="Net benefit per 100", ylim=(-0.15 * top, 1.05 * top))
    legend_below(figure, all_axes[0], 2 if len(tables) == 1 else 4)
    return figure


def by_threshold(tables: Mapping[str, pd.DataFrame], chosen: float | None) -> Figure:
    figure, all_axes = panels(len(tables), 3, 2.9 if len(tables) < 3 else 2.5)
    for axes, (title, table) in zip(all_axes, tables.items(), strict=True):
        own = table[table["model"] == "selected"]
        for place, (name, label) in enumerate(SHARE_TITLES.items()):
            _band(axes, own, name, colour(place), LINES[place], label)
        _frame(axes, own, title, chosen)
        axes.set(ylabel="Share (%)", ylim=(0, 102))
    legend_below(figure, all_axes[0], 2 if len(tables) == 1 else 4)
    return figure
