"""Recognise what the user points to, and read it."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from cohortlens.cohort.freesurfer.collect import merge_named, scans_at, scans_in_folder, usual_names
from cohortlens.cohort.passed_over import PassedOver, named_for
from cohortlens.cohort.patterns import matching
from cohortlens.cohort.readers import adni, aibl, nacc, oasis2, oasis3
from cohortlens.cohort.readers.mapping import Headers, has
from cohortlens.cohort.readers.mapping_file import MappingFile
from cohortlens.cohort.readers.own import read_own
from cohortlens.cohort.readers.plain import read_plain, read_plain_file
from cohortlens.cohort.readings import Readings
from cohortlens.cohort.source import Source
from cohortlens.errors import CohortError, listing
from cohortlens.settings import Definition
from cohortlens.tables.files import read_header
from cohortlens.tables.folders import tables_at
from cohortlens.tables.frames import from_frame
from cohortlens.vocabulary.regions import UCSF_COLUMNS, measure_called

# Each has `recognises(header)` for its table of diagnoses, and `read(headers, readings)`.
READERS: dict[str, Any] = {
    "ADNI": adni,
    "AIBL": aibl,
    "OASIS-2": oasis2,
    "OASIS-3": oasis3,
    "NACC": nacc,
}
# The columns that give a cohort's other tables away, and the name of its table of diagnoses.
_COHORTS: dict[str, tuple[list[tuple[str, ...]], str]] = {
    "ADNI": ([("RID", "PTID"), ("RID", "PHASE"), ("RID", "VISCODE2")], "DXSUM or ADNIMERGE"),
    "AIBL": ([("RID", "SITEID", "VISCODE")], "pdxconv"),
    "OASIS-2": ([("MRI ID", "MR Delay")], "oasis_longitudinal"),
    "OASIS-3": ([("OASISID",), ("MR_session",)], "OASIS3_UDSd1_diagnoses or OASIS3_UDSb4_cdr"),
    "NACC": ([("NACCID",)], "investigator_nacc"),
}


def read_source(data: Path | pd.DataFrame, settings: Definition, readings: Readings) -> Source:
    """Read a table or a download, with its scans."""
    volumes = list(settings.volumes)
    if settings.has_own_reader:
        source = read_own(data, settings, readings)
    elif isinstance(data, pd.DataFrame):
        source = read_plain(from_frame(data), settings, readings)
    else:
        headers, unreadable = tables_at(data)
        # With --id, a file is the user's own table, even if it began as a cohort's.
        reader = _reader_for(headers) if data.is_dir() or not settings.id else None
        if reader is None and data.is_dir():
            raise _no_diagnoses(data, headers, unreadable)
        if reader is None:
            source = read_plain_file(data, headers[data], settings, readings)
        else:
            volumes = [path for path in volumes if path != data]
            source = _read_download(reader, data, headers, unreadable, volumes, readings)
            volumes = [path for path in volumes if not _own_tables(path)]
    if volumes:
        source.scans = merge_named(scans_at(volumes, source, readings.measures))
    return source


def _read_download(
    reader: Any,
    data: Path,
    headers: Headers,
    unreadable: dict[Path, str],
    volumes: list[Path],
    readings: Readings,
) -> Source:
    """Read a cohort's tables and any scans among them, and account for every other table."""
    shipped = {path: header for root in volumes for path, header in _own_tables(root).items()}
    columns = dict.fromkeys(name for header in headers.values() for name in header)
    readings.asked = list(matching(readings.asked, columns))
    try:
        source: Source = reader.read(headers | shipped, readings)
    except CohortError as error:
        passed = replace(PassedOver.among(list(headers), unreadable), unused=[])
        raise CohortError(" ".join([str(error), *passed.remarks()])) from error
    used = source.tables_read or [path for path in headers if reader.recognises(headers[path])]
    if data.is_dir() and not volumes:
        found, sheets = scans_in_folder(data, headers, readings.measures)
        source.scans, used = merge_named(found) if found else source.scans, [*used, *sheets]
    elsewhere = [root.resolve() for root in volumes]

    def left(paths: Iterable[Path]) -> list[Path]:
        others = (path for path in paths if path not in used)
        return [path for path in others if not any(map(path.resolve().is_relative_to, elsewhere))]

    passed = PassedOver.among(left(headers), {path: unreadable[path] for path in left(unreadable)})
    _, diagnoses = _COHORTS.get(str(source.name), (None, None))
    if diagnoses and (obstacle := passed.obstacle(diagnoses)):
        raise CohortError(f"The study needs the diagnoses, but {obstacle}")
    own_volumes = " or ".join(
        filter(None, (source.tables_for.get("volumes"), usual_names(readings.measures)))
    )
    for feature, tables in (source.tables_for | {"volumes": own_volumes}).items():
        if (obstacle := passed.obstacle(tables)) and not (feature == "volumes" and volumes):
            source.unreadable[feature] = obstacle
    source.require_tables(
        "volumes" if name in UCSF_COLUMNS or measure_called(name) else name
        for name in readings.asked
    )
    source.flow.notes += passed.remarks(source)
    return source


