"""Recognise what the user points to, and read it."""

from pathlib import Path
from typing import Any

import pandas as pd

from cohortlens.cohort.freesurfer.collect import merge_named, scans_at, scans_in_folder
from cohortlens.cohort.readers import adni, aibl, nacc, oasis2, oasis3
from cohortlens.cohort.readers.mapping import Headers
from cohortlens.cohort.readers.plain import read_plain
from cohortlens.cohort.source import Source
from cohortlens.errors import CohortError, listing
from cohortlens.settings import Settings
from cohortlens.tables.files import from_frame, read_header, read_table
from cohortlens.tables.folders import headers_under

# Each has `recognises(header)` for its table of diagnoses, and `read(headers, asked)`.
READERS: dict[str, Any] = {
    "ADNI": adni,
    "AIBL": aibl,
    "OASIS-2": oasis2,
    "OASIS-3": oasis3,
    "NACC": nacc,
}


def read_source(data: Path | pd.DataFrame, settings: Settings, asked: list[str]) -> Source:
    """Read a table or a download, with its scans. `asked` are columns that options name."""
    volumes = list(settings.volumes)
    if isinstance(data, pd.DataFrame):
        source = read_plain(from_frame(data), settings, asked)
    else:
        headers = headers_under(data) if data.is_dir() else {data: read_header(data)}
        # With --id, a file is the user's own table, even if it began as a cohort's.
        reader = _reader_for(headers) if data.is_dir() or not settings.id else None
        if reader is None and data.is_dir():
            raise CohortError(
                f"The folder {str(data)!r} holds no table of diagnoses from {listing(READERS)}. "
                "For your own table, give the file itself."
            )
        if reader is None:
            source = read_plain(read_table(data), settings, asked)
        else:
            volumes = [path for path in volumes if path != data]
            shipped = {
                path: header for root in volumes for path, header in _own_tables(root).items()
            }
            source = reader.read(headers | shipped, asked)
            if unread := [
                path.name
                for path, header in headers.items()
                if not header and path.suffix.lower() != ".txt"
            ]:
                source.flow.notes.append(
                    f"Skipped, since they cannot be read as tables: {listing(unread)}."
                )
            volumes = [path for path in volumes if not _own_tables(path)]
            if (
                data.is_dir()
                and not volumes
                and not shipped
                and (found := scans_in_folder(data, headers))
            ):
                source.scans = merge_named(found)
    if volumes:
        source.scans = merge_named(scans_at(volumes))
    return source


def is_download(data: Path | pd.DataFrame) -> bool:
    return isinstance(data, Path) and (
        data.is_dir() or _reader_for({data: read_header(data)}) is not None
    )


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
