"""What a report is made of, and how its numbers are written."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from cohortlens.stats.privacy import LEAST_PEOPLE, too_few
from cohortlens.tables.formulas import RISKY
from cohortlens.vocabulary import grouping

if TYPE_CHECKING:  # the terminal uses this module too, and need not wait for Matplotlib
    from matplotlib.figure import Figure


WITHHELD = "withheld"
INTERVAL = "95% interval "
OVER_SUBJECTS = "Estimates with 95% intervals over subjects."
RISK_LIMITS = "95% stability range"
# A signed figure of the report's own, alone or with its limits. It cannot call or refer.
SIGNED_FIGURE = r"[-+]\d[\d.,]*%?(?: [(\u2192][\d.,%) +\u2212to]+)?"
_MOST_ROWS_UNFOLDED = 14
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Plot:
    """A figure, saved as `figures/<name>.svg`. The caption says how to read it.

    One that is `subject_level` stays out of `report.html`.
    """

    name: str
    title: str
    caption: str
    draw: Callable[[], "Figure"]
    subject_level: bool = False

    @property
    def stand_in(self) -> str:
        """What a report says in place of a subject-level figure."""
        return (
            f"{self.title}: this figure holds subject-level data, so it is only in "
            f"figures/{self.name}.svg. {self.caption}"
        )


@dataclass(frozen=True, eq=False)
class Grid:
    """A table of text for reading. Its numbers are in `tables/<source>.csv`."""

    title: str
    caption: str
    cells: pd.DataFrame
    source: str | None = None
    collapsed: bool = False

    @property
    def headings(self) -> list[str]:
        """None is empty: a selection skips an empty corner, and then pastes one column off."""
        return [str(name).strip() or "Item" for name in self.cells.columns]

    @property
    def is_folded(self) -> bool:
        return self.collapsed or len(self.cells) > _MOST_ROWS_UNFOLDED


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


Part = str | Plot | Grid | Bullets


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part]


@dataclass(frozen=True)
class Answer:
    """One of a reader's questions. `terms` explains the words that the answer brings in."""

    question: str
    text: str
    terms: str = ""
    is_verdict: bool = False

    def __str__(self) -> str:
        return f"{self.question} {self.text}"


@dataclass(frozen=True)
class Document:
    """A whole report. It opens with `answers` if it has any, and else with the findings."""

    title: str
    statements: list[str]  # the first is the verdict
    sections: list[Section]
    answers: list[Answer] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    banners: list[str] = field(default_factory=list)

    @classmethod
    def answering(cls, title: str, answers: list[Answer], sections: list[Section]) -> "Document":
        verdict_first = sorted(answers, key=lambda answer: not answer.is_verdict)
        return cls(title, [answer.text for answer in verdict_first], sections, answers)

    @property
    def findings(self) -> list[str]:
        return [self.statements[0], *self.cautions, *self.statements[1:]]

    @property
    def story(self) -> list[str]:
        """The opening as lines of text, in the report's order."""
        return [*map(str, self.answers), *self.cautions] if self.answers else self.findings

    @property
    def plots(self) -> list[Plot]:
        return [
            part for section in self.sections for part in section.parts if isinstance(part, Plot)
        ]


def figure_in(table: pd.DataFrame, **keys: str) -> list[float]:
    """Return the estimate and limits in the row that has these keys, or nothing if none has."""
    rows = table[(table[list(keys)] == pd.Series(keys)).all(axis=1)]
    return list(rows[["estimate", "low", "high"]].to_numpy(float)[:1].ravel())


def number(value: float | None, digits: int = 2, scale: float = 1, sign: bool = False) -> str:
    if value is None or math.isnan(value):
        return "\u2013"
    value *= scale
    if sign and abs(value) > 10.0 ** -(digits + 9):  # less than that is rounding error
        # A difference keeps its true sign, and gets up to two more places to show it.
        digits = next((n for n in (digits, digits + 1) if round(value, n)), digits + 2)
        return f"{value:+,.{digits}f}".replace("-", "\u2212")
    return f"{value:z,.{digits}f}".replace("-", "\u2212")


def decimals(size: float, least: int) -> int:
    """Return the decimal places that give `size` two significant digits, and at least `least`."""
    if not size or not math.isfinite(size):
        return least
    return max(least, 1 - math.floor(math.log10(abs(size))))


def significant(value: float, least: int) -> str:
    return number(value, decimals(value, least))


def mean_and_sd(mean: float, sd: float) -> str:
    """Write a measurement to the second significant digit of its spread, at any scale."""
    # A constant column's spread is rounding error.
    size, sd = (sd, sd) if sd > 1e-12 * abs(mean) else (mean, 0 * sd)
    digits = decimals(size, 1)
    if math.isnan(mean):
        return number(mean)
    if digits <= 6:
        text = f"{number(mean, digits)} \u00b1 {number(sd, digits)}"
        return text.replace(",", grouping(mean, sd))
    power = math.floor(math.log10(max(abs(mean), abs(size))))
    parts = (number(value, digits + power, 10.0**-power) for value in (mean, sd))
    return " \u00b1 ".join(f"{part}e{power}" for part in parts).replace("-", "\u2212")


def median_and_quartiles(q1: float, median: float, q3: float) -> str:
    """Write them to the second significant digit of their spread, and whole numbers as such."""
    values = (median, q1, q3)
    if math.isnan(median):
        return number(median)
    digits = decimals(q3 - q1 or median, 1) if any(value % 1 for value in values) else 0
    texts = (number(value, digits) if digits <= 6 else f"{value:.3g}" for value in values)
    return "{} [{}, {}]".format(*(text.replace(",", grouping(*values)) for text in texts))


def percent(share: float | None, digits: int = 0) -> str:
    text = number(share, digits, 100)
    return text if text == "\u2013" else f"{text}%"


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
    if estimate == "\u2013":
        return estimate
    return f"{estimate}{unit}" + ("" if low == "\u2013" else f" ({lead}{low} to {high})")


class Style(NamedTuple):
    """How one kind of score is written."""

    digits: int = 2
    scale: float = 1
    sign: bool = False
    unit: str = ""

    def one(self, value: float) -> str:
        return self.with_limits((value, math.nan, math.nan))

    def with_limits(self, triple: Iterable[float], lead: str = "") -> str:
        return with_limits(triple, *self, lead=lead)


PERCENT, POINTS = Style(0, 100, unit="%"), Style(1, 100, sign=True)


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else number(value, 3)


def series(items: Iterable[str], most: int = 12) -> str:
    """Join words as "a, b and c"."""
    items = list(items)
    if len(items) > most:
        items = [*items[:most], f"{len(items) - most} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def visible(text: str) -> str:
    """Spell out control characters, which would make an SVG or a Word file unreadable."""
    return _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], text)


def needs_disarming(cell: object) -> bool:
    """Return whether a cell must bring an apostrophe along when it is copied from a page."""
    text = str(cell).strip()
    return bool(re.fullmatch(RISKY, text) and not re.fullmatch(SIGNED_FIGURE, text))


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def people(count: int, noun: str = "") -> str:
    """Write a count of people that the report may pass on."""
    if too_few(count):
        return f"fewer than {LEAST_PEOPLE} {noun}s" if noun else f"fewer than {LEAST_PEOPLE}"
    return counted(count, noun) if noun else f"{count:,}"
