"""Risks and effects over time."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from cohortlens.report.document import capital
from cohortlens.report.figures.performance import draw_groups
from cohortlens.report.figures.style import (
    GREY,
    LINES,
    canvas,
    colour,
    kept_apart,
    label_rows,
    legend_below,
    panels,
    wrapped,
)
from cohortlens.stats.privacy import LEAST_PEOPLE

_RISKS = ["predicted", "observed", "low", "high"]
_MOST_TICKS = 7


def _in_percent(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(**{name: 100 * table[name] for name in _RISKS})


def calibration(curves: pd.DataFrame, unit: str) -> Figure:
    by_horizon = _in_percent(curves).groupby("class", sort=False)
    figure, all_axes = panels(len(by_horizon), 3, 2.9 if len(by_horizon) < 3 else 2.4)
    for axes, (horizon, groups) in zip(all_axes, by_horizon, strict=True):
        top = groups[_RISKS].max(axis=None)
        axes.plot([0, top], [0, top], color="black", lw=0.6)
        draw_groups(axes, groups)
        axes.set(
            xlabel="Predicted risk (%)", ylabel="Observed risk (%)", title=f"By {horizon} {unit}"
        )
    return figure


def risk_groups(table: pd.DataFrame, times: Sequence[float], event: str, unit: str) -> Figure:
    """Draw each group's curves, above its numbers at risk. A missing row had too few."""
    figure, (axes, counts) = canvas(5.2, 4.1, rows=2, sharex=True, height_ratios=(5, 1))
    ticks = times[:: -(-len(times) // _MOST_TICKS)]
    groups = _in_percent(table).groupby("group", sort=False)
    for place, (name, rows) in enumerate(groups):
        shade, months = colour(place), rows["months"]
        axes.fill_between(months, rows["low"], rows["high"], color=shade, alpha=0.15, lw=0)
        marker = "os^"[place % 3]
        axes.plot(months, rows["observed"], marker=marker, color=shade, label=capital(str(name)))
        axes.plot(months, rows["predicted"], "--", color=shade)
        at_risk = dict(zip(months, rows["at_risk"], strict=True))
        for time in ticks:
            text = f"{at_risk[time]:,.0f}" if time in at_risk else f"<{LEAST_PEOPLE}"
            counts.text(time, place, text, ha="center", va="center")
    axes.plot([], [], "--", color=GREY, label="Predicted")
    axes.set_xticks(ticks, [f"{time:g}" for time in ticks])
    axes.set(xlabel=capital(unit), ylabel=f"Risk of {wrapped(event, 30, 1)} (%)", ylim=(0, None))
    axes.set_xlim(-0.06 * times[-1], 1.04 * times[-1])
    axes.tick_params(labelbottom=True)
    axes.legend(loc="upper left")
    label_rows(counts, [capital(str(name)) for name, _ in groups])
    counts.set_title("Number at risk", loc="left")
    counts.spines[:].set_visible(False)
    counts.tick_params(bottom=False, labelbottom=False)
    return figure


def effects(table: pd.DataFrame, unit: str) -> Figure:
    figure, (axes,) = canvas(5.2, 3.4)
    features = table.groupby("feature", sort=False)
    names = kept_apart((name for name, _ in features), 36, 1)
    for place, (name, (_, rows)) in enumerate(zip(names, features, strict=True)):
        line, size = LINES[place % len(LINES)], 100 * rows["mean_abs_shap"]
        axes.plot(rows["months"], size, line, color=colour(place), label=name)
    axes.set(xlabel=capital(unit), ylabel="Mean size of effect on risk (points)")
    axes.set(xlim=(0, None), ylim=(0, None))
    legend_below(figure, axes, 2)
    return figure
