"""SHAP values: summaries over subjects, and one subject's forces."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from cohortlens.arrays import Floats
from cohortlens.report.figures.style import (
    BLUE,
    COLUMN,
    GREY,
    ORANGE,
    PAGE,
    canvas,
    kept_apart,
    label_rows,
    panels,
    wrapped,
)

_SHADES = colormaps["viridis"].with_extremes(bad="#AAAAAA")
_MOST_FORCES = 8


def swarm_offsets(values: Floats) -> Floats:
    """Spread ascending values up and down, in proportion to how crowded they are."""
    bins = np.floor((values - values[0]) / max(np.ptp(values), 1e-30) * 50)
    place = np.arange(values.size) - np.searchsorted(bins, bins)
    offsets = np.ceil(place / 2) * np.where(place % 2, 1, -1)
    return np.asarray(0.38 * offsets / max(np.abs(offsets).max(), 3))


def summaries(by_panel: dict[str, pd.DataFrame], axis: str) -> Figure:
    n_rows = max(points["feature"].nunique() for points in by_panel.values())
    figure, all_axes = panels(len(by_panel), 2, 0.9 + 0.27 * max(n_rows, 4), single=4.8)
    for axes, (heading, points) in zip(all_axes, by_panel.items(), strict=True):
        features = points.groupby("feature", sort=False)["shap"]
        heights = features.ngroup() + features.transform(
            lambda values: swarm_offsets(values.to_numpy())
        )
        axes.axvline(0, color=GREY, lw=0.6)
        axes.scatter(
            points["shap"],
            heights,
            4,
            _SHADES(points["rank"].to_numpy()),
            linewidths=0,
            rasterized=True,
        )
        label_rows(axes, points["feature"].unique())
        axes.set(xlabel=wrapped(axis, 48), title=wrapped(heading, 34))
        axes.locator_params(axis="x", nbins=4)
        axes.ticklabel_format(axis="x", style="plain")
        if np.ptp(points["shap"]) < 0.004:
            axes.ticklabel_format(axis="x", style="sci", scilimits=(0, 0))
            axes.xaxis.labelpad = 12
    bar = figure.colorbar(
        ScalarMappable(cmap=_SHADES),
        ax=list(all_axes),
        ticks=[0, 1],
        aspect=40 * -(-len(by_panel) // 2),
        shrink=0.8,
        pad=0.02,
    )
    bar.ax.set_yticklabels(["Low", "High"])
    bar.set_label("Feature value", labelpad=-12)
    return figure


def _draw_forces(axes: Any, forces: pd.DataFrame, units: str) -> None:
    forces = forces.sort_values("shap", key=np.abs, ascending=False)
    names = [
        f"{name} = {wrapped(value, 20, 1)}"
        for name, value in zip(kept_apart(forces["feature"], 40, 1), forces["value"], strict=True)
    ]
    steps, base = forces["shap"].to_numpy(), forces["base_value"].iloc[0]
    if len(steps) > _MOST_FORCES + 1:
        names = [*names[:_MOST_FORCES], f"{len(steps) - _MOST_FORCES} other features"]
        steps = np.append(steps[:_MOST_FORCES], steps[_MOST_FORCES:].sum())
    ends = base + steps[::-1].cumsum()[::-1]
    axes.use_sticky_edges = False
    axes.barh(
        np.arange(len(steps)), steps, 0.7, ends - steps, color=np.where(steps > 0, ORANGE, BLUE)
    )
    axes.axvline(base, color=GREY, lw=0.8, ls=":")
    axes.axvline(ends[0], color="black", lw=0.8)
    label_rows(axes, names, 66)
    axes.set_xlabel(f"{units.capitalize()}: {base:.2f} on average, {ends[0]:.2f} here")


def forces(by_panel: dict[str, pd.DataFrame], units: str) -> Figure:
    figure, all_axes = canvas(6.2, 2.4 * len(by_panel), rows=len(by_panel), sharex=True)
    for axes, (heading, table) in zip(all_axes, by_panel.items(), strict=True):
        _draw_forces(axes, table, units)
        axes.set_title(heading, pad=10)
        axes.tick_params(labelbottom=True)
    figure.suptitle("Subject-level data: one person's measurements", color=ORANGE, weight="bold")
    return figure


def importances(table: pd.DataFrame) -> Figure:
    shown = table[table["selected"]].head(40)
    figure, (axes,) = canvas(1.35 * COLUMN, 0.7 + 0.135 * len(shown))
    axes.barh(np.arange(len(shown)), shown["importance"], color=BLUE)
    axes.axvline(table["importance"].mean(), color="black", lw=0.8, ls="--")
    label_rows(axes, shown["feature"], 44)
    axes.set_xlabel("Share of forest importance")
    return figure


def mean_effects(sizes: pd.Series, units: str) -> Figure:
    shown = sizes.head(20)
    figure, (axes,) = canvas(1.35 * COLUMN, 0.7 + 0.16 * len(shown))
    axes.barh(np.arange(len(shown)), shown, color=BLUE)
    label_rows(axes, shown.index, 44)
    axes.set_xlabel(f"Mean absolute SHAP value ({units})")
    return figure


def heat_map(values: pd.DataFrame, scale: str, limit: float, digits: int = 2) -> Figure:
    """Draw signed numbers, with the table's own row and column labels."""
    figure, (axes,) = canvas(min(PAGE, 3 + 0.5 * values.shape[1]), 1.5 + 0.27 * len(values))
    mesh = axes.pcolormesh(
        np.arange(values.shape[1] + 1) - 0.5,
        np.arange(len(values) + 1) - 0.5,
        values,
        cmap="RdBu_r",
        vmin=-limit,
        vmax=limit,
    )
    for (row, column), value in np.ndenumerate(
        values.to_numpy() if values.shape[1] <= 12 else np.empty((0, 0))
    ):
        text = "" if np.isnan(value) else f"{value:z.{digits}f}".replace("-", "\u2212")
        axes.text(
            column,
            row,
            text,
            ha="center",
            va="center",
            fontsize=7,
            color="white" if abs(value) > 0.6 * limit else "black",
        )
    label_rows(axes, values.index)
    axes.set_xticks(
        range(values.shape[1]),
        kept_apart(values, 32, 1),
        rotation=40,
        ha="right",
        rotation_mode="anchor",
    )
    figure.colorbar(mesh, label=wrapped(scale, max(20, 4 * len(values)), 3), aspect=30)
    return figure
