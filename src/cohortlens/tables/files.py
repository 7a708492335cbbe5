"""Read CSV, TSV, workbooks and Parquet, finding the separator and the header."""

import csv
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import python_calamine

from cohortlens import limits
from cohortlens.errors import CohortError, NoRows, listing
from cohortlens.tables.table import Table

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", ".table", *WORKBOOKS, *PARQUET)

_SEPARATORS = ",\t;|"
_SAMPLE_BYTES = 16 * 2**20
_SAMPLE_ROWS = 60
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", re.IGNORECASE)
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
            return _read_parquet(path, wanted)
        if path.suffix.lower() in WORKBOOKS:
            return _read_workbook(path)
        return _read_text(path, wanted)


def read_header(path: Path) -> list[str]:
    """Return a file's column names, reading little else."""
    with _reading(path):
        if path.suffix.lower() in PARQUET:
            return list(pyarrow.parquet.read_schema(path).names)
        if path.suffix.lower() in WORKBOOKS:
            return _read_workbook(path, _SAMPLE_ROWS).names
        with path.open("rb") as file:
            longest_line = max(len(file.readline(_SAMPLE_BYTES)) for _ in range(_SAMPLE_ROWS))
        return _layout(path, min(_SAMPLE_BYTES, 2 * _SAMPLE_ROWS * (longest_line + 8))).names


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


@dataclass(frozen=True)
class _Layout:
    encoding: str
    separator: str
    names: list[str]
    lines_before_data: int


def _layout(path: Path, n_bytes: int) -> _Layout:
    with path.open("rb") as file:
        sample = file.read(n_bytes)
    if len(sample) == n_bytes:
        sample = sample.rstrip(bytes(range(128, 256)))  # the cut may fall inside a character
    decoded = charset_normalizer.from_bytes(
        sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1, preemptive_behaviour=False
    ).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise CohortError(f"{path.name} is not a text table. Save it as CSV, xlsx or Parquet.")
    lines = list(islice(io.StringIO(text, newline=""), 4 * _SAMPLE_ROWS))
    if len(sample) > n_bytes - 4 and len(lines) > 1:
        lines.pop()

    def split(separator: str) -> list[tuple[list[str], int]]:
        reader = csv.reader(lines, delimiter=separator)
        try:
            return [(row, reader.line_num) for row in islice(reader, _SAMPLE_ROWS)]
        except csv.Error:  # a wide row is one overlong field under the wrong separator
            return []

    def fit(separator: str) -> tuple[int, bool, int]:
        """Rows of one width come first. Commas lose a tie, since they may be decimal marks."""
        widths = Counter(len(row) for row, _ in split(separator) if len(row) > 1)
        width, count = max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))
        return count, separator != ",", width

    separator = max(_SEPARATORS, key=fit)
    if fit(separator)[0] == 0:
        separator = " " if fit(" ")[0] > 1 else ","
    rows = split(separator)
    names, first_data = _find_header([row for row, _ in rows], path.name)
    return _Layout(decoded.encoding, separator, names, rows[first_data - 1][1] if first_data else 0)


