"""Read a column of cells as numbers or text, however people typed them."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cohortlens.arrays import Bools, Floats, Ints

_MISSING = [
    "", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "#null!", "\\n", "missing", ".",
    "?", "--", "\u2013", "\u2014",
]  # fmt: skip
# These can name a class ("none", "mild", "severe"), but never a number.
_NO_NUMBER = [
    "-", "none", "nil", "unknown", "nd", "n.d.", "not done", "not tested", "refused",
    "not available", "#value!", "#div/0!",
]  # fmt: skip
_SENTINELS = (-999, -9999, -99999)
_TRUTH = {"true": "1", "false": "0"}

_PLAIN = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}(\{0}\d{{3}})+(\{1}\d*)?$"
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_blank(column: Any) -> Bools:
    blank = (
        pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True)
        if is_text(column)
        else column.is_null()
    )
    return np.asarray(blank)


def _without(text: Any, spellings: list[str]) -> Any:
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(spellings)), None, text)


def _any_match(text: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def as_text(column: Any) -> Any:
    """Return trimmed Arrow text, with null for a missing value."""
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        column = pa.array(
            [None if cell is None else str(cell) for cell in column.to_pylist()], pa.string()
        )
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    distinct = pc.unique(text)
    signs = {"+", "-", "+/-", "", "NA"}  # as in amyloid + and -
    is_sign = set(distinct.drop_null()[:9].to_pylist()) <= signs
    missing = pc.filter(
        distinct, _without(distinct, _MISSING if is_sign else [*_MISSING, "-"]).is_null()
    )
    return pc.if_else(pc.is_in(text, missing), None, text) if len(missing) else text


def decimal_marks(text: Any) -> set[str]:
    """Return the marks that some cell shows to be decimal, as 0,5 does and 1,234 does not."""
    clear = pc.filter(text, pc.invert(pc.match_substring_regex(text, _EITHER)))
    patterns = {
        ",": r"^[-+]?\d*(\.\d{3})*,\d+([eE][-+]?\d+)?$",
        ".": r"^[-+]?\d*(,\d{3})*\.\d+([eE][-+]?\d+)?$",
    }
    return {mark for mark, pattern in patterns.items() if _any_match(clear, pattern)}


def as_numbers(
    column: Any, file_mark: Callable[[], str], dots_may_group: bool
) -> tuple[Floats, Ints]:
    """Return the numbers, and the positions of cells that hold something else.

    A censored value such as ">1700" is read as its bound. `file_mark` gives the decimal mark when
    the column itself leaves it open.
    """
    strays = np.empty(0, np.int64)
    try:
        if pa.types.is_temporal(column.type):
            raise pa.ArrowInvalid
        numbers = (
            pc.if_else(pc.equal(column, ""), None, column) if is_text(column) else column
        ).cast(pa.float64(), safe=False)
        if (
            dots_may_group
            and is_text(column)
            and _any_match(column, _EITHER)
            and not decimal_marks(column)
        ):
            raise pa.ArrowInvalid
        values = np.asarray(numbers, float).copy()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        coded = pc.dictionary_encode(pa.chunked_array([as_text(column)]).combine_chunks())
        distinct, stray = _parse_typed(coded.dictionary, file_mark, dots_may_group)
        places = np.asarray(coded.indices.fill_null(-1))
        values = np.append(distinct, np.nan)[places]
        strays = np.flatnonzero(np.append(stray, False)[places])
    for sentinel in _SENTINELS[::-1] if np.any(values < -500) else ():
        if (flagged := values == sentinel).any() and not np.any(values[~flagged] < -500):
            values[flagged] = np.nan
    return values, strays


def _parse_typed(
    text: Any, file_mark: Callable[[], str], dots_may_group: bool
) -> tuple[Floats, Bools]:
    text = pc.utf8_lower(_without(text, _NO_NUMBER))
    if set(text.drop_null().to_pylist()[:8]) <= set(_TRUTH):
        text = pa.array([_TRUTH.get(cell, cell) for cell in text.to_pylist()], pa.string())
    text = pc.replace_substring(
        pc.replace_substring_regex(text, "^[<>\u2264\u2265]=? *| *%$", ""), "\u2212", "-"
    )
    spaced = pc.match_substring_regex(
        text, "^[-+]?\\d{1,3}([ '\u2019\u00a0\u202f]\\d{3})+([.,]\\d+)?$"
    )
    text = pc.if_else(spaced, pc.replace_substring_regex(text, "[ '\u2019\u00a0\u202f]", ""), text)

    marks = decimal_marks(text)
    if len(marks) == 1:
        mark = marks.pop()
    elif not marks and _any_match(text, _EITHER) and (dots_may_group or _any_match(text, ",")):
        mark = file_mark()
    else:
        mark = "," if marks or _any_match(text, r"^\d+(\.\d{3}){2,}$") else "."
    grouping = "," if mark == "." else "."
    grouped = pc.match_substring_regex(text, _GROUPED.format(grouping, mark))
    text = pc.if_else(grouped, pc.replace_substring(text, grouping, ""), text)
    text = pc.replace_substring(text, mark, ".")
    is_number = pc.match_substring_regex(text, _PLAIN)
    numbers = pc.if_else(is_number, text, None).cast(pa.float64())
    return np.array(numbers, float), ~np.asarray(is_number.fill_null(True))


def numbers_as_text(column: pd.Series) -> pd.Series:
    """Write numbers that are really codes, 1.0 as "1". Other columns come back as they are."""
    if column.dtype.kind != "f":
        return column
    return column.map("{:.15g}".format, na_action="ignore").astype("str")


def spelling_key(value: str) -> str:
    """Return what "MCI" shares with "mci", and "1" with "1.0"."""
    whole, mark, zeros = value.replace(",", ".").rpartition(".")
    return (
        whole
        if mark and whole.lstrip("-").isdigit() and not zeros.strip("0")
        else " ".join(value.casefold().split())
    )


def one_spelling(text: pd.Series) -> pd.Series:
    """Give each value its commonest spelling."""
    counts = text.value_counts()
    commonest: dict[str, str] = {}
    for _, value in sorted(zip((-counts).tolist(), counts.index.tolist(), strict=True)):
        key = spelling_key(value)
        commonest.setdefault(key, key if key.lstrip("-").isdigit() else value)
    if set(commonest.values()) == set(counts.index.tolist()):
        return text
    return each_distinct(text, lambda value: commonest[spelling_key(value)]).astype("str")


def each_distinct(values: pd.Series, function: Callable[[str], object]) -> pd.Series:
    """Apply `function` once per distinct value. Missing values stay missing."""
    places, distinct = pd.factorize(values)
    results = pd.Series(list(map(function, distinct.tolist()))).array
    return pd.Series(results.take(places, allow_fill=True), values.index, name=values.name)


def first_match(text: pd.Series, pattern: str) -> pd.Series:
    """Return the first group that `pattern` finds in each cell."""
    return each_distinct(
        text, lambda cell: found[1] if (found := re.search(pattern, cell)) else None
    ).astype("str")
