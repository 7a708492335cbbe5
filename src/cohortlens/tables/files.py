"""Read any file of a known form into a `Table`."""

import csv
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import pandas as pd
import pyarrow as pa
import python_calamine

from cohortlens import limits
from cohortlens.errors import CohortError
from cohortlens.tables import packages, parquet, r_files, text_files, workbooks
from cohortlens.tables.frames import from_frame
from cohortlens.tables.table import Table
from cohortlens.tables.typed import Wanted


class _Form(Protocol):
    """A module that reads one form of file."""

    def read_names(self, path: Path) -> list[str]: ...

    def read(self, path: Path, wanted: Wanted | None) -> Table: ...


_FORMS: dict[str, _Form] = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".table"), text_files),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), workbooks),
    **dict.fromkeys((".parquet", ".pq"), parquet),
    **dict.fromkeys(packages.SUFFIXES, packages),
    **dict.fromkeys(r_files.SUFFIXES, r_files),
}
SUFFIXES = tuple(_FORMS)

_READ_ERRORS = (
    OSError,
    ValueError,
    csv.Error,
    pa.ArrowException,
    zipfile.BadZipFile,
    zlib.error,
    python_calamine.CalamineError,
)


def read_table(path: Path, wanted: Wanted | None = None) -> Table:
    """Read a file's table, or only the columns whose names are `wanted`."""
    with _reading(path) as form:
        return form.read(path, wanted)


def table_of(data: Path | pd.DataFrame) -> Table:
    return from_frame(data) if isinstance(data, pd.DataFrame) else read_table(data)


def read_header(path: Path) -> list[str]:
    """Return a file's column names, reading as little else as its form allows."""
    with _reading(path) as form:
        return form.read_names(path)


@contextmanager
def _reading(path: Path) -> Iterator[_Form]:
    try:
        if path.stat().st_size > limits.MAX_FILE_BYTES:
            raise CohortError(
                f"{path.name} is larger than the limit of {limits.MAX_FILE_BYTES >> 30} GB."
            )
        yield _FORMS.get(path.suffix.lower(), text_files)
    except CohortError:
        raise
    except FileNotFoundError:
        raise CohortError(f"There is no file {str(path)!r}.") from None
    except _READ_ERRORS as error:
        raise CohortError(f"{path.name} cannot be read as a table: {error}") from error
