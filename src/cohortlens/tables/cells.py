"""Small operations on columns of cells."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cohortlens.arrays import Bools


def is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_blank(column: Any) -> Bools:
    blank = (
        pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True)
        if is_text(column)
        else column.is_null()
    )
    return np.asarray(blank)


def as_text(column: Any) -> Any:
    """Return trimmed Arrow text, with null for a blank, and with accents composed."""
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        column = pa.array(
            [None if cell is None else str(cell) for cell in column.to_pylist()], pa.string()
        )
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    if pc.all(pc.string_is_ascii(text)).as_py() is False:  # Arrow's own NFC does not compose
        cells = [cell and unicodedata.normalize("NFC", cell) for cell in text.to_pylist()]
        text = pa.array(cells, pa.string())
    return pc.if_else(pc.equal(text, ""), None, text)


def numbers_as_text(column: pd.Series) -> pd.Series:
    """Write numbers that are really codes, 1.0 as "1". Other columns come back as they are."""
    if column.dtype.kind != "f":
        return column
    return column.map("{:.15g}".format, na_action="ignore").astype("str")


def commonest_first(column: pd.Series) -> pd.Series:
    """Count each value. Ties go by the value, so that the order of the rows changes nothing."""
    return column.value_counts().sort_index().sort_values(ascending=False, kind="stable")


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
