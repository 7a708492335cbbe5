"""The one style of every figure."""

import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib.figure import Figure

from cohortlens.report.document import visible

# Okabe and Ito's colours, which stay distinct with every common colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31")
BLUE, ORANGE = COLOURS[:2]
GREY = "#6E6E6E"
LINES = ("-", "--", "-.", ":")
# A journal's single and double column, in inches. Text is 7 to 8 points at these widths.
COLUMN, PAGE = 3.5, 7.0

_STYLE: Any = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,  # finding room for each title takes a tenth of a figure's time
    "axes.linewidth": 0.6,
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 8,
    "legend.fontsize": 7.5,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # TrueType, since journals refuse Type 3
    "savefig.bbox": "standard",
    "svg.fonttype": "none",
    "svg.hashsalt": "cohortlens",
    "text.hinting": "no_hinting",  # so that a label is as wide at every resolution
    "text.parse_math": False,  # a dollar sign in a label is only a dollar sign
    "text.usetex": False,
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
}


def colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]


def wrapped(text: object, width: int = 28, lines: int = 2) -> str:
    """Fit the user's text into a label."""
    parts = textwrap.wrap(str(text), width) or [""]
    if len(parts) > lines:  # long names often differ only at their end
        end = "\u2026" + str(text)[1 - (width if lines > 1 else width // 2) :]
        parts = [*parts[: lines - 1], end] if lines > 1 else [str(text)[: width // 2] + end]
    label = visible("\n".join(parts))
    return " " + label if label.startswith("_") else label  # legends skip a leading underscore


def kept_apart(names: Iterable[object], width: int, lines: int = 2) -> list[str]:
    """Fit names into labels, with more lines for those that would be cut to the same text."""
    names = list(names)
    labels = [wrapped(name, width, lines) for name in names]
    return [
        label if labels.count(label) == 1 else wrapped(name, width, len(str(name)))
        for name, label in zip(names, labels, strict=True)
    ]


def canvas(
    width: float, height: float, rows: int = 1, columns: int = 1, **options: Any
) -> tuple[Figure, Any]:
    """Return a figure outside pyplot's global state, and its axes as a flat array."""
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options).ravel()


def panels(
    count: int, across: int, height: float, single: float = COLUMN, **options: Any
) -> tuple[Figure, Any]:
    """Return a figure of `count` panels, each `height` tall. One alone is `single` wide."""
    across = min(across, count)
    down = -(-count // across)
    figure, axes = canvas(single if across == 1 else PAGE, height * down, down, across, **options)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def label_rows(axes: Any, names: Iterable[object], width: int = 24) -> None:
    """Name the rows 0, 1, 2... from the top down. Wide labels keep to one line."""
    labels = kept_apart(names, width, 1 if width > 40 else 2)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def legend_below(figure: Figure, axes: Any, across: int = 3) -> None:
    """Put a panel's legend where it can cover no data."""
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=across)


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `files.py` sees to that
        yield
