"""How well a model predicts."""

import pandas as pd
from matplotlib.figure import Figure

from cohortlens.report.figures.style import BLUE, GREY, legend_below, panels, wrapped


def calibration(curves: pd.DataFrame) -> Figure:
    classes = curves["class"].unique()
    figure, all_axes = panels(len(classes), 3, 2.9 if len(classes) < 4 else 2.4)
    for axes, name in zip(all_axes, classes, strict=True):
        own, risk = (
            curves[(curves["class"] == name) & (curves["output"] == output)]
            for output in ("model", "risk")
        )
        axes.plot([0, 1], [0, 1], color="black", lw=0.6)
        axes.plot(own["predicted"], own["observed"], "s--", color=GREY, label="Model's output")
        errors = [
            (risk["observed"] - risk["low"]).clip(lower=0),
            (risk["high"] - risk["observed"]).clip(lower=0),
        ]
        axes.errorbar(
            risk["predicted"],
            risk["observed"],
            errors,
            fmt="o-",
            color=BLUE,
            elinewidth=0.7,
            label="Calibrated risk",
        )
        axes.set(
            xlabel="Predicted share",
            ylabel="Observed share",
            title=wrapped(name),
            xlim=(-0.02, 1.02),
            ylim=(-0.02, 1.02),
        )
    legend_below(figure, all_axes[0])
    return figure
