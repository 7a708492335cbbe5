"""A user's own cohort, which a mapping file or a reader object turns into a table of visits."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol

import pandas as pd

from cohortlens.cohort.labels import has_left, is_death, natural_order
from cohortlens.cohort.passed_over import PassedOver
from cohortlens.cohort.readers.deaths import in_months
from cohortlens.cohort.readers.mapped import MappedTables
from cohortlens.cohort.readers.mapping_file import MappingFile
from cohortlens.cohort.readers.plain import read_plain
from cohortlens.cohort.readers.times import read_times
from cohortlens.cohort.readings import Readings
from cohortlens.cohort.source import Source
from cohortlens.errors import CohortError, NoRows, listing
from cohortlens.settings import Definition
from cohortlens.tables.cells import numbers_as_text
from cohortlens.tables.files import read_table
from cohortlens.tables.folders import tables_at
from cohortlens.tables.frames import as_pandas, from_frame, is_frame
from cohortlens.tables.spelling import spelled_as
from cohortlens.tables.table import Table, fold

_CLOCKS = ("date", "months", "visit")  # the most exact first
_DEATH_DATE = "death_date"
_NO_FILES = PassedOver({}, [], [])


class Reader(Protocol):
    """Reads a cohort of your own. Pass one as `reader=`.

    It may also have a `name`, the diagnoses as `stages`, mildest first, and default `features`.
    """

    def read(self, path: Path) -> pd.DataFrame:
        """Return one row per visit.

        Its columns are `subject`, a `date`, `months` or `visit` if subjects have several rows,
        `diagnosis` if there is one, and the measurements.
        """


class OwnCohort(NamedTuple):
    """A table of visits, and what its mapping or reader says about it."""

    name: str
    visits: Table
    stages: Sequence[str]
    features: Sequence[str] | None  # None for every column
    aliases: dict[str, str]
    key_names: Sequence[str]
    notes: Sequence[str] = ()
    passed_over: PassedOver = _NO_FILES


def read_own(data: Path | pd.DataFrame, settings: Definition, readings: Readings) -> Source:
    """Read the data through the mapping or the reader of `settings`."""
    if settings.mapping and settings.reader is not None:
        raise CohortError("Give either --mapping or a reader, not both.")
    if settings.id or settings.time:
        raise CohortError(
            "A mapping or a reader says itself which columns name subjects and visits. Leave out "
            "--id and --time."
        )
    if settings.mapping:
        own = _by_mapping(data, MappingFile.read(settings.mapping), readings)
    else:
        own = _by_reader(data, settings.reader)
    return _as_source(own, settings, readings)


def _by_mapping(data: Path | pd.DataFrame, mapping: MappingFile, readings: Readings) -> OwnCohort:
    mapped, tables, passed = MappedTables(mapping, readings), [], _NO_FILES
    if isinstance(data, pd.DataFrame):
        tables = [table for table in [from_frame(data)] if mapped.uses(table.names)]
    else:
        headers, unreadable = tables_at(data)
        for path in (path for path in headers if mapped.uses(headers[path])):
            with suppress(NoRows):
                tables.append(read_table(path))
        unused = [path for path in headers if not mapped.uses(headers[path])]
        passed = PassedOver.among(unused, unreadable)
    if not tables:
        problem = (
            f"No table has both the mapping's subject column, {listing(mapping.subject)}, and one "
            "of its other columns."
        )
        raise CohortError(" ".join([problem, *passed.remarks()]))
    visits = mapped.visits(tables)
    # New or external subjects need only a model's features.
    if not readings.trained:
        _require_columns(mapping, tables, passed)
    aliases = {fold(raw): name for name, spellings in mapping.measures.items() for raw in spellings}
    features = mapping.features or [name for name in mapping.measures if name in visits]
    return OwnCohort(
        mapping.name,
        from_frame(visits),
        mapping.stages,
        features,
        aliases,
        mapping.subject,
        mapped.notes,
        passed,
    )


def _require_columns(mapping: MappingFile, tables: list[Table], passed: PassedOver) -> None:
    named = [
        *mapping.measures.values(),
        *((name,) for name in mapping.codes if name not in (*mapping.columns, "visit")),
    ]
    for spellings in named:
        if not any(name in table for table in tables for name in spellings):
            problem = f"The mapping names the column {listing(spellings)}, which no table has."
            raise CohortError(" ".join([problem, *passed.remarks()]))


def _by_reader(data: Path | pd.DataFrame, reader: object) -> OwnCohort:
    if isinstance(reader, str):  # as in a config.toml, which cannot hold the object
        raise CohortError(
            f"This data was read by the reader {reader!r}. Pass that object as reader=, in Python."
        )
    if isinstance(reader, type) or not callable(read := getattr(reader, "read", None)):
        raise CohortError(f"A reader is an object with a method read(path), not {reader!r}.")
    if not isinstance(data, Path):
        raise CohortError("A reader takes a path. For a table in memory, leave the reader out.")
    name = str(getattr(reader, "name", type(reader).__name__))
    if not is_frame(rows := read(data)):
        raise CohortError(f"The reader {name!r} must return a table, not {type(rows).__name__}.")
    visits = from_frame(as_pandas(rows).rename(columns=_standard_name))
    if "subject" not in visits.names:
        raise CohortError(
            f"The reader {name!r} must return a column 'subject'. It gave {listing(visits.names)}."
        )
    stages = list(map(str, getattr(reader, "stages", ())))
    return OwnCohort(name, visits, stages, getattr(reader, "features", None), {}, ())


def _standard_name(column: object) -> str:
    name = str(column)
    return name.lower() if name.lower() in ("subject", "diagnosis", *_CLOCKS) else name


def _as_source(own: OwnCohort, settings: Definition, readings: Readings) -> Source:
    label = settings.label or "diagnosis"
    keys = {
        "id": "subject",
        "time": next((name for name in _CLOCKS if name in own.visits.names), None),
        "label": own.aliases.get(fold(label), label),
    }
    if not (settings.label or readings.trained or "diagnosis" in own.visits.names):
        raise CohortError(
            f"{own.name} has no column 'diagnosis'. Give one that name, or choose what to predict "
            "with --label."
        )
    source = read_plain(own.visits, settings.model_copy(update=keys), readings)
    source.flow.notes += [*own.notes, *own.passed_over.remarks(source)]
    source = replace(
        source,
        name=own.name,
        is_described=True,
        aliases=own.aliases,
        key_names=(*own.key_names, "subject"),
        stages=_stages(source, own),
    )
    if not readings.trained and own.features is not None:
        source.candidates = list(map(source.find, own.features))
    source.candidates = [
        name for name in source.candidates if name not in ("diagnosis", _DEATH_DATE, *_CLOCKS)
    ]
    if _DEATH_DATE in own.visits.names and "months" in source.visits:
        _add_deaths(source, own.visits)
    return source


def _add_deaths(source: Source, table: Table) -> None:
    """A fault in them stops only the studies that need them."""
    try:
        if "date" not in source.visits:
            raise CohortError(f"{_DEATH_DATE!r} can be placed only among visits that have a date.")
        dates = read_times(table, _DEATH_DATE, source.readings).values.dropna()
        if len(dates) and dates.dtype.kind != "M":
            raise CohortError(f"{_DEATH_DATE!r} must hold dates.")
    except CohortError as error:
        source.unreadable["deaths"] = str(error)
        return
    if len(dates):
        records = source.visits[["subject"]].assign(earliest=dates, latest=dates)
        source.deaths = in_months(records.dropna(), source.visits)


def _stages(source: Source, own: OwnCohort) -> tuple[str, ...]:
    """Return the diagnoses, mildest first, and spell the column as they are spelled."""
    if "diagnosis" not in source.columns:
        return tuple(own.stages)
    diagnoses = numbers_as_text(source.columns["diagnosis"])
    found = sorted(name for name in diagnoses.dropna().unique() if not has_left(name))
    stages = own.stages or natural_order(found)
    if stages is None:
        raise CohortError(
            f"The order of {own.name}'s diagnoses {listing(found)} is needed. List them as its "
            "stages, mildest first."
        )
    spellings = spelled_as(found, [(name, name) for name in stages])
    if unknown := [name for name in found if name not in spellings and not is_death(name)]:
        raise CohortError(
            f"{own.name} has the diagnosis {listing(unknown)}, which is not among its stages, "
            f"{listing(stages)}. Add it in its place, or have it read as missing."
        )
    source.columns["diagnosis"] = diagnoses.replace(spellings)
    return tuple(stages)
