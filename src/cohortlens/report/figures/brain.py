"""Regional SHAP values on the outlines of a brain."""

import json
from importlib.resources import files

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from cohortlens.report.figures.style import PAGE, canvas

_UNUSED = "#DDDDDD"
_LABELLED = {
    "lateral_left": "Left",
    "lateral_right": "Right",
    "Left-Hippocampus": "Left",
    "Right-Hippocampus": "Right",
}


def outlines() -> dict[str, dict[str, list[list[int]]]]:
    """Return, for the cortex and for a coronal slice, each region's polygons as x, y, x, y..."""
    return dict(
        json.loads((files("cohortlens.report.figures") / "outlines/brain.json").read_bytes())
    )


def regional_shap(importance: pd.Series, units: str) -> Figure:
    figure, all_axes = canvas(PAGE, 3.7, columns=2, width_ratios=(1.6, 1))
    views = outlines()
    drawn = importance[importance.index.isin([name for view in views.values() for name in view])]
    scale = ScalarMappable(Normalize(0, drawn.max()), "YlOrBr")
    for axes, view in zip(all_axes, views.values(), strict=True):
        shapes = [
            (name, np.reshape(points, (-1, 2)))
            for name, polygons in view.items()
            for points in polygons
        ]
        shades = [scale.to_rgba(drawn[name]) if name in drawn else _UNUSED for name, _ in shapes]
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
        axes.set_axis_off()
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
    label = f"Mean absolute SHAP value ({units})"
    figure.colorbar(scale, ax=all_axes, location="bottom", shrink=0.5, aspect=35, label=label)
    return figure
