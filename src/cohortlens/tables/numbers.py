"""Read cells as numbers, however people typed them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cohortlens.arrays import Bools, Floats
from cohortlens.tables.cells import as_text, is_text

BOUND = "^(?:[<>\u2264\u2265\u2a7d\u2a7e]=?|=[<>]) *"
_PLAIN = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}(\{0}\d{{3}})+(\{1}\d*)?$"
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_SPACE = "[ '\u2019\u00a0\u2009\u202f]"
_BLANK, _NULL = pa.scalar(""), pa.scalar(None, pa.string())  # converted once, not per column
_NOTHING_ODD = pd.Series(dtype="str")


class Numbers(NamedTuple):
    """A column's numbers.

    Attributes:
        values: One per row. NaN for a blank or a word, and its bound for a cell such as ">1700".
        odd: The cells that are more than a number, by position: words, bounds, per cents, truths.
    """

    values: Floats
    odd: pd.Series

    @property
    def words(self) -> pd.Series:
        return self.odd[np.isnan(self.values[self.odd.index])] if len(self.odd) else self.odd


def _matches(text: Any, pattern: str) -> Any:
    return pc.match_substring_regex(text, pattern)


def _any_match(text: Any, pattern: str) -> bool:
    return bool(pc.any(_matches(text, pattern)).as_py())


def decimal_marks(text: Any) -> set[str]:
    """Return the marks that some cell shows to be decimal, as 0,5 does and 1,234 does not."""
    clear = pc.filter(text, pc.invert(_matches(text, _EITHER)))
    patterns = {
        ",": r"^[-+]?\d*(\.\d{3})*,\d+([eE][-+]?\d+)?$",
        ".": r"^[-+]?\d*(,\d{3})*\.\d+([eE][-+]?\d+)?$",
    }
    return {mark for mark, pattern in patterns.items() if _any_match(clear, pattern)}


def parse_numbers(column: Any, file_mark: Callable[[], str], dots_may_group: bool) -> Numbers:
    """`file_mark` gives the decimal mark when the column itself leaves it open."""
    if (values := _plain_numbers(column, dots_may_group)) is not None:
        return Numbers(values, _NOTHING_ODD)
    coded = pc.dictionary_encode(pa.chunked_array([as_text(column)]).combine_chunks())
    distinct, is_odd = _typed_numbers(coded.dictionary, file_mark, dots_may_group)
    places = np.asarray(coded.indices.fill_null(-1))
    rows = np.flatnonzero(np.append(is_odd, False)[places])
    odd = pd.Series(pd.array(coded.dictionary.take(places[rows]), "str"), rows)
    return Numbers(np.append(distinct, np.nan)[places], odd)


def _plain_numbers(column: Any, dots_may_group: bool) -> Floats | None:
    """Return the numbers if the column needs no more than a cast."""
    if pa.types.is_temporal(column.type):
        return None
    if is_text(column):
        if dots_may_group and _any_match(column, _EITHER) and not decimal_marks(column):
            return None
        if pc.any(blank := pc.equal(column, _BLANK)).as_py():
            column = pc.if_else(blank, _NULL, column)
    try:
        return np.array(column.cast(pa.float64(), safe=False), float)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _typed_numbers(
    cells: Any, file_mark: Callable[[], str], dots_may_group: bool
) -> tuple[Floats, Bools]:
    lower = pc.utf8_lower(cells)
    text = pc.replace_substring_regex(lower, f"{BOUND}|{_SPACE}*%$", "")
    for word, number in (("true", "1"), ("false", "0")):
        text = pc.if_else(pc.equal(text, word), number, text)
    is_odd = np.asarray(pc.not_equal(text, lower))
    text = pc.replace_substring_regex(text, "^[\u2212\u2013]", "-")
    spaced = _matches(text, rf"^[-+]?\d{{1,3}}({_SPACE}\d{{3}})+([.,]\d+)?$")
    text = pc.if_else(spaced, pc.replace_substring_regex(text, _SPACE, ""), text)

    marks = decimal_marks(text)
    if len(marks) == 1:
        mark = marks.pop()
    elif not marks and _any_match(text, _EITHER) and (dots_may_group or _any_match(text, ",")):
        mark = file_mark()
    else:
        mark = "," if marks or _any_match(text, r"^\d+(\.\d{3}){2,}$") else "."
    grouping = "," if mark == "." else "."
    grouped = _matches(text, _GROUPED.format(grouping, mark))
    text = pc.if_else(grouped, pc.replace_substring(text, grouping, ""), text)
    text = pc.replace_substring(text, mark, ".")
    numbers = np.array(pc.if_else(_matches(text, _PLAIN), text, None).cast(pa.float64()), float)
    return numbers, is_odd | np.isnan(numbers)


def number_of(code: str) -> float:
    """Return the number that a codebook's entry spells, or NaN."""
    try:
        return float(code.replace("\u2212", "-").replace(",", "."))
    except ValueError:
        return np.nan
