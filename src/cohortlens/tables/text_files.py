"""Read CSV and other separated text."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from cohortlens import limits
from cohortlens.errors import CohortError, NoRows
from cohortlens.tables.layout import SAMPLE_BYTES, Layout, find_layout
from cohortlens.tables.subheadings import find_subheadings
from cohortlens.tables.table import Table
from cohortlens.tables.typed import Wanted, chosen_names


def read_names(path: Path) -> list[str]:
    return list(find_layout(path, whole_sample=False).names)


def read(path: Path, wanted: Wanted | None) -> Table:
    layout = find_layout(path)
    skipped = find_subheadings(layout.first_rows, layout.names, path.name)
    lines_before = layout.lines_before[len(skipped)]
    columns = _read_columns(path, layout, chosen_names(layout.names, wanted), lines_before)
    table = Table(path.name, columns, lines_before + 1, layout.separator)
    table.skipped = [what for what in skipped if what]
    return table


def _read_columns(path: Path, layout: Layout, names: list[str], lines_before: int) -> Any:
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if not row.text.strip(" \t\x1a" + layout.separator):
            return "skip"
        ragged.append(row)
        return "error"

    options = (
        pyarrow.csv.ReadOptions(
            column_names=layout.names,
            skip_rows=lines_before,
            encoding=layout.encoding,
            block_size=max(2**22, 2**12 * len(names)),  # or each column comes in tiny pieces
            use_threads=False,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=on_ragged
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), include_columns=names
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
        if "invalid UTF8" in str(error):
            raise CohortError(
                f"{path.name} is UTF-8 for its first {SAMPLE_BYTES >> 20} MB, but not after that. "
                "Save it as UTF-8."
            ) from error
        if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
            raise
    if not batches:
        raise NoRows(f"{path.name} has a header but no rows.")
    return pa.Table.from_batches(batches)
