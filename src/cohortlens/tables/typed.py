"""Bring typed columns to the few types that a `Table` holds, and keep what the type said."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cohortlens.tables.reading import Reading
from cohortlens.tables.table import Table

Wanted = Callable[[str], bool]

NOTHING_DECLARED = Reading("file")
DAYS = Reading("file", type="number", unit="days")
DAY_SECONDS = 86_400
_LARGEST_EXACT = 2**53


def chosen_names(names: list[str], wanted: Wanted | None) -> list[str]:
    """Return the names that are wanted. If none is, all, so that a message can list them."""
    return [name for name in names if wanted is None or wanted(name)] or names


def cell_text(cell: Any) -> str:
    """Write one cell as a text file would hold it: 1.0 as "1", and a duration in days."""
    if isinstance(cell, timedelta):
        cell = cell / timedelta(days=1)
    if isinstance(cell, float | np.floating) and cell.is_integer() and abs(float(cell)) < 1e16:
        return str(int(cell))
    if isinstance(cell, pd.Period):
        cell = cell.start_time
    return str(cell.replace(tzinfo=None) if isinstance(cell, datetime) else cell)


def labelled(
    title: str | None, labels: Iterable[tuple[Any, str]], missing: Iterable[Any] = ()
) -> Reading:
    """Return what a statistics package says of a column: its label, and those of its codes."""
    return Reading(
        "file",
        title=(title or "").strip() or None,
        categories=tuple((cell_text(code).strip(), label.strip()) for code, label in labels),
        missing=tuple(dict.fromkeys(cell_text(code).strip() for code in missing)),
    )


def codes_between(values: Any, low: float, high: float) -> list[float]:
    """Return the codes of a declared range that occur."""
    numbers = np.asarray(values, float)
    return np.unique(numbers[(numbers >= low) & (numbers <= high)]).tolist()


def moments(seconds: Any, zone: str | None = None) -> Any:
    """Return timestamps for seconds since 1970."""
    return _microseconds(seconds).cast(pa.timestamp("us", zone))


def dates(seconds: Any) -> Any:
    return pc.floor_temporal(moments(seconds), unit="day").cast(pa.date32())


def durations(seconds: Any) -> Any:
    return _microseconds(seconds).cast(pa.duration("us"))


def _microseconds(seconds: Any) -> Any:
    counts = np.round(np.asarray(seconds, float) * 1e6)
    return pa.array(counts, mask=~np.isfinite(counts)).cast(pa.int64(), safe=False)


def typed_table(source: str, columns: Any, declared: dict[str, Reading] | None = None) -> Table:
    """Make a `Table` of an Arrow table, adding what its types say to what is `declared`."""
    plain, readings = [], {}
    for name, column in zip(columns.column_names, columns.columns, strict=True):
        column, reading = without_views(column), (declared or {}).get(name, NOTHING_DECLARED)
        if pa.types.is_dictionary(column.type):
            levels = _plain(column.combine_chunks().dictionary).cast(pa.string()).drop_null()
            pairs = tuple((level, level) for level in levels.unique().to_pylist())
            reading = replace(
                reading, type="category", categories=pairs, ordered=bool(column.type.ordered)
            )
            column = _plain(column.cast(column.type.value_type)).cast(pa.string())
        elif pa.types.is_duration(column.type):
            reading = replace(reading, type=DAYS.type, unit=DAYS.unit)
        plain.append(_plain(column))
        if reading != NOTHING_DECLARED:
            readings[name] = reading
    return Table(source, pa.table(plain, names=columns.column_names), declared=readings)


def without_views(column: Any) -> Any:
    """Copy text out of the views that polars gives, which few of Arrow's functions take."""
    kind = column.type
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return column.cast(pa.dictionary(pa.int32(), pa.large_string(), kind.ordered))
    return column.cast(pa.large_string()) if pa.types.is_string_view(kind) else column


def _plain(column: Any) -> Any:
    kind = column.type
    if pa.types.is_floating(kind):
        return _plain_numbers(column)
    if pa.types.is_duration(kind):
        return _plain_numbers(pa.array(np.asarray(column) / np.timedelta64(1, "D")))
    if pa.types.is_decimal(kind):  # through text, which rounds as a CSV file's number does
        text = column.cast(pa.string())
        return _plain_numbers(text.cast(pa.float64())) if kind.scale else text
    if pa.types.is_timestamp(kind) and kind.tz:
        return pc.local_timestamp(column)  # the day of a visit is the day on the clinic's clock
    if isinstance(kind, pa.BaseExtensionType):  # such as pandas' periods and intervals
        return pa.array(column.to_pandas().map(cell_text, na_action="ignore").astype("str"))
    return column.cast(pa.string()) if pa.types.is_null(kind) else column


def _plain_numbers(column: Any) -> Any:
    # The shortest decimal that gives a narrow float is the number that was typed.
    if pa.types.is_float16(column.type):
        column = pa.array(np.asarray(column).astype(str))
    elif pa.types.is_float32(column.type):
        column = column.cast(pa.string())
    numbers = np.asarray(column.cast(pa.float64()))
    gaps = np.isnan(numbers)
    plain, present = pa.array(numbers, mask=gaps), numbers[~gaps]
    # As a float, an identifier of eleven digits would be written with an exponent.
    whole = np.all((present == np.trunc(present)) & (np.abs(present) < _LARGEST_EXACT))
    return plain.cast(pa.int64()) if whole else plain
