"""A finished run's results, as files and back again, whatever a user has done to the files."""

import io
import json
import re
import tomllib
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from cohortlens.errors import CohortError
from cohortlens.results import Results
from cohortlens.results.stored import results_from, stored_summary, stored_tables
from cohortlens.results.summaries import plain
from cohortlens.settings import SETTINGS_OF, Settings
from cohortlens.settings.config import read_config, stored, to_toml
from cohortlens.store.edits import Ledger, checksum
from cohortlens.store.identity import FORMAT_VERSION, PATHS
from cohortlens.store.recovery import original
from cohortlens.store.sheets import column_types, read_csv, to_csv

IDENTITY, SUMMARY, ORIGINALS = "run.json", "summary.json", "originals.zip"
EXPORT = "export.json"  # marks the folder of an export
CONFIG = "config.toml"
_TOP_LEVEL = ("values", "predictions", "shap")


def to_json(value: dict[str, Any]) -> bytes:
    return json.dumps(plain(value), indent=1).encode() + b"\n"


def _table_path(name: str) -> str:
    return f"{name}.csv" if name in _TOP_LEVEL else f"tables/{name}.csv"


def files_of(results: Results, identity: dict[str, Any]) -> dict[str, bytes]:
    """Return the settings, tables and summary, and last an archive that holds them again."""
    tables = stored_tables(results)
    files = {CONFIG: to_toml(results.settings).encode()}
    files |= {_table_path(name): to_csv(table) for name, table in tables.items()}
    manifest = {
        name: {"types": column_types(table), "sha256": checksum(files[_table_path(name)])}
        for name, table in tables.items()
    }
    about = {name: value for name, value in identity.items() if name != "settings"}
    files[SUMMARY] = to_json(
        stored_summary(results) | about | {"budget": results.settings.budget, "tables": manifest}
    )
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)
    return files | {ORIGINALS: packed.getvalue()}


def _archived(folder: Path, name: str) -> bytes | None:
    with (
        suppress(OSError, KeyError, zipfile.BadZipFile, zlib.error),
        zipfile.ZipFile(folder / ORIGINALS) as archive,
    ):
        return archive.read(name)
    return None


def read_json(folder: Path, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads(_archived(folder, name) or (folder / name).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise CohortError(f"{str(folder / name)!r} cannot be read: {error}") from error


def read_summary(folder: Path) -> dict[str, Any] | None:
    """Return the summary as the run wrote it, or None if the run is not finished."""
    return read_json(folder, SUMMARY) if (folder / SUMMARY).is_file() else None


def ledger_of(folder: Path) -> Ledger:
    tables = (read_summary(folder) or {}).get("tables", {})
    return Ledger(folder, {_table_path(name): entry["sha256"] for name, entry in tables.items()})


def read_settings(folder: Path) -> Settings:
    """Return the settings that a finished run had, even if `config.toml` has been edited."""
    kind = SETTINGS_OF[read_json(folder, SUMMARY)["kind"]]
    if content := _archived(folder, CONFIG):
        return stored(kind, tomllib.loads(content.decode()))
    if not (folder / IDENTITY).exists():
        return stored(kind, read_config(folder / CONFIG))
    paths = {}
    with suppress(CohortError):  # only the paths are recorded nowhere else
        paths = stored(kind, read_config(folder / CONFIG)).model_dump(include=PATHS)
    budget = {"budget": read_json(folder, SUMMARY).get("budget")}
    return stored(kind, read_json(folder, IDENTITY)["settings"] | paths | budget)


def _table_content(folder: Path, name: str, entry: dict[str, Any]) -> bytes:
    if not re.fullmatch(r"\w+", name):
        raise ValueError(f"{name!r} cannot name a table")
    path = _table_path(name)
    content = _archived(folder, path) or (folder / path).read_bytes()
    if (found := original(content, entry["sha256"], entry["types"])) is None:
        raise ValueError(f"{path} has changed since the run wrote it, and the run has no copy")
    return found


def read_results(folder: Path) -> Results:
    if (folder / EXPORT).is_file():
        raise CohortError(
            f"{str(folder)!r} is an export, which holds no subjects' results. Open its "
            "report.html, or give it to predict or validate."
        )
    if (summary := read_summary(folder)) is None:
        state = (
            "is unfinished; run its command again"
            if (folder / IDENTITY).exists()
            else "is not a run folder: it has no summary.json"
        )
        raise CohortError(f"{str(folder)!r} {state}.")
    if summary.get("format_version") != FORMAT_VERSION:
        raise CohortError(
            f"{str(folder)!r} has format version {summary.get('format_version')}, but this "
            f"cohortlens reads version {FORMAT_VERSION}. Upgrade cohortlens."
        )
    try:
        tables = {
            name: read_csv(_table_content(folder, name, entry), entry["types"])
            for name, entry in summary.pop("tables").items()
        }
        return results_from(summary["kind"], read_settings(folder), summary, tables)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise CohortError(
            f"The run in {str(folder)!r} is damaged: {error}. Nothing was overwritten. Put the "
            "original file back, or run the command again with another --out."
        ) from error
