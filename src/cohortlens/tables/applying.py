"""Apply a reading to cells. Each cell's value follows from the cell and the reading alone."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats
from cohortlens.tables.numbers import BOUND, Numbers, number_of
from cohortlens.tables.reading import Reading
from cohortlens.tables.spelling import DASHES, MISSING, NO_NUMBER, as_seen, spelled_as, spelling_key

Tally = Counter[tuple[str, str]]  # cells, by the change and its source
USUAL = "usual spelling"
OUT_OF_RANGE = "made missing: outside the valid range"
_LONGEST_QUOTE = 40


def _quoted(cell: str) -> str:
    return repr(cell[:_LONGEST_QUOTE])


def means_no_number(word: str) -> bool:
    return word in DASHES or spelling_key(word) in MISSING | NO_NUMBER


def unread_words(numbers: Numbers, reading: Reading) -> pd.Series:
    """Return the cells that are neither numbers nor known to the reading, by position."""
    words = numbers.words
    if words.empty:
        return words
    known = {*map(spelling_key, reading.missing), *(spelling_key(w) for w, _ in reading.categories)}
    read = [w for w in words.unique() if means_no_number(w) or spelling_key(w) in known]
    return words[~words.isin(read)]


def read_numbers(numbers: Numbers, reading: Reading) -> tuple[Floats, Tally]:
    """Return the valid numbers. A word that the reading does not know is left as NaN."""
    values, tally = numbers.values.copy(), Tally()
    if len(numbers.odd):
        _read_odd_cells(numbers.odd, values, reading, tally)
    for code in reading.missing:
        if (coded := values == number_of(code)).any():
            tally[f"made missing: the code {code}", reading.source_of("missing")] += coded.sum()
            values[coded] = np.nan
    if reading.low is not None or reading.high is not None:
        low = -np.inf if reading.low is None else reading.low
        high = np.inf if reading.high is None else reading.high
        if (outside := (values < low) | (values > high) | np.isinf(values)).any():
            change = f"{OUT_OF_RANGE}, {low:g} to {high:g}"
            tally[change, reading.source_of("range")] += outside.sum()
            values[outside] = np.nan
    return values, tally


def _read_odd_cells(odd: pd.Series, values: Floats, reading: Reading, tally: Tally) -> None:
    missing = set(map(spelling_key, reading.missing))
    recoded = {spelling_key(word): number_of(number) for word, number in reading.categories}
    for cell, rows in odd.index.groupby(odd).items():
        key, value = spelling_key(cell), values[rows[0]]
        if key in recoded:
            values[rows] = recoded[key]
            change = f"recoded: {_quoted(cell)} as {recoded[key]:g}", reading.source
        elif key in missing:
            values[rows] = np.nan
            change = f"made missing: {_quoted(cell)}", reading.source_of("missing")
        elif np.isnan(value):
            change = f"made missing: {_quoted(cell)}", USUAL
        elif re.match(BOUND, cell):
            change = f"bounded: {_quoted(cell)} as {value:g}", USUAL
        elif cell.endswith("%"):
            change = "recoded: per cent signs dropped", USUAL
        else:
            change = f"recoded: {_quoted(cell)} as {value:g}", USUAL
        tally[change] += len(rows)


def read_text(cells: pd.Series, reading: Reading) -> tuple[pd.Series, Tally]:
    """Return each cell's category. One that the reading does not know keeps its own spelling."""
    places, distinct = pd.factorize(cells)
    counts, tally = np.bincount(places + 1, minlength=len(distinct) + 1)[1:], Tally()
    levels = distinct.tolist()
    known = spelled_as(levels, reading.categories) if reading.categories else {}
    missing = set(map(spelling_key, reading.missing))
    merges = reading.source_of("categories")
    for place, cell in enumerate(levels):
        level: str | None = known.get(cell, cell)
        if missing and spelling_key(cell) in missing:
            level, change = None, (f"made missing: {_quoted(cell)}", reading.source_of("missing"))
        elif cell not in known and (cell in DASHES or as_seen(cell).lower() in MISSING):
            level, change = None, (f"made missing: {_quoted(cell)}", USUAL)
        elif level == cell:
            continue
        elif level in known or spelling_key(cell) == spelling_key(str(level)):
            change = f"merged: {_quoted(cell)} into {_quoted(str(level))}", merges
        else:
            change = f"recoded: {_quoted(cell)} as {_quoted(str(level))}", merges
        levels[place] = level
        tally[change] += counts[place]
    if not tally:
        return cells, tally
    values = pd.array(levels, "str").take(places, allow_fill=True)
    return pd.Series(values, cells.index, name=cells.name), tally
