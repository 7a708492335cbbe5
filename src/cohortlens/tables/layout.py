"""Work out a text table's encoding and separator, and any table's header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import AnyStr

from cohortlens import limits
from cohortlens.errors import CohortError, listing
from cohortlens.tables.decoding import decode

SAMPLE_ROWS = 60
SAMPLE_BYTES = 16 * 2**20

_SEPARATORS = ",\t;|"
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", re.IGNORECASE)
# Of a very wide table, a few lines show as much as many, and splitting them takes long.
_FEWEST_LINES, _ENOUGH_TEXT = 6, 2**19


@dataclass(frozen=True)
class Layout:
    """`lines_before` counts the lines above each of the `first_rows`, and above the next."""

    encoding: str
    separator: str
    names: list[str]
    first_rows: list[list[str]]
    lines_before: list[int]


def _first_lines(lines: Iterable[AnyStr]) -> list[AnyStr]:
    first, size = [], 0
    for line in islice(lines, 4 * SAMPLE_ROWS):
        first.append(line)
        size += len(line)
        if size > _ENOUGH_TEXT and sum(len(one) > size / 100 for one in first) >= _FEWEST_LINES:
            break
    return first


def _read_start(path: Path, whole_sample: bool) -> tuple[str, list[str]]:
    """Return the file's encoding and its first lines."""
    with path.open("rb") as file:
        end = SAMPLE_BYTES
        if not whole_sample:
            needed = sum(map(len, _first_lines(iter(lambda: file.readline(SAMPLE_BYTES), b""))))
            end = min(end, 2 * needed)
            file.seek(0)
        sample = file.read(end)
        is_cut = bool(file.read(1))
    while is_cut and not sample[end - 2 : end].isascii():
        end -= 2  # cut between characters, in UTF-16 too
    _, encoding, content = decode(sample[:end], path.name)
    lines = _first_lines(io.TextIOWrapper(io.BytesIO(content), encoding, newline=""))
    if is_cut and len(lines) > 1:
        lines.pop()
    return "utf-16" if encoding.startswith("utf-16") else encoding, lines


def find_layout(path: Path, whole_sample: bool = True) -> Layout:
    """Read the start of a file. Without the `whole_sample`, only enough to find the names."""
    encoding, lines = _read_start(path, whole_sample)
    return _layout_of(tuple(lines), encoding, path.name)


@lru_cache(maxsize=1)  # a file's header is read, and then the file
def _layout_of(lines: tuple[str, ...], encoding: str, source: str) -> Layout:
    @cache
    def split(separator: str) -> list[tuple[list[str], int]]:
        reader = csv.reader(lines, delimiter=separator)
        try:
            return [(row, reader.line_num) for row in islice(reader, SAMPLE_ROWS)]
        except csv.Error:  # a wide row is one overlong field under the wrong separator
            return []

    def fit(separator: str) -> tuple[int, bool, int]:
        """Rows of one width come first. Commas lose a tie, since they may be decimal marks."""
        rows = split(separator) if any(separator in line for line in lines) else []
        widths = Counter(len(row) for row, _ in rows if len(row) > 1)
        width, count = max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))
        return count, separator != ",", width

    separator = max(_SEPARATORS, key=fit)
    if fit(separator)[0] == 0:
        separator = " " if fit(" ")[0] > 1 else ","
    rows = split(separator)
    names, first_data = find_header([row for row, _ in rows], source)
    lines_before = [0, *(end for _, end in rows)][first_data:]
    return Layout(encoding, separator, names, [row for row, _ in rows[first_data:]], lines_before)


def find_header(rows: list[list[str]], source: str) -> tuple[list[str], int]:
    """Return the column names, and the number of rows before the data."""
    filled = [list(filter(None, map(str.strip, row))) for row in rows]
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
    return complete_names(names, source), place + 1


def complete_names(given: Sequence[str | None], source: str) -> list[str]:
    """Number the columns that have no name, and refuse a name that repeats."""
    names = [name or f"column_{number}" for number, name in enumerate(given, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise CohortError(
            f"{source} has more than one column named {listing(repeated)}. Rename or remove one."
        )
    return names
