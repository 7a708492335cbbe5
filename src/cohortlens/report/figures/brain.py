"""Regional SHAP values on the outlines of a brain."""

import json
from collections.abc import Collection
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from cohortlens.report.figures.style import PAGE, canvas
from cohortlens.vocabulary.regions import AREA, THICKNESS, VOLUME

Outlines = dict[str, list[list[int]]]
_UNUSED = "#DDDDDD"
_LABELLED = {
    "lateral_left": "Left",
    "lateral_right": "Right",
    "Left-Hippocampus": "Left",
    "Right-Hippocampus": "Right",
}


def outlines() -> dict[str, Outlines]:
    """Return, for the cortex and for a coronal slice, each region's polygons as x, y, x, y..."""
    return dict(
        json.loads((files("cohortlens.report.figures") / "outlines/brain.json").read_bytes())
    )


class View(NamedTuple):
    """A panel, with the outline of each feature that it can show."""

    title: str
    shapes: Outlines
    is_slice: bool = False


def views_of(features: Collection[str]) -> list[View]:
    """Return the panels for the measures among these features. Volumes have two."""
    cortex, deep = outlines().values()
    views = []
    if any(name in features for name in (*cortex, *deep)):
        views += [View("Cortical volume", cortex), View("Deep volumes", deep, is_slice=True)]
    for measure, title in ((THICKNESS, "Cortical thickness"), (AREA, "Surface area")):
        shapes = {name.replace(f"_{VOLUME}", f"_{measure}"): each for name, each in cortex.items()}
        if any(name in features for name in shapes):
            views.append(View(title, shapes))
    return views


def _are_volumes(views: list[View]) -> bool:
    return views[-1].is_slice


def description(views: list[View]) -> str:
    if _are_volumes(views):
        return "Outer and inner cortex (left), and a coronal slice (right)."
    deep = ", and deep volumes on a coronal slice" if any(view.is_slice for view in views) else ""
    scale = " All panels share one scale." if len(views) > 1 else ""
    return f"The cortex is seen from outside and inside{deep}.{scale}"


def regional_shap(importance: pd.Series, units: str) -> Figure:
    views = views_of(importance.index)
    across, down = min(len(views), 2), (len(views) + 1) // 2
    ratios = (1.6, 1) if _are_volumes(views) else None
    figure, all_axes = canvas(PAGE, 3.7 if down == 1 else 6, down, across, width_ratios=ratios)
    drawn = importance[importance.index.isin([name for view in views for name in view.shapes])]
    scale = ScalarMappable(Normalize(0, drawn.max()), "YlOrBr")
    for axes in all_axes:
        axes.set_axis_off()
    for axes, view in zip(all_axes, views, strict=False):
        _draw(axes, view.shapes, drawn, scale)
        if not _are_volumes(views):
            axes.set_title(view.title, pad=12)
    label = f"Mean absolute SHAP value ({units})"
    figure.colorbar(scale, ax=all_axes, location="bottom", shrink=0.5, aspect=35, label=label)
    return figure


def _draw(axes: Any, regions: Outlines, values: pd.Series, scale: ScalarMappable) -> None:
    shapes = [
        (name, np.reshape(points, (-1, 2)))
        for name, polygons in regions.items()
        for points in polygons
    ]
    shades = [scale.to_rgba(values[name]) if name in values else _UNUSED for name, _ in shapes]
    axes.add_collection(
        PolyCollection(
            [points for _, points in shapes],
            facecolors=shades,
            edgecolors="#555555",
            linewidths=0.3,
        )
    )
    axes.autoscale()
    axes.set(aspect="equal", ylim=axes.get_ylim()[::-1])
    for name, points in shapes:
        if name in _LABELLED:
            top = points[:, 1].min() if name.startswith("lateral") else 0
            axes.annotate(
                _LABELLED[name],
                (points[:, 0].mean(), top),
                (0, 4),
                textcoords="offset points",
                ha="center",
            )
