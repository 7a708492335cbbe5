"""How performance grows with the training set."""

import pandas as pd
from matplotlib.figure import Figure

from cohortlens.report.figures.style import BLUE, COLUMN, canvas


def learning_curve(table: pd.DataFrame, score: str) -> Figure:
    figure, (axes,) = canvas(COLUMN, 2.4)
    sizes = table["subjects"]
    axes.fill_between(sizes, table["low"], table["high"], color=BLUE, alpha=0.15, lw=0)
    axes.plot(sizes, table["estimate"], "o-", color=BLUE)
    axes.set_xticks(sizes, [f"{size:,.0f}" for size in sizes])
    axes.set(xlabel="Training subjects", ylabel=f"Held-out {score}")
    return figure
