"""The folder that `export` writes: what marks it as one, and its settings."""

from pathlib import Path
from typing import Any

from cohortlens.errors import CohortError
from cohortlens.settings import MarkerSettings, SelectSettings, Settings
from cohortlens.settings.config import read_config, stored, to_toml
from cohortlens.store.contents import CONFIG, EXPORT, SUMMARY, read_json, to_json
from cohortlens.store.edits import checksum
from cohortlens.store.identity import PATHS
from cohortlens.store.models import ARRAYS, DESCRIPTION
from cohortlens.version import __version__

EXPORT_VERSION = 1
_STUDIES: dict[str, type[Settings]] = {"select": SelectSettings, "markers": MarkerSettings}


def is_export(folder: Path) -> bool:
    return (folder / EXPORT).is_file()


def export_files(
    kind: str, settings: Settings, summary: dict[str, Any], model: dict[str, bytes]
) -> dict[str, bytes]:
    """Return the model's files with those that describe them. The mark comes last."""
    mark = {
        "export_version": EXPORT_VERSION,
        "cohortlens": __version__,
        "kind": kind,
        "arrays_sha256": checksum(model[ARRAYS]),
    }
    return model | {
        CONFIG: to_toml(settings).encode(),
        SUMMARY: to_json(summary),
        EXPORT: to_json(mark),
    }


def read_export_settings(folder: Path) -> Settings:
    """Check that an export is whole, and return its settings. A path in them is never followed."""
    mark = read_json(folder, EXPORT)
    if "export_version" not in mark or str(mark.get("kind")) not in _STUDIES:
        raise CohortError(f"{str(folder)!r} was not written by `cohortlens export`.")
    if mark["export_version"] != EXPORT_VERSION:
        raise CohortError(
            f"{str(folder)!r} has export version {mark['export_version']!r}, but this cohortlens "
            f"reads version {EXPORT_VERSION}. Upgrade cohortlens."
        )
    try:
        for name in (CONFIG, ARRAYS, DESCRIPTION):
            if not (folder / name).is_file():
                raise CohortError(f"it lacks {name}.")
        if checksum((folder / ARRAYS).read_bytes()) != mark.get("arrays_sha256"):
            raise CohortError(f"{ARRAYS} is not the file that was exported.")
        given = read_config(folder / CONFIG)
        return stored(_STUDIES[mark["kind"]], {key: given[key] for key in given.keys() - PATHS})
    except (CohortError, OSError) as error:
        raise CohortError(
            f"The export in {str(folder)!r} is damaged: {error} Ask for a new copy."
        ) from error