def _find_header(rows: list[list[str]], source: str) -> tuple[list[str], int]:
    """Return the column names, and the number of rows before the data."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    if not any(filled):
        raise CohortError(f"{source} is empty, or its first {_SAMPLE_ROWS} rows are.")
    width = Counter(
        len(row) for row, cells in zip(rows[::-1], filled[::-1], strict=True) if cells
    ).most_common(1)[0][0]
    most = max(len(cells) for cells, row in zip(filled, rows, strict=True) if len(row) == width)
    # A title fills few cells; a header fills all but an index column or so.
    place = next(
        place
        for place, cells in enumerate(filled)
        if len(cells) >= max(0.75 * most, min(most, 2))
        and not (len(rows[place]) < width and cells[0].startswith("#"))
    )
    names = [cell.strip() for cell in rows[place]]
    limits.check_shape(0, len(names), source)
    if all(map(_NUMBER.fullmatch, filled[place])):
        names, place = [""] * len(names), place - 1
    elif len(names) == width - 1:  # R's write.table leaves the row names without a heading
        ends_empty = all(not row[-1].strip() for row in rows[place + 1 :] if len(row) == width)
        names = [*names, ""] if ends_empty else ["", *names]
    names = [name or f"column_{number}" for number, name in enumerate(names, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise CohortError(
            f"{source} has more than one column named {listing(repeated)}. Rename or remove one."
        )
    return names, place + 1


def _read_text(path: Path, wanted: Wanted | None) -> Table:
    layout = _layout(path, _SAMPLE_BYTES)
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
                "has "
                f"{row.expected_columns}: {row.text[:60]!r}. Look for a stray separator, quote or "
                "footnote."
            ) from error
        if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
            raise
    if not batches:
        raise NoRows(f"{path.name} has a header but no rows.")
    return Table(
        path.name, pa.Table.from_batches(batches), layout.lines_before_data + 1, layout.separator
    )


def _check_workbook_size(path: Path) -> None:
    """The reader unpacks everything, and fills each sheet's whole rectangle of cells."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > limits.MAX_UNPACKED_BYTES:
            raise CohortError(
                f"{path.name} unpacks to more than the limit of {limits.MAX_UNPACKED_BYTES >> 30} "
                "GB. Save it as CSV."
            )
        for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/sheet")):
            with archive.open(name) as sheet:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            width = (
                sum((letter - 64) * 26**place for place, letter in enumerate(corner[1][::-1]))
                if corner
                else 0
            )
            if corner and width * int(corner[2]) > limits.MAX_SHEET_CELLS:
                raise CohortError(
                    f"A sheet of {path.name} reaches to cell {(corner[1] + corner[2]).decode()}, "
                    "past the limit of "
                    f"{limits.MAX_SHEET_CELLS:,} cells. Delete stray cells, or save it as CSV."
                )


def _read_workbook(path: Path, n_rows: int | None = None) -> Table:
    if zipfile.is_zipfile(path):
        _check_workbook_size(path)
    with python_calamine.CalamineWorkbook.from_path(path) as book:
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        ]
    sheets = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]
    if not sheets:
        raise CohortError(f"{path.name} is empty.")
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    if rivals := [
        other.name
        for other in sheets
        if other is not sheet
        and (
            4 * other.height * other.width > sheet.height * sheet.width
            or other.to_python(nrows=1) == sheet.to_python(nrows=1)
        )
    ]:
        raise CohortError(
            f"{path.name} has tables on several sheets ({listing([sheet.name, *rivals])}). Save "
            "the one to use as its own file."
        )
    rows = [list(map(_cell_text, row)) for row in sheet.to_python(nrows=n_rows)]
    names, first_data = _find_header(rows[:_SAMPLE_ROWS], path.name)
    if first_data >= len(rows):
        raise NoRows(f"{path.name} has a header but no rows.")
    columns = [pa.array(column, pa.string()) for column in zip(*rows[first_data:], strict=True)]
    return Table(
        path.name, pa.table(columns, names=names), (sheet.start or (0, 0))[0] + first_data + 1
    )


def _cell_text(cell: Any) -> str:
    return (
        str(int(cell))
        if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16
        else str(cell)
    )


def _read_parquet(path: Path, wanted: Wanted | None) -> Table:
    with pyarrow.parquet.ParquetFile(path) as file:
        limits.check_shape(file.metadata.num_rows, file.metadata.num_columns, path.name)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        return Table(
            path.name, file.read([name for name in names if wanted is None or wanted(name)])
        )


def from_frame(frame: pd.DataFrame) -> Table:
    """Treat a DataFrame as a file. A named index becomes a column."""
    frame = frame.reset_index(drop=not any(frame.index.names) or frame.index.name in frame).rename(
        columns=str
    )
    limits.check_shape(len(frame), frame.shape[1], "The table")
    columns = [
        pa.array(column.astype("str") if column.dtype == object else column)
        for _, column in frame.items()
    ]
    return Table("the table", pa.table(columns, names=list(frame)))


def headers_under(folder: Path, depth: int = 4) -> dict[Path, list[str]]:
    """Return the header of every table in a folder and its subfolders, in order of name.

    A file that is no table has an empty header: a download holds many that no study needs.
    """
    headers: dict[Path, list[str]] = {}
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$", "__MACOSX")):
            continue
        if path.is_dir():
            is_scan = (path / "mri").is_dir() or (path / "stats" / "aseg.stats").exists()
            headers |= headers_under(path, depth - 1) if depth and not is_scan else {}
        elif path.suffix.lower() in SUFFIXES:
            try:
                headers[path] = read_header(path)
            except CohortError:
                headers[path] = []
    return headers
