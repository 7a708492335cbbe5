"""Read the table in a workbook."""

import re
import zipfile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import python_calamine

from cohortlens import limits
from cohortlens.errors import CohortError, NoRows, listing
from cohortlens.tables.layout import SAMPLE_ROWS, find_header
from cohortlens.tables.table import Table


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
                    f"past the limit of {limits.MAX_SHEET_CELLS:,} cells. Delete stray cells, or "
                    "save it as CSV."
                )


def read_workbook(path: Path, n_rows: int | None = None) -> Table:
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
    names, first_data = find_header(rows[:SAMPLE_ROWS], path.name)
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
