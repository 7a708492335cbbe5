"""Get a table back from a re-saved or annotated copy. Only its checksum can vouch for it."""

import csv
import io
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import zip_longest

from cohortlens.store.edits import checksum

Column = tuple[str, ...]
_MOST_ADDED = 5


def _holds_text(column: Column) -> bool:
    try:
        for cell in column[1:]:
            float(cell or 0)
    except ValueError:
        return True
    return False


def _without_notes(columns: list[Column], typed: Collection[str]) -> Iterator[list[Column]]:
    """Yield what may be the original columns. Those not in `typed` held only floats."""
    known = [column[0].removeprefix("'") in typed for column in columns]
    columns = [
        column
        for column, is_known in zip(columns, known, strict=True)
        if is_known or (column[0] and not _holds_text(column))
    ]
    for added in range(_MOST_ADDED + 1):
        yield columns[: len(columns) - added]
    for place in range(len(columns) - 1):
        yield columns[:place] + columns[place + 1 :]


def _candidates(content: bytes, typed: Collection[str]) -> Iterator[bytes]:
    text = content.decode("utf-8-sig", "replace")  # notes may be in any encoding
    for separator in ",;\t":
        with suppress(csv.Error):
            rows = filter(None, csv.reader(io.StringIO(text, newline=None), delimiter=separator))
            for columns in _without_notes(list(zip_longest(*rows, fillvalue="")), typed):
                output = io.StringIO()
                csv.writer(output, lineterminator="\n").writerows(zip(*columns, strict=True))
                yield output.getvalue().encode()


def original(content: bytes, digest: str, typed: Collection[str]) -> bytes | None:
    """Undo other line ends, separators and added columns. Return None if more has changed."""
    if checksum(content) == digest:
        return content
    return next((found for found in _candidates(content, typed) if checksum(found) == digest), None)
