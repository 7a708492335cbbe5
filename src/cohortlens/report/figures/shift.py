"""How far a cohort's features lie from those of training."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cohortlens.report.figures.style import BLUE, COLUMN, GREY, canvas, label_rows


def shifts(table: pd.DataFrame, names: list[str]) -> Figure:
    figure, (axes,) = canvas(1.35 * COLUMN, 0.8 + 0.16 * len(table))
    places = np.arange(len(table))
    axes.axvline(0, color=GREY, lw=0.8)
    axes.hlines(places, table["low"], table["high"], color=BLUE)
    axes.plot(table["estimate"], places, "o", color=BLUE)
    label_rows(axes, names, 44)
    axes.set_xlabel("Mean less the training mean (training SDs)")
    return figure
