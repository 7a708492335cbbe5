"""Codebooks: ours, which `inspect` writes for the user to correct, and REDCap's dictionaries."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from cohortlens.cohort import redcap_dictionary
from cohortlens.errors import CohortError, listing
from cohortlens.settings.config import Kind
from cohortlens.tables.files import read_table
from cohortlens.tables.numbers import number_of
from cohortlens.tables.reading import CODEBOOK, Reading, Role, Type, Unit
from cohortlens.tables.table import Table, bare

FIELDS = ("type", "role", "missing", "low", "high", "categories", "unit", "title")
_REMARKS = ("column", "source", "note")
_BETWEEN = re.compile(r"(?<!\\)\|")
_ONE_COLUMN_ROLES = ("id", "label", "time", "site", "family", "follow_up")


def read_codebook(path: Path | None) -> dict[str, Reading]:
    """Return each described column's reading."""
    if path is None:
        return {}
    table = read_table(path)
    if redcap_dictionary.is_dictionary(table):
        return redcap_dictionary.readings_in(table)
    if "column" not in table or not any(field in table for field in FIELDS):
        raise CohortError(
            f"{path.name} is no codebook: it needs the heading 'column' and some of "
            f"{listing(FIELDS)}. `inspect --write-codebook` writes one to start from."
        )
    if others := [name for name in table.names if bare(name) not in (*FIELDS, *_REMARKS)]:
        raise CohortError(
            f"The codebook {path.name} has the heading {listing(others)}, which would be ignored. "
            f"Use {listing((*FIELDS, 'note'), 9)}."
        )
    return readings_in(table, CODEBOOK)


def readings_in(table: Table, source: str) -> dict[str, Reading]:
    """Read a table in our own layout."""
    fields = [field for field in ("column", *FIELDS) if field in table]
    # Our CSV files put an apostrophe before what a spreadsheet would take for a formula.
    cells = [table.cells(field).fillna("").str.removeprefix("'").tolist() for field in fields]
    readings = {}
    for line, *row in zip(table.lines, *cells, strict=True):
        entry = dict(zip(fields, row, strict=True))
        try:
            if not entry["column"] or entry["column"] in readings:
                raise ValueError("each row must name a column of its own")
            readings[entry["column"]] = _reading(entry, source)
        except ValueError as error:
            raise CohortError(f"Line {line} of the codebook {table.source}: {error}.") from None
    return readings


def _reading(entry: dict[str, str], source: str) -> Reading:
    def one_of(field: str, allowed: Any) -> Any:
        word = re.sub("[ -]", "_", entry.get(field, "").lower())
        if word and word not in get_args(allowed):
            raise ValueError(
                f"{field} must be one of {listing(get_args(allowed), 9)}, not {word!r}"
            )
        return word or None

    def limit(field: str) -> float | None:
        text = entry.get(field, "")
        if text and (np.isnan(number_of(text)) or re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text)):
            raise ValueError(f"{field} must be a plain number, not {text!r}")
        return number_of(text) if text else None

    missing = _items(entry.get("missing", ""))
    if lists := [code for code in missing if re.fullmatch(r"-?\d+([,;] *| +)-?\d\d+.*", code)]:
        raise ValueError(f"part the missing codes {lists[0]!r} with |, as in -4 | 99")
    reading = Reading(
        source,
        type=one_of("type", Type),
        role=one_of("role", Role),
        unit=one_of("unit", Unit),
        missing=missing,
        low=limit("low"),
        high=limit("high"),
        categories=tuple(map(_pair, _items(entry.get("categories", "")))),
        ordered=source == CODEBOOK,
        title=entry.get("title") or None,
    )
    if reading.low is not None and reading.high is not None and reading.low > reading.high:
        raise ValueError("low lies above high")
    if reading.type == "number" and any(np.isnan(number_of(n)) for _, n in reading.categories):
        raise ValueError("among numbers, categories give each word its number, as in ND = 0")
    return reading


def _items(text: str) -> tuple[str, ...]:
    items = (item.strip().replace("\\|", "|") for item in _BETWEEN.split(text))
    return tuple(filter(None, items))


def _pair(item: str) -> tuple[str, str]:
    """Read "1 = male". The sign in ">=65" parts nothing."""
    parts = re.split(r"\s*(?<![<>\\])=\s*", item, maxsplit=1)
    code, level = (part.replace("\\=", "=") for part in (parts[0], parts[-1]))
    return code or item, level or item


def with_roles(settings: Kind) -> Kind:
    """Fill the options that the codebook's roles stand for. An option that was given wins."""
    readings = read_codebook(settings.codebook)
    update: dict[str, Any] = {}
    for role in _ONE_COLUMN_ROLES:
        names = [name for name, reading in readings.items() if reading.role == role]
        if len(names) > 1 and role != "follow_up":
            raise CohortError(
                f"The codebook gives the role {role!r} to {listing(names)}. Keep one."
            )
        if names and getattr(settings, role) is None:
            update[role] = names[0]
    covariates = tuple(name for name, reading in readings.items() if reading.role == "covariate")
    return settings.model_copy(update=update | {"covariates": settings.covariates or covariates})


def codebook_table(
    readings: Mapping[str, Reading], roles: Mapping[str, str], notes: Mapping[str, str]
) -> pd.DataFrame:
    """Return the rows that `read_codebook` reads back. An open type leaves a doubt standing."""

    def joined(items: Iterable[str]) -> str:
        return " | ".join(item.replace("|", "\\|") for item in items)

    def pair(code: str, level: str) -> str:
        code, level = (re.sub("(?<![<>])=", r"\\=", part) for part in (code, level))
        return code if code == level else f"{code} = {level}"

    rows = [
        (
            name,
            reading.type,
            roles.get(name),
            joined(reading.missing),
            reading.low,
            reading.high,
            joined(pair(*each) for each in reading.categories),
            reading.unit,
            reading.title,
            reading.source,
            notes.get(name),
        )
        for name, reading in readings.items()
    ]
    return pd.DataFrame(rows, columns=["column", *FIELDS, "source", "note"])
