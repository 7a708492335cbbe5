"""What a report is made of, and how its numbers are written."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:  # the terminal uses this module too, and need not wait for Matplotlib
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Plot:
    """A figure, saved as `figures/<name>.svg`. The caption says how to read it."""

    name: str
    title: str
    caption: str
    draw: Callable[[], "Figure"]


@dataclass(frozen=True, eq=False)
class Grid:
    """A table of text for reading. Its numbers are in `tables/<source>.csv`."""

    title: str
    caption: str
    cells: pd.DataFrame
    source: str | None = None


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


Part = str | Plot | Grid | Bullets


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part]


@dataclass(frozen=True)
class Document:
    """A whole report. The first finding is the verdict."""

    title: str
    findings: list[str]
    sections: list[Section]
    banners: list[str] = field(default_factory=list)

    @property
    def plots(self) -> list[Plot]:
        return [
            part for section in self.sections for part in section.parts if isinstance(part, Plot)
        ]


def number(value: float | None, digits: int = 2, scale: float = 1, sign: bool = False) -> str:
    if value is None or math.isnan(value):
        return "\u2013"
    return f"{value * scale:{'+' * sign}z,.{digits}f}".replace("-", "\u2212")


def percent(share: float | None, digits: int = 0) -> str:
    text = number(share, digits, 100)
    return text + "%" * (text != "\u2013")


def with_limits(
    triple: Iterable[float],
    digits: int = 2,
    scale: float = 1,
    sign: bool = False,
    unit: str = "",
    lead: str = "",
) -> str:
    """Write an estimate and its limits, as in "0.81 (0.75 to 0.86)"."""
    estimate, low, high = (number(value, digits, scale, sign) for value in triple)
    return estimate if estimate == "\u2013" else f"{estimate}{unit} ({lead}{low} to {high})"


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else number(value, 3)


def series(items: Iterable[str], most: int = 12) -> str:
    """Join words as "a, b and c"."""
    items = list(items)
    if len(items) > most:
        items = [*items[:most], f"{len(items) - most} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
