"""A table whose cells are read as numbers, text or dates only when asked for."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from cohortlens.arrays import Floats
from cohortlens.errors import CohortError, NoRows, listing
from cohortlens.tables import cells
from cohortlens.tables.dates import looks_like_dates, parse_dates
from cohortlens.tables.reading import Reading


@lru_cache(maxsize=2**17)
def fold(name: str) -> str:
    """Return a name without the differences of case and punctuation that tools introduce."""
    return re.sub(r"[\s._-]+", "_", name.strip().casefold())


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
    """Columns as a file holds them. Results are indexed by line, for messages."""

    def __init__(
        self,
        source: str,
        columns: Any,
        first_line: int = 1,
        separator: str = ",",
        declared: dict[str, Reading] | None = None,
    ) -> None:
        self.declared = declared or {}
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
        return match_name(name, self.names, "column", self.source)

    def text(self, name: str) -> pd.Series:
        """Return trimmed text, with every spelling of "missing" as NaN."""
        return self._series(cells.as_text(self._raw(name)).to_pandas().astype("str").array, name)

    def words(self, name: str) -> pd.Series:
        """Like `text`, with one spelling for values that differ only in case or number format."""
        return cells.one_spelling(self.text(name))

    def numbers(self, name: str) -> pd.Series:
        """Return floats, or name the first cell that is no number."""
        numbers, strays = self._parse_numbers(name)
        if strays.size:
            raise CohortError(
                f"Column {self.find(name)!r} of {self.source} should hold numbers, but line "
                f"{self.lines[strays[0]]} has {self.text(name).iloc[strays[0]][:40]!r}. Correct "
                "it or leave it blank."
            )
        return self._series(numbers, name)

    def dates(self, name: str, month_first: bool | None = None) -> pd.Series:
        """Return dates. `month_first` settles 03/04/2011 if no other date in the column does."""
        return parse_dates(
            self.text(name), f"Column {self.find(name)!r} of {self.source}", month_first
        )

    def kind(self, name: str) -> str:
        """Return "numbers", "dates" or "text", by what most of the cells hold."""
        numbers, strays = self._parse_numbers(name)
        if strays.size == 0:
            return "numbers"
        text = self.text(name)
        if looks_like_dates(text):
            return "dates"
        # A few words among many different numbers are typing errors, not categories.
        distinct = np.unique(numbers[~np.isnan(numbers)]).size
        few_words = strays.size < 0.2 * text.count() or text.iloc[strays].nunique() <= 3
        return "numbers" if few_words and distinct > 5 else "text"

    def column(self, name: str) -> pd.Series:
        """Return a column as its `kind`."""
        numbers, strays = self._parse_numbers(name)
        if strays.size == 0:
            only_signs = np.isnan(numbers).all() and self.text(name).eq("-").any()
            return self.text(name) if only_signs else self._series(numbers, name)
        readers = {"text": self.words, "dates": self.dates, "numbers": self.numbers}
        return readers[self.kind(name)](name)  # type: ignore[operator]

    def _raw(self, name: str) -> Any:
        return self._columns[name if name in self._exact else self.find(name)]

    @cached_property
    def _exact(self) -> set[str]:
        return set(self.names)

    def _series(self, values: Any, name: str) -> pd.Series:
        return pd.Series(values, index=self.lines, name=name)

    def _parse_numbers(self, name: str) -> tuple[Floats, Any]:
        return cells.as_numbers(
            self._raw(name), lambda: self._decimal_mark(name), self._separator != ","
        )

    @cached_property
    def _marks_in_use(self) -> set[str]:
        texts = (
            column for column in self._columns.slice(0, 2000).itercolumns() if cells.is_text(column)
        )
        return {
            mark
            for column in texts
            for mark in cells.decimal_marks(pc.utf8_trim_whitespace(column))
        }

    def _decimal_mark(self, name: str) -> str:
        """Settle a column of numbers such as 1,234 by the rest of the file."""
        if len(self._marks_in_use) == 1:
            return next(iter(self._marks_in_use))
        example = self.text(name).dropna()
        example = example[example.str.contains(",", regex=False)]
        if example.empty:
            return "."
        raise CohortError(
            f"In column {name!r} of {self.source}, {example.iloc[0]!r} (line {example.index[0]}) "
            "could have a decimal comma or a thousands separator, and no other number settles it. "
            "Save the file with decimal points."
        )
