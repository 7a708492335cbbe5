"""The conditions of `--where`: comparisons joined by `and` and `or`. They are parsed, never run."""

import operator
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.cohort.source import Source
from cohortlens.errors import CohortError, listing
from cohortlens.tables.numbers import number_of
from cohortlens.tables.reading import Reading
from cohortlens.tables.spelling import spelled_as
from cohortlens.tables.table import fold

_QUOTED = r"""(?:"[^"]*"|'[^']*'|`[^`]*`)"""
_TOKEN = re.compile(rf"{_QUOTED}|[<>=!]=?|&&?|\|\|?|[(),\[\]]|[^\s<>=!&|(),\[\]\"'`]+|\S")
_COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_EQUAL = {"=": "in", "==": "in", "!=": "not in"}
_FORM = re.compile(
    r"(?P<column>w+|q)(?:(?P<symbol>o)(?P<value>w+|q)|n?i\(?(?P<list>(?:w+|q)(?:,(?:w+|q))*)\)?|"
    r"sn?m)"
)
_KINDS = {
    "not": "n",
    "in": "i",
    "is": "s",
    "missing": "m",
    "(": "(",
    "[": "(",
    ")": ")",
    "]": ")",
    ",": ",",
}


@dataclass(frozen=True)
class Comparison:
    column: str
    relation: str  # a key of _COMPARE, or [not] in, or [not] missing
    values: tuple[str, ...]

    def holds(self, column: pd.Series, reading: Reading | None) -> pd.Series:
        """A missing value meets no condition but `is missing`."""
        if self.relation.endswith("missing"):
            return column.notna() if self.relation.startswith("not") else column.isna()
        if self.relation in _COMPARE and column.dtype.kind not in "fM":
            column = self._codes(column, reading)
        if column.dtype.kind in "fM":
            values = [self._typed(value, column) for value in self.values]
            if self.relation in _COMPARE:
                return _COMPARE[self.relation](column, values[0])
        else:
            levels = sorted(column.dropna().unique())
            pairs = (*(reading.categories if reading else ()), *zip(levels, levels, strict=True))
            known = spelled_as(self.values, pairs, by_synonym=False)
            if unknown := [value for value in self.values if value not in known]:
                raise CohortError(
                    f"Column {self.column!r} never holds {listing(unknown)}. It has "
                    f"{listing(levels)}."
                )
            values = list(known.values())
        found = column.isin(values)
        return found if self.relation == "in" else ~found & column.notna()

    def _codes(self, column: pd.Series, reading: Reading | None) -> pd.Series:
        """Return the numbers behind labelled categories."""
        pairs = reading.categories if reading else ()
        codes = column.map({level: number_of(code) for code, level in pairs}).astype(float)
        if codes.count() < column.count():
            raise CohortError(
                f"Column {self.column!r} holds text, so --where can only test it with =, != or in."
            )
        return codes

    def _typed(self, value: str, column: pd.Series) -> Any:
        try:
            return (
                pd.to_datetime(value, format="%Y-%m-%d")
                if column.dtype.kind == "M"
                else float({"true": "1", "false": "0"}.get(value.lower(), value))
            )
        except ValueError:
            kind = "dates (YYYY-MM-DD)" if column.dtype.kind == "M" else "numbers"
            raise CohortError(
                f"Column {self.column!r} holds {kind}, which --where cannot compare with {value!r}."
            ) from None


@dataclass(frozen=True)
class Condition:
    """True if all comparisons of any one alternative hold."""

    text: str
    alternatives: list[list[Comparison]]

    @classmethod
    def parse(cls, text: str) -> "Condition":
        groups = _split(_TOKEN.findall(text), ("or", "|", "||"))
        return cls(
            text,
            [
                [_comparison(part, text) for part in _split(group, ("and", "&", "&&"))]
                for group in groups
            ],
        )

    @property
    def columns(self) -> list[str]:
        return [comparison.column for group in self.alternatives for comparison in group]

    def holds(self, source: Source) -> pd.Series:
        groups = [
            pd.concat([_holds(comparison, source) for comparison in group], axis=1).all(axis=1)
            for group in self.alternatives
        ]
        return pd.concat(groups, axis=1).any(axis=1)


def _holds(comparison: Comparison, source: Source) -> pd.Series:
    name = source.find(comparison.column)
    source.readings.require([name])
    # A cohort's coded column is tested by its codes, or by the words that they stand for.
    decoded = source.aliases.get(fold(name), name)
    in_words = all(np.isnan(number_of(value)) for value in comparison.values)
    if comparison.values and in_words and decoded in source.columns:
        with suppress(CohortError):
            return comparison.holds(source.columns[name], source.readings.used.get(name))
        name = decoded
    return comparison.holds(source.columns[name], source.readings.used.get(name))


def _split(tokens: list[str], separators: tuple[str, ...]) -> list[list[str]]:
    parts: list[list[str]] = [[]]
    for token in tokens:
        if token.lower() in separators:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def _kind(token: str) -> str:
    if token in _COMPARE or token in _EQUAL:
        return "o"
    if token[0] in "\"'`!":
        return "q" if len(token) > 1 else "?"
    return _KINDS.get(token.lower(), "w")


def _comparison(tokens: list[str], text: str) -> Comparison:
    kinds = "".join(map(_kind, tokens))
    form = _FORM.fullmatch(kinds)
    if form is None:
        raise CohortError(
            f'--where cannot read {text!r}. Write comparisons such as "ABETA < 977", "sex = '
            'female", '
            '"site in (2, 11)" or "AV45 is not missing", joined by and or or.'
        )

    def words(part: list[str]) -> str:
        return " ".join(token[1:-1] if _kind(token) == "q" else token for token in part)

    column = words(tokens[: form.end("column")])
    negation = "not " if "n" in kinds else ""
    if form["symbol"]:
        symbol = tokens[form.start("symbol")]
        return Comparison(
            column, _EQUAL.get(symbol, symbol), (words(tokens[form.start("value") :]),)
        )
    if form["list"]:
        return Comparison(
            column,
            negation + "in",
            tuple(map(words, _split(tokens[slice(*form.span("list"))], (",",)))),
        )
    return Comparison(column, negation + "missing", ())
