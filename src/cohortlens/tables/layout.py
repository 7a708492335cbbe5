"""Work out a text table's encoding and separator, and any table's header."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer

from cohortlens import limits
from cohortlens.errors import CohortError, listing

_SEPARATORS = ",\t;|"
SAMPLE_ROWS = 60
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    encoding: str
    separator: str
    names: list[str]
    lines_before_data: int


def find_layout(path: Path, n_bytes: int) -> Layout:
    with path.open("rb") as file:
        sample = file.read(n_bytes)
    if len(sample) == n_bytes:
        sample = sample.rstrip(bytes(range(128, 256)))  # the cut may fall inside a character
    decoded = charset_normalizer.from_bytes(
        sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1, preemptive_behaviour=False
    ).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise CohortError(f"{path.name} is not a text table. Save it as CSV, xlsx or Parquet.")
    lines = list(islice(io.StringIO(text, newline=""), 4 * SAMPLE_ROWS))
    if len(sample) > n_bytes - 4 and len(lines) > 1:
        lines.pop()

    def split(separator: str) -> list[tuple[list[str], int]]:
        reader = csv.reader(lines, delimiter=separator)
        try:
            return [(row, reader.line_num) for row in islice(reader, SAMPLE_ROWS)]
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
    names, first_data = find_header([row for row, _ in rows], path.name)
    return Layout(decoded.encoding, separator, names, rows[first_data - 1][1] if first_data else 0)


def find_header(rows: list[list[str]], source: str) -> tuple[list[str], int]:
    """Return the column names, and the number of rows before the data."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    if not any(filled):
        raise CohortError(f"{source} is empty, or its first {SAMPLE_ROWS} rows are.")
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