def _no_diagnoses(folder: Path, headers: Headers, unreadable: dict[Path, str]) -> CohortError:
    """Say which table of diagnoses is missing, if the other tables show whose they are."""
    passed = PassedOver.among(list(headers), unreadable)
    for cohort, (keys, tables) in _COHORTS.items():
        if named_for(tables, [*headers, *unreadable]) or any(
            has(header, *key) for header in headers.values() for key in keys
        ):
            problem = (
                f"holds {cohort} tables, but no table of diagnoses that can be read. Add {tables}."
            )
            break
    else:
        problem = (
            f"holds no table of diagnoses from {listing(READERS)}. For your own table, give the "
            "file itself, and for your own cohort's folder, a --mapping."
        )
    return CohortError(" ".join([f"The folder {str(folder)!r} {problem}", *passed.remarks()]))


def is_download(data: Path | pd.DataFrame, settings: Definition) -> bool:
    """Return whether the data brings its own subjects, visits and diagnoses."""
    return settings.has_own_reader or (
        isinstance(data, Path) and (data.is_dir() or _reader_for(_headers_of(data)) is not None)
    )


def reader_for_other(data: Path | pd.DataFrame, trained: Definition, option: str) -> dict[str, Any]:
    """Return the `mapping` and `reader` for external or new data: those of training, or none.

    `option` is the one by which the user could name a mapping instead.
    """
    kept = {"mapping": trained.mapping, "reader": trained.reader}
    neither = dict.fromkeys(kept)
    if not trained.has_own_reader:
        return neither
    if isinstance(data, Path):
        headers = _headers_of(data)
        is_known, is_table = _reader_for(headers) is not None, not data.is_dir()
    else:
        headers, is_known, is_table = {Path(): from_frame(data).names}, False, True
    if is_table and any(header[:2] == ["subject", "label"] for header in headers.values()):
        return neither  # as `inspect --export` writes it
    if trained.mapping is None:
        # Only what the reader was first given tells whether it is meant for such a download.
        first = trained.data
        fits = isinstance(data, Path) and (
            not is_known or bool(first and first.exists() and _reader_for(_headers_of(first)))
        )
    elif trained.mapping.is_file():
        fits = any(map(MappingFile.read(trained.mapping).fits, headers.values()))
    elif is_known:
        fits = False
    else:
        raise CohortError(
            f"The training data was read by the mapping {str(trained.mapping)!r}, which is no "
            f"longer there. Give it with {option}."
        )
    if fits and is_known:
        raise CohortError(
            "This is a cohort's download, but it could also be read as the training data was. "
            f"Give a mapping for it with {option}, or the table that `inspect --export` writes."
        )
    return kept if fits else neither


def _headers_of(data: Path) -> Headers:
    return tables_at(data)[0]


def _reader_for(headers: Headers) -> Any:
    found = [
        name for name, reader in READERS.items() if any(map(reader.recognises, headers.values()))
    ]
    if len(found) > 1:
        raise CohortError(
            f"The folder holds tables of several cohorts ({listing(found)}). Point to one "
            "cohort's folder."
        )
    return READERS[found[0]] if found else None


def _own_tables(path: Path) -> Headers:
    """Return a cohort's own table of volumes, if `--volumes` points to one."""
    header = [] if path.is_dir() else read_header(path)
    return {path: header} if {"rid", "mr_session"} & {name.lower() for name in header} else {}
