"""Tables in memory: pandas, polars, Arrow, and any other that offers an Arrow stream."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cohortlens import limits
from cohortlens.tables.table import Table
from cohortlens.tables.typed import cell_text, typed_table, without_views

# What pandas calls object columns whose cells Arrow can hold as one type.
_ONE_TYPE = ("string", "boolean", "decimal", "timedelta", "timedelta64")
_MOST_CELLS_TO_COPY = 1_000_000


def is_frame(data: object) -> bool:
    """Tell a table with named columns from an array, a single column or a path."""
    return isinstance(data, pd.DataFrame) or (
        hasattr(data, "__arrow_c_stream__")
        and (hasattr(data, "schema") or hasattr(data, "columns"))
    )


def as_pandas(data: Any) -> pd.DataFrame:
    """Return a frame as a pandas DataFrame, with its names, types and order of categories."""
    if isinstance(data, pd.DataFrame):
        return data
    table = pa.table(data)
    plain = pa.table(
        list(map(without_views, table.columns)), table.column_names, metadata=table.schema.metadata
    )
    return plain.to_pandas(integer_object_nulls=True)  # floats would round long identifiers


def compact(frame: pd.DataFrame) -> pd.DataFrame:
    """Hold a small frame's columns of a type together. Apart, each slows every pandas call."""
    if frame.size > _MOST_CELLS_TO_COPY:
        return frame
    if set(frame.dtypes.tolist()) == {np.dtype(float)}:  # faster still
        return pd.DataFrame(frame.to_numpy(), frame.index, frame.columns)
    return frame.copy()


def from_frame(data: Any) -> Table:
    """Treat a frame as a file. A named index becomes a column."""
    frame = as_pandas(data)
    frame = frame.reset_index(drop=not any(frame.index.names) or frame.index.name in frame)
    limits.check_shape(len(frame), frame.shape[1], "The table")
    columns = [_as_arrow(column) for _, column in frame.items()]
    return typed_table("the table", pa.table(columns, names=list(map(str, frame))))


def _as_arrow(column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pa.DictionaryArray.from_arrays(
            pa.array(column.cat.codes.to_numpy(), mask=column.isna().to_numpy()),
            pa.array(map(cell_text, column.cat.categories.to_numpy(object)), pa.string()),
            ordered=column.cat.ordered,
        )
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if column.dtype != object and column.dtype.kind != "c":
        return pa.array(column)
    cells = column.to_numpy(object, na_value=None)
    if pd.api.types.infer_dtype(cells) in _ONE_TYPE:
        return pa.array(cells, from_pandas=True)
    return pa.array([None if cell is None else cell_text(cell) for cell in cells], pa.string())
