"""The outcome at each site, and site effects before and after harmonising."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from cohortlens.report.figures.style import (
    BLUE,
    GREY,
    ORANGE,
    PAGE,
    canvas,
    label_rows,
    legend_below,
    wrapped,
)


def paired_dots(table: pd.DataFrame, measure: str, are_shares: bool) -> Figure:
    """Draw each row's two columns as a filled and an open dot."""
    figure, (axes,) = canvas(0.75 * PAGE, 1.0 + 0.16 * len(table))
    places, (first, second) = range(len(table)), table.columns
    axes.hlines(places, table[first], table[second], color=GREY, lw=0.6)
    axes.plot(table[first], places, "o", color=BLUE, ms=4.5, label=first, clip_on=False)
    axes.plot(table[second], places, "s", color=ORANGE, mfc="none", label=second, clip_on=False)
    label_rows(axes, table.index, 52)
    axes.tick_params(axis="y", pad=6)  # room for a dot at zero
    axes.set_xlabel(wrapped(measure, 64))
    if are_shares:
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    legend_below(figure, axes)
    return figure
