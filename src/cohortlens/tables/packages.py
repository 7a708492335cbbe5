"""Read the data files of SPSS, Stata and SAS, with their labels and declared missing values."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cohortlens import limits
from cohortlens.errors import CohortError, listing
from cohortlens.tables.decoding import decode
from cohortlens.tables.package_times import as_time
from cohortlens.tables.reading import Reading
from cohortlens.tables.table import Table
from cohortlens.tables.typed import Wanted, chosen_names, codes_between, labelled, typed_table

# Each suffix, with its package and pyreadstat's function.
_FORMATS = {
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS", "read_por"),
    ".dta": ("Stata", "read_dta"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}
SUFFIXES = tuple(_FORMATS)
_TRANSPORT_RECORD = 80


def read_names(path: Path) -> list[str]:
    about = _call(_FORMATS[path.suffix.lower()][1], path, metadataonly=True)[1]
    limits.check_shape(about.number_rows or 0, len(about.column_names), path.name)
    return list(about.column_names)


def read(path: Path, wanted: Wanted | None) -> Table:
    package, function = _FORMATS[path.suffix.lower()]
    names = chosen_names(read_names(path), wanted)
    if function == "read_xport" and path.stat().st_size % _TRANSPORT_RECORD:
        # It states no number of rows, so a part would pass for the whole.
        raise CohortError(f"{path.name} ends in the middle of a record. Copy or export it again.")
    cells, about = _call(
        function,
        path,
        usecols=names,
        row_limit=limits.MAX_ROWS + 1,
        disable_datetime_conversion=True,  # it misses many formats, and wraps durations at a day
        **({"user_missing": True} if function == "read_sav" else {}),
    )
    limits.check_shape(about.number_rows or 0, 0, path.name)
    labels = _catalogue_labels(path, about) if package == "SAS" else about.variable_value_labels
    columns, declared = [], {}
    for name in names:
        column, declared[name] = _column(name, cells.pop(name), about, labels, package)
        columns.append(column)
    return typed_table(path.name, pa.table(columns, names=names), declared)


def _call(function: str, path: Path, **options: Any) -> Any:
    import pyreadstat

    try:
        if function == "read_xport":
            return _decoded(
                *pyreadstat.read_xport(
                    path, output_format="dict", encoding="ISO-8859-1", **options
                ),
                path.name,
            )
        return getattr(pyreadstat, function)(path, output_format="dict", **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise CohortError(
            f"{path.name} is damaged, or is not what its ending says ({error}). Copy or export "
            "it again."
        ) from error


def _decoded(cells: dict[str, Any], about: Any, source: str) -> tuple[dict[str, Any], Any]:
    """A transport file states no encoding, so it was read as one character a byte."""

    @cache
    def text(cell: str | None) -> str | None:
        return cell and decode(cell.encode("latin-1"), source).text

    about.column_names_to_labels = {
        name: text(title) for name, title in about.column_names_to_labels.items()
    }
    for name in cells:
        if about.readstat_variable_types[name] == "string":
            cells[name] = list(map(text, cells[name]))
    return cells, about


def _column(
    name: str, cells: Any, about: Any, labels: dict[str, dict[Any, str]], package: str
) -> tuple[Any, Reading]:
    title, pairs = about.column_names_to_labels.get(name), labels.get(name, {}).items()
    ranges = [(ends["lo"], ends["hi"]) for ends in about.missing_ranges.get(name, ())]
    stored_as = about.readstat_variable_types[name]
    if stored_as == "string":
        text = pa.array(cells, pa.string(), from_pandas=True)
        return text, labelled(title, pairs, [low for low, _ in ranges])
    numbers = np.array(cells, np.float32 if stored_as == "float" else float)
    missing = [
        code
        for low, high in ranges
        for code in ([low] if low == high else codes_between(numbers, low, high))
    ]
    times = as_time(
        np.where(np.isin(numbers, missing), np.nan, numbers.astype(float)),
        package,
        about.original_variable_types.get(name) or "",
    )
    if times is not None:
        return times, labelled(title, ())
    # A code that is a letter or no number labels a tagged missing value, such as Stata's .a.
    codes = [(code, label) for code, label in pairs if not isinstance(code, str) and code == code]
    return pa.array(numbers), labelled(title, sorted(codes), missing)


def _catalogue_labels(path: Path, about: Any) -> dict[str, dict[Any, str]]:
    """SAS keeps the labels of codes in a file of their own, under the names of formats."""
    formats = {
        name: re.sub(r"[\d.]+$", "", shown_as).upper()
        for name, shown_as in about.original_variable_types.items()
        if shown_as
    }
    found = sorted(other for other in path.parent.iterdir() if other.suffix.lower() == ".sas7bcat")
    for stem in (path.stem.lower(), "formats"):
        if named := [other for other in found if other.stem.lower() == stem]:
            found = named
            break
    if not found or not formats:
        return {}
    if len(found) > 1:
        raise CohortError(
            f"The labels of {path.name} could be in {listing(other.name for other in found)}. "
            f"Name the right one {path.stem}.sas7bcat."
        )
    catalogue = _call("read_sas7bcat", found[0])[1].value_labels
    by_format = {name.upper(): labels for name, labels in catalogue.items()}
    return {name: by_format.get(shown_as, {}) for name, shown_as in formats.items()}
