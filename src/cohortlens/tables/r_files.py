"""Read the data frame in an R file, with its factors, dates and labels."""

import bz2
import gzip
import lzma
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cohortlens import limits
from cohortlens.errors import CohortError, listing
from cohortlens.tables.decoding import decode
from cohortlens.tables.layout import complete_names
from cohortlens.tables.reading import Reading
from cohortlens.tables.table import Table
from cohortlens.tables.typed import (
    DAY_SECONDS,
    Wanted,
    chosen_names,
    codes_between,
    dates,
    durations,
    labelled,
    moments,
    typed_table,
)

SUFFIXES = (".rds", ".rda", ".rdata")

_PACKINGS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}
_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": DAY_SECONDS, "weeks": 7 * DAY_SECONDS}
# rdata has no error of its own, and checks a file's structure by assertions.
_DAMAGE = (
    AssertionError,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
    lzma.LZMAError,
)


def read_names(path: Path) -> list[str]:
    with _naming_damage(path):
        return list(_columns(path))


def read(path: Path, wanted: Wanted | None) -> Table:
    with _naming_damage(path):
        vectors = _columns(path)
        names, columns, declared = chosen_names(list(vectors), wanted), [], {}
        for name in names:
            column, declared[name] = _column(vectors[name], f"Column {name!r} of {path.name}")
            columns.append(column)
    return typed_table(path.name, pa.table(columns, names=names), declared)


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # endings, encodings
            yield
    except CohortError:
        raise
    except _DAMAGE as error:
        raise CohortError(
            f"{path.name} is damaged, or holds more than plain R data. Save the data frame alone "
            "with saveRDS()."
        ) from error


def _parse(path: Path) -> Any:
    from rdata.parser import parse_data

    with path.open("rb") as file:
        opener = _PACKINGS.get(file.read(2), open)
    content = bytearray()
    with opener(path, "rb") as file:  # unpacked here, since rdata would do so without a limit
        while part := file.read(2**24):
            content += part
            limits.check_unpacked(len(content), path.name)
    return parse_data(bytes(content)).object


def _named(pairs: Any) -> dict[str, Any]:
    """Unroll one of R's linked lists, which hold a workspace's objects and any attributes."""
    items = {}
    while pairs is not None and pairs.info.type.name == "LIST":
        if pairs.tag is not None:
            items[_cells((pairs.tag.referenced_object or pairs.tag).value)[0]] = pairs.value[0]
        pairs = pairs.value[1]
    return items


def _cells(vector: Any) -> Any:
    """Return a vector's bare values. rdata's own conversion would drop the labels."""
    from rdata.conversion import convert_char

    if vector is None or vector.value is None:
        return []
    kind = vector.info.type.name
    if kind not in ("STR", "CHAR"):
        return vector.value
    texts = [
        convert_char(text, default_encoding="utf-8")
        for text in (vector.value if kind == "STR" else [vector])
    ]
    # Older files do not say what the computer's own encoding was.
    return [decode(text, "The R file").text if isinstance(text, bytes) else text for text in texts]


def _columns(path: Path) -> dict[str, Any]:
    saved = _parse(path)
    frames = {
        name: item
        for name, item in (_named(saved) or {"": saved}).items()
        if "data.frame" in _cells(_named(item.attributes).get("class"))
    }
    if len(frames) != 1:
        found = f"several data frames ({listing(frames)})" if frames else "no data frame"
        raise CohortError(f"{path.name} holds {found}. Save the one to use with saveRDS().")
    (frame,) = frames.values()
    attributes = _named(frame.attributes)
    names, vectors = list(_cells(attributes.get("names"))), list(frame.value)
    if "row.names" in attributes and attributes["row.names"].info.type.name == "STR":
        names, vectors = [None, *names], [attributes["row.names"], *vectors]
    limits.check_shape(
        max((len(_cells(first)) for first in vectors[:1]), default=0), len(names), path.name
    )
    return dict(zip(complete_names(names, path.name), vectors, strict=True))


def _column(vector: Any, where: str) -> tuple[Any, Reading]:
    attributes = _named(vector.attributes)

    def attribute(name: str) -> list[Any]:
        return list(_cells(attributes.get(name)))

    kind, classes = vector.info.type.name, attribute("class")
    if kind not in ("LGL", "INT", "REAL", "STR") or np.prod(attribute("dim")[1:]) > 1:
        raise CohortError(
            f"{where} holds a list or a matrix, not one value a row. Remove or unnest it in R."
        )
    cells = _cells(vector)
    title = next((text for text in attribute("label") if isinstance(text, str)), None)
    if "factor" in classes:
        places = pa.array(cells - 1).cast(pa.int32())
        levels = pa.array(attribute("levels"), pa.string())
        factor = pa.DictionaryArray.from_arrays(places, levels, ordered="ordered" in classes)
        return factor, labelled(title, ())
    if "integer64" in classes:  # kept in the bits of doubles, with the least number as NA
        whole = np.asarray(cells, float).view(np.int64)
        return pa.array(whole, mask=whole == np.iinfo(np.int64).min), labelled(title, ())
    gaps = np.isnan(cells) if kind == "REAL" else None  # R's NA is a NaN that sums would warn of
    column = pa.array(cells, pa.string() if kind == "STR" else None, mask=gaps)
    if kind != "STR" and (times := _as_time(column, classes, attribute)) is not None:
        return times, labelled(title, ())
    missing = attribute("na_values")
    if kind != "STR" and (ends := attribute("na_range")):
        missing += codes_between(column, *ends)
    pairs = []
    if "labels" in attributes:
        names = _cells(_named(attributes["labels"].attributes).get("names"))
        pairs = [
            (code, name)
            for code, name in zip(attribute("labels"), names, strict=False)
            if name and code is not None and code == code  # a tagged NA is no code
        ]
    return column, labelled(title, pairs if kind == "STR" else sorted(pairs), missing)


def _as_time(column: Any, classes: list[str], attribute: Callable[[str], list[Any]]) -> Any:
    numbers = np.asarray(column, float)
    if "Date" in classes:
        return dates(numbers * DAY_SECONDS)
    if "POSIXct" in classes:
        return moments(numbers, next(iter(attribute("tzone")), None) or None)
    if "difftime" in classes:
        return durations(numbers * _SECONDS[attribute("units")[0]])
    return None
