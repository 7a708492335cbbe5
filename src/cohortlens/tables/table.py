"""A table whose cells are read as numbers, text or dates only when asked for."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from cohortlens.errors import CohortError, NoRows, listing
from cohortlens.tables import cells
from cohortlens.tables.applying import USUAL, Tally, read_numbers, read_text, unread_words
from cohortlens.tables.dates import looks_like_dates, parse_dates
from cohortlens.tables.numbers import Numbers, decimal_marks, parse_numbers
from cohortlens.tables.reading import GUESS, Change, Reading, Type
from cohortlens.tables.spelling import DASHES, commonest_spellings, has_signs

# For a column whose file says that it holds numbers, such as a time or a brain volume.
NUMBERS = Reading(USUAL, "number", ("-999", "-9999", "-99999", "none", "nil", "nd", "n.d."))
_TEXT = Reading(USUAL, "text")
_PUNCTUATION = re.compile(r"[\s._-]+")
_LEDGER_NEGATIVE = r"\([\d.,]+\)|[\d.,]+-"
_SIGNS = tuple((dash, dash) for dash in sorted(DASHES))


@lru_cache(maxsize=2**17)
def fold(name: str) -> str:
    """Return a name without the differences of case and punctuation that tools introduce."""
    if name.isascii() and name.isalnum():  # a wide table has thousands of these
        return name.lower()
    return _PUNCTUATION.sub("_", unicodedata.normalize("NFKC", name).strip().casefold())


def bare(name: str) -> str:
    """Return what "MidTemp", "mid_temp" and "Mid Temp" share."""
    return fold(name).replace("_", "")


def match_name(name: str, names: Iterable[str], what: str, source: str) -> str:
    """Find `name`, in any letter case, or say what there is."""
    names = list(names)
    if name in names:
        return name
    found = [other for other in names if other.casefold() == name.strip().casefold()]
    found = found or [other for other in names if bare(other) == bare(name)]
    if len(found) == 1:
        return found[0]
    if found:
        raise CohortError(
            f"The {what} {name!r} could mean {listing(found)} in {source}. Give its exact spelling."
        )
    close = difflib.get_close_matches(name, names, 3)
    hint = f"Did you mean {listing(close)}?" if close else f"It has {listing(names, 12)}."
    raise CohortError(f"There is no {what} {name!r} in {source}. {hint}")


class Table:
    """Columns as a file holds them. Results are indexed by line, for messages.

    It keeps count of what reading changed.
    """

    def __init__(
        self,
        source: str,
        columns: Any,
        first_line: int = 1,
        separator: str = ",",
        declared: dict[str, Reading] | None = None,
    ) -> None:
        self.declared = declared or {}
        self.skipped: list[str] = []  # what the file held besides the table
        self._tallies: dict[str, Tally] = {}
        if repeated := [name for name, count in Counter(columns.column_names).items() if count > 1]:
            raise CohortError(f"{source} has more than one column named {listing(repeated)}.")
        self.source, self._separator = source, separator
        filled = np.zeros(columns.num_rows, bool)
        for column in columns.itercolumns():
            if filled.all():
                break
            filled |= ~cells.is_blank(column)
        if not filled.any():
            raise NoRows(f"{source} has a header but no rows.")
        self._columns = columns if filled.all() else columns.filter(filled)
        self.lines = pd.Index(np.flatnonzero(filled) + first_line)
        self.names: list[str] = [
            name
            for name in columns.column_names
            if not (re.fullmatch(r"column_\d+", name) and cells.is_blank(columns[name]).all())
        ]
        self._folded = set(map(bare, self.names))

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return bare(name) in self._folded

    def find(self, name: str) -> str:
        """Return the file's own spelling of a column's name."""
        if name in self._exact:  # a search costs a wide table seconds
            return name
        return match_name(name, self.names, "column", self.source)

    def cells(self, name: str) -> pd.Series:
        """Return the cells as typed, but trimmed. Only blanks are missing."""
        return self._series(pd.array(cells.as_text(self._raw(name)), "str"), name)

    def parsed(self, name: str) -> Numbers:
        """Return the cells as numbers, before any is taken for a code."""
        return parse_numbers(
            self._raw(name), lambda: self._decimal_mark(name), self._separator != ","
        )

    def read(self, name: str, reading: Reading, parsed: Numbers | None = None) -> pd.Series:
        """Return a column as `reading` says, or name the first cell that does not fit."""
        if reading.type == "date":
            return self.dates(name, missing=reading.missing)
        if reading.type != "number":
            text, self._tallies[self.find(name)] = read_text(self.cells(name), reading)
            return text
        parsed = parsed or self.parsed(name)
        if len(words := unread_words(parsed, reading)):
            raise CohortError(
                f"Column {self.find(name)!r} of {self.source} should hold numbers, but line "
                f"{self.lines[words.index[0]]} has {words.iloc[0][:40]!r}. Correct it, leave it "
                "blank, or say in a --codebook what it means."
            )
        values, self._tallies[self.find(name)] = read_numbers(parsed, reading)
        return self._series(values, name)

    def text(self, name: str) -> pd.Series:
        """Return trimmed text, with every spelling of "missing" as NaN."""
        return self.read(name, _TEXT)

    def identifiers(self, name: str) -> pd.Series:
        """Like `text`, with 7 for the 7.0 that a spreadsheet makes of it."""
        return self.text(name).str.replace(r"^(\d+)\.0$", r"\1", regex=True)

    def categories(self, name: str, missing: Iterable[str] = ()) -> tuple[tuple[str, str], ...]:
        """Return each spelling in a column with the commonest one of the same value."""
        text = read_text(
            self.cells(name), Reading(GUESS, missing=tuple(missing), categories=_SIGNS)
        )
        counts = text[0].value_counts().to_dict()
        if not has_signs(counts):
            counts = {cell: count for cell, count in counts.items() if cell not in DASHES}
        return tuple(sorted(commonest_spellings(counts).items(), key=lambda pair: pair[::-1]))

    def words(self, name: str) -> pd.Series:
        """Like `text`, with one spelling for values that differ only in case or number format."""
        return self.read(name, Reading(GUESS, "category", categories=self.categories(name)))

    def numbers(self, name: str, missing: tuple[str, ...] = ()) -> pd.Series:
        """Return floats, or name the first cell that is no number."""
        declared = self.declared.get(self.find(name), NUMBERS).missing
        return self.read(name, replace(NUMBERS, missing=(*missing, *declared, *NUMBERS.missing)))

    def dates(
        self, name: str, month_first: bool | None = None, missing: tuple[str, ...] = ()
    ) -> pd.Series:
        """Return dates. `month_first` settles 03/04/2011 if no other date in the column does."""
        text = self.read(name, Reading(USUAL, "text", missing))
        dates = parse_dates(text, f"Column {self.find(name)!r} of {self.source}", month_first)
        if lost := text.count() - dates.count():
            self._tallies[self.find(name)]["made missing: no possible date", USUAL] += lost
        return dates

    def kind(self, name: str, parsed: Numbers | None = None) -> Type:
        """Return "number", "date" or "category", by what most of the cells hold."""
        parsed = parsed or self.parsed(name)
        words = unread_words(parsed, NUMBERS)
        if words.empty:
            return "number"
        text = read_text(self.cells(name), _TEXT)[0]
        if looks_like_dates(text):
            return "date"
        # A few words among many different numbers are typing errors, not categories.
        distinct = np.unique(parsed.values[~np.isnan(parsed.values)]).size
        few_words = len(words) < 0.2 * text.count() or words.nunique() <= 3
        few_words = few_words or bool(words.str.fullmatch(_LEDGER_NEGATIVE).all())
        return "number" if few_words and distinct > 5 else "category"

    def changes(self, name: str | None = None) -> list[Change]:
        """Return what the last reading of a column changed, or of every column."""
        return [
            Change(column, change, int(count), source)
            for column in (self._tallies if name is None else [self.find(name)])
            for (change, source), count in self._tallies.get(column, {}).items()
        ]

    def _raw(self, name: str) -> Any:
        return self._columns[self.find(name)]

    @cached_property
    def _exact(self) -> set[str]:
        return set(self.names)

    def _series(self, values: Any, name: str) -> pd.Series:
        return pd.Series(values, index=self.lines, name=name, copy=False)

    @cached_property
    def _marks_in_use(self) -> set[str]:
        texts = (
            column for column in self._columns.slice(0, 2000).itercolumns() if cells.is_text(column)
        )
        return {mark for column in texts for mark in decimal_marks(pc.utf8_trim_whitespace(column))}

    def _decimal_mark(self, name: str) -> str:
        """Settle a column of numbers such as 1,234 by the rest of the file."""
        if len(self._marks_in_use) == 1:
            return next(iter(self._marks_in_use))
        example = self.cells(name).dropna()
        example = example[example.str.contains(",", regex=False)]
        if example.empty:
            return "."
        raise CohortError(
            f"In column {name!r} of {self.source}, {example.iloc[0]!r} (line {example.index[0]}) "
            "could have a decimal comma or a thousands separator, and no other number settles it. "
            "Save the file with decimal points."
        )
