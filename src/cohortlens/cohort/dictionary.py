"""A cohort's valid ranges and codes, from the files in `readers/dictionaries/`."""

import re
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import as_file, files

import numpy as np

from cohortlens.cohort.codebook import readings_in
from cohortlens.tables.applying import unread_words
from cohortlens.tables.files import read_table
from cohortlens.tables.reading import Reading
from cohortlens.tables.spelling import spelled_as
from cohortlens.tables.table import Table, bare, fold


@cache
def _entries(name: str, source: str) -> dict[str, Reading]:
    with as_file(files("cohortlens.cohort.readers") / "dictionaries" / f"{name}.csv") as path:
        readings = readings_in(read_table(path), source)
    return {bare(column): reading for column, reading in readings.items()}


@dataclass(frozen=True)
class Dictionary:
    """What a cohort documents of its columns.

    Attributes:
        cohort: Its name.
        file: Its file in `readers/dictionaries/`, if it has one.
        usual_codes: What its undocumented columns use for a missing value.
    """

    cohort: str
    file: str | None
    usual_codes: tuple[float, ...]

    @property
    def title(self) -> str:
        return f"{self.cohort} dictionary"

    def documented(self, column: str) -> Reading | None:
        entries = _entries(self.file, self.title) if self.file else {}
        # ADNIMERGE repeats each baseline value under a second name.
        return entries.get(bare(column)) or entries.get(bare(re.sub("_bl$", "", fold(column))))

    def entry(self, table: Table, column: str) -> Reading | None:
        """Return a column's entry, fitted to an export that holds labels in place of codes."""
        if (entry := self.documented(column)) is None or entry.type == "text":
            return entry
        numbers = table.parsed(column)
        if len(unread_words(numbers, entry)) > len(numbers.values) / 2 or (
            entry.type == "category" and len(numbers.words)
        ):
            return Reading(self.title, missing=entry.missing, title=entry.title)
        if entry.categories:
            cells = table.text(column).dropna().unique()
            known = spelled_as(cells, entry.categories)
            others = [cell for cell in cells if cell not in known and cell not in entry.missing]
            return replace(entry, missing=(*entry.missing, *others))
        return entry

    def with_usual_codes(self, table: Table, column: str, known: Reading) -> Reading:
        """Add the cohort's usual codes, but for -1 and -4 among other negative numbers."""
        values = table.parsed(column).values if known.type in (None, "number") else np.empty(0)
        if np.any((values < 0) & (values > -50) & ~np.isin(values, self.usual_codes)):
            return known
        missing = (*known.missing, *(f"{code:g}" for code in self.usual_codes))
        return replace(known, source=f"{self.cohort} convention", missing=missing)
