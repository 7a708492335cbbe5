"""Read a Parquet file."""

from pathlib import Path
from typing import Any

import pandas.core.arrays.arrow.extension_types  # noqa: F401 - or a period would be a bare count
import pyarrow as pa
import pyarrow.parquet

from cohortlens import limits
from cohortlens.tables.table import Table
from cohortlens.tables.typed import Wanted, chosen_names, typed_table


def read_names(path: Path) -> list[str]:
    return _names(pyarrow.parquet.read_schema(path))


def read(path: Path, wanted: Wanted | None) -> Table:
    with pyarrow.parquet.ParquetFile(path) as file:
        schema = file.schema_arrow
        limits.check_shape(file.metadata.num_rows, file.metadata.num_columns, path.name)
        columns = file.read(chosen_names(_names(schema), wanted))
    # Parquet gives back only categories of text. For numbered ones, pandas leaves a note.
    noted = {
        note["field_name"]
        for note in (schema.pandas_metadata or {}).get("columns", ())
        if note["pandas_type"] == "categorical"
    }
    for place, field in enumerate(columns.schema):
        is_number = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
        if field.name in noted and is_number:
            categories = pa.array(columns[place].to_pandas().astype("category"))
            columns = columns.set_column(place, field.name, categories)
    return typed_table(path.name, columns)


def _names(schema: Any) -> list[str]:
    return [name for name in schema.names if not name.startswith("__index_level_")]
