"""Read the table in a workbook."""

import re
import zipfile
from datetime import timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa
import python_calamine

from cohortlens import limits
from cohortlens.errors import CohortError, NoRows, listing
from cohortlens.tables.layout import SAMPLE_ROWS, find_header
from cohortlens.tables.subheadings import find_subheadings
from cohortlens.tables.table import Table
from cohortlens.tables.typed import DAYS, Wanted, cell_text, chosen_names


def _check_workbook_size(path: Path) -> None:
    """The reader unpacks everything, and fills each sheet's whole rectangle of cells."""
    with zipfile.ZipFile(path) as archive:
        limits.check_unpacked(sum(member.file_size for member in archive.infolist()), path.name)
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


def _only_sheet(path: Path) -> Any:
    if zipfile.is_zipfile(path):
        _check_workbook_size(path)
    with python_calamine.CalamineWorkbook.from_path(path) as book:
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        ]
    sheets = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]
    if not sheets:
        raise CohortError(f"{path.name} is empty, or has a header but no rows.")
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
    return sheet


def _as_text(rows: list[list[Any]]) -> list[list[str]]:
    return [list(map(cell_text, row)) for row in rows]


def read_names(path: Path) -> list[str]:
    return find_header(_as_text(_only_sheet(path).to_python(nrows=SAMPLE_ROWS)), path.name)[0]


def read(path: Path, wanted: Wanted | None) -> Table:
    sheet = _only_sheet(path)
    rows = sheet.to_python()
    sample = _as_text(rows[:SAMPLE_ROWS])
    names, first_data = find_header(sample, path.name)
    skipped = find_subheadings(sample[first_data:], names, path.name)
    first_data += len(skipped)
    if first_data >= len(rows):
        raise NoRows(f"{path.name} has a header but no rows.")
    limits.check_shape(len(rows) - first_data, 0, path.name)
    cells = dict(zip(names, zip(*rows[first_data:], strict=True), strict=True))
    chosen = chosen_names(names, wanted)
    table = Table(
        path.name,
        pa.table({name: pa.array(map(cell_text, cells[name]), pa.string()) for name in chosen}),
        (sheet.start or (0, 0))[0] + first_data + 1,
        declared={name: DAYS for name in chosen if timedelta in set(map(type, cells[name]))},
    )
    table.skipped = [what for what in skipped if what]
    return table
