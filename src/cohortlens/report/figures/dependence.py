"""SHAP values against their features' own values, alone and by a second feature."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.artist import setp
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cohortlens.report.figures.style import GREY, LINES, colour, kept_apart, panels, wrapped
from cohortlens.vocabulary import grouping

_MARKERS = "os^"
_LONGEST_UPRIGHT_NAMES = 22  # letters under one panel


class Trace(NamedTuple):
    """One panel: a table of groups for each of its lines. A lone line has no name."""

    axis: str
    lines: dict[str, pd.DataFrame]
    legend: str = ""


def _draw_numbers(axes: Any, rows: pd.DataFrame, place: int) -> None:
    own = colour(place)
    axes.fill_between(
        rows["value"], rows["shap_low"], rows["shap_high"], color=own, alpha=0.2, lw=0
    )
    axes.plot(
        rows["value"], rows["shap"], color=own, ls=LINES[place], marker=_MARKERS[place], ms=2.5
    )


def _draw_levels(axes: Any, rows: pd.DataFrame, at: Any, place: int) -> None:
    axes.vlines(at, rows["shap_low"], rows["shap_high"], colour(place), alpha=0.35, lw=3)
    axes.plot(at, rows["shap"], _MARKERS[place], color=colour(place))


def _draw(axes: Any, trace: Trace) -> None:
    """Numbers lie along the axis. Levels stand side by side, as "missing" does beside numbers."""
    everything = pd.concat(trace.lines.values())
    values, levels = np.unique(everything["value"].dropna()), everything["level"].dropna().unique()
    span = (np.ptp(values) or 1) if values.size else 1
    first = values[-1] + 0.25 * span if values.size else 0
    at = dict(zip(levels, first + np.arange(len(levels)), strict=True))
    axes.axhline(0, color=GREY, lw=0.6)
    for place, (name, rows) in enumerate(trace.lines.items()):
        numbers, named = rows[rows["level"].isna()], rows[rows["level"].notna()]
        shift = (place - (len(trace.lines) - 1) / 2) * (0.04 * span if values.size else 0.15)
        if values.size > 2:
            _draw_numbers(axes, numbers, place)
        else:
            _draw_levels(axes, numbers, numbers["value"] + shift, place)
        _draw_levels(axes, named, [at[level] + shift for level in named["level"]], place)
        axes.plot([], [], _MARKERS[place], color=colour(place), label=wrapped(name, 28, 1))
    locator = MaxNLocator(4, steps=[1, 2, 5, 10], integer=bool(np.all(values % 1 == 0)))
    ticks = values if values.size <= 2 else locator.tick_values(values[0], values[-1])
    if values.size > 2:
        ticks = ticks[(ticks >= values[0] - 0.04 * span) & (ticks <= values[-1] + 0.04 * span)]
    names = kept_apart(levels, 20, 1)
    numerals = [f"{tick:z{grouping(*ticks)}.10g}".replace("-", "\u2212") for tick in ticks]
    axes.set_xticks([*ticks, *at.values()], [*numerals, *names])
    if sum(map(len, names)) > _LONGEST_UPRIGHT_NAMES:
        setp(axes.get_xticklabels(), rotation=40, ha="right", rotation_mode="anchor")
    axes.margins(x=0.1 if values.size > 2 else 0.3 / max(1, len(levels) / 3))
    axes.set_xlabel(wrapped(trace.axis, 32))
    if trace.legend:
        axes.legend(
            title=wrapped(trace.legend, 32),
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            ncols=1 if sum(map(len, trace.lines)) > _LONGEST_UPRIGHT_NAMES else 3,
            handletextpad=0,
            columnspacing=0.6,
        )


def traces(each: list[Trace], axis: str) -> Figure:
    figure, all_axes = panels(len(each), 3, 2.6 if each[0].legend else 2.0, sharey=True)
    for axes, trace in zip(all_axes, each, strict=True):
        _draw(axes, trace)
    for axes in all_axes[::3]:
        axes.set_ylabel(wrapped(axis, 30))
    return figure
