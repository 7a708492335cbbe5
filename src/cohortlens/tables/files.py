"""Read CSV, TSV, workbooks and Parquet into a `Table`."""

import csv
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import python_calamine

from cohortlens import limits
from cohortlens.errors import CohortError, NoRows
from cohortlens.tables import parquet
from cohortlens.tables.frames import from_frame as from_frame
from cohortlens.tables.layout import SAMPLE_ROWS, find_layout
from cohortlens.tables.table import Table
from cohortlens.tables.workbooks import read_workbook

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", ".table", *WORKBOOKS, *PARQUET)

_SAMPLE_BYTES = 16 * 2**20
_READ_ERRORS = (
    OSError,
    ValueError,
    csv.Error,
    pa.ArrowException,
    zipfile.BadZipFile,
    zlib.error,
    python_calamine.CalamineError,
)

Wanted = Callable[[str], bool]


def read_table(path: Path, wanted: Wanted | None = None) -> Table:
    """Read a file's table, or only the columns whose names are `wanted`."""
    with _reading(path):
        if path.suffix.lower() in PARQUET:
            return parquet.read(path, wanted)
        if path.suffix.lower() in WORKBOOKS:
            return read_workbook(path)
        return _read_text(path, wanted)


def read_header(path: Path) -> list[str]:
    """Return a file's column names, reading little else."""
    with _reading(path):
        if path.suffix.lower() in PARQUET:
            return parquet.read_names(path)
        if path.suffix.lower() in WORKBOOKS:
            return read_workbook(path, SAMPLE_ROWS).names
        with path.open("rb") as file:
            longest_line = max(len(file.readline(_SAMPLE_BYTES)) for _ in range(SAMPLE_ROWS))
        return find_layout(path, min(_SAMPLE_BYTES, 2 * SAMPLE_ROWS * (longest_line + 8))).names


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        if path.stat().st_size > limits.MAX_FILE_BYTES:
            raise CohortError(
                f"{path.name} is larger than the limit of {limits.MAX_FILE_BYTES >> 30} GB."
            )
        yield
    except CohortError:
        raise
    except FileNotFoundError:
        raise CohortError(f"There is no file {str(path)!r}.") from None
    except _READ_ERRORS as error:
        raise CohortError(f"{path.name} cannot be read as a table: {error}") from error


def _read_text(path: Path, wanted: Wanted | None) -> Table:
    layout = find_layout(path, _SAMPLE_BYTES)
    chosen = [name for name in layout.names if wanted is None or wanted(name)]
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if not row.text.strip(" \t\x1a" + layout.separator):
            return "skip"
        ragged.append(row)
        return "error"

    encoding = "utf8" if layout.encoding in ("ascii", "utf_8") else layout.encoding
    options = (
        pyarrow.csv.ReadOptions(
            column_names=layout.names,
            skip_rows=layout.lines_before_data,
            encoding=encoding,
            block_size=2**22,
            use_threads=False,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=on_ragged
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(chosen, pa.string()), include_columns=chosen
        ),
    )
    batches, n_rows = [], 0
    try:
        with path.open("rb") as file:
            for batch in pyarrow.csv.open_csv(file, *options):
                batches.append(batch)
                limits.check_shape(n_rows := n_rows + batch.num_rows, 0, path.name)
    except pa.ArrowInvalid as error:
        if ragged:
            row = ragged[0]
            raise CohortError(
                f"Row {row.number} of {path.name} has {row.actual_columns} cells, but the header "
                f"has {row.expected_columns}: {row.text[:60]!r}. Look for a stray separator, "
                "quote or footnote."
            ) from error
        if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
            raise
    if not batches:
        raise NoRows(f"{path.name} has a header but no rows.")
    return Table(
        path.name, pa.Table.from_batches(batches), layout.lines_before_data + 1, layout.separator
    )
