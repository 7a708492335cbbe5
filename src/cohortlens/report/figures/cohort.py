"""Who is in the study."""

import pandas as pd
from matplotlib.figure import Figure

from cohortlens.report.document import counted
from cohortlens.report.figures.style import BLUE, GREY, canvas, wrapped


def flow_chart(flow: pd.DataFrame) -> Figure:
    figure, (axes,) = canvas(5.0, 0.62 * len(flow))
    by_rows = flow["rows"].notna().all() and flow["rows"].iloc[0] != flow["subjects"].iloc[0]
    arrow = {"arrowstyle": "-|>", "color": GREY, "lw": 0.7, "shrinkA": 0, "shrinkB": 0}

    def count(subjects: int, rows: float) -> str:
        return counted(subjects, "subject") + (f", {rows:,.0f} rows" if by_rows else "")

    for place, step in enumerate(flow.to_dict("records")):
        box = {"boxstyle": "round,pad=0.45", "fc": "#F1F7FB", "ec": BLUE, "lw": 0.8}
        axes.text(
            0.2, -place, count(step["subjects"], step["rows"]), ha="center", va="center", bbox=box
        )
        if place:
            axes.annotate("", (0.2, 0.21 - place), (0.2, 0.79 - place), arrowprops=arrow)
            axes.annotate("", (0.42, 0.5 - place), (0.2, 0.5 - place), arrowprops=arrow)
            excluded = count(step["subjects_excluded"], step["rows_excluded"])
            axes.text(
                0.43,
                0.5 - place,
                f"{wrapped(step['step'], 50)}\n{excluded}",
                va="center",
                fontsize=7.5,
            )
    axes.set(xlim=(0, 1), ylim=(0.7 - len(flow), 0.3))
    axes.set_axis_off()
    return figure
