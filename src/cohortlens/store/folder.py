"""The run folder: claim it, fill it, and read it back."""

import hashlib
import json
import platform
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

from cohortlens.errors import CohortError, Resumable
from cohortlens.results import Results, plain
from cohortlens.settings import Settings
from cohortlens.store.checkpoint import BlockFile
from cohortlens.store.files import refuse_other_files, write_file, write_files, writing
from cohortlens.store.sheets import column_types, read_csv, to_csv
from cohortlens.version import __version__

FORMAT_VERSION = 1
CHECKPOINT, _IDENTITY, _LOCK = "checkpoint.sqlite", "run.json", ".lock"
_TOP_LEVEL = ("values", "predictions", "shap")
_LIBRARIES = (
    "numpy", "scipy", "numba", "pandas", "scikit-learn", "xgboost", "xgboost-cpu", "shap",
    "statsmodels", "kmedoids",
)  # fmt: skip
# Paths may move. What was read from them is in the fingerprint.
_PATHS = {"data", "volumes", "join", "external", "external_volumes"}


def library_versions() -> dict[str, str]:
    versions = {"cohortlens": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _json(value: dict[str, Any]) -> bytes:
    return json.dumps(plain(value), indent=1).encode() + b"\n"


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise CohortError(f"{str(path)!r} cannot be read: {error}") from error


def identity_of(kind: str, settings: Settings, fingerprint: str) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "data_fingerprint": fingerprint,
        "settings": settings.model_dump(mode="json", by_alias=True, exclude=_PATHS),
        "versions": library_versions(),
    }


def _differences(
    old: dict[str, Any], new: dict[str, Any], summary: dict[str, Any] | None
) -> list[str]:
    found = [f"it is a {old.get('kind')} run"] * (old.get("kind") != new["kind"])
    for name, value in new["settings"].items():
        before = old.get("settings", {}).get(name, value)
        spent = before or (summary or {}).get("valuation", {}).get("evaluations")
        extends = (
            name == "budget"
            and new["kind"] != "markers"
            and spent
            and (value is None or value > spent)
        )
        if before != value and not extends:
            found.append(
                f"--{name.replace('_', '-')} was {before!r} and is now {value!r}".replace(
                    "None", "not set"
                )
            )
    if not found and old.get("data_fingerprint") != new["data_fingerprint"]:
        found.append("the data differs")
    # The blocks of two versions must not mix.
    if not (summary and old.get("settings") == new["settings"]):
        found += [
            f"it was begun with {name} {version}, not {new['versions'].get(name)}"
            for name, version in old.get("versions", {}).items()
            if name != "python" and new["versions"].get(name) != version
        ]
    return found


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    lock = filelock.FileLock(folder / _LOCK, blocking=False)
    with writing(folder):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise CohortError(
                f"Another cohortlens process is working in {str(folder)!r}. Wait for it, or "
                "choose another folder."
            ) from None
    try:
        yield
    finally:
        lock.release()


class RunFolder:
    """A folder that belongs to one run. Use `claimed` to get one."""

    def __init__(self, path: Path, identity: dict[str, Any]) -> None:
        self.path, self._identity = path, plain(identity)
        earlier = _read_json(path / _IDENTITY) if (path / _IDENTITY).exists() else self._identity
        summary = _read_json(path / "summary.json") if (path / "summary.json").exists() else None
        if differences := _differences(earlier, self._identity, summary):
            raise CohortError(
                f"{str(path)!r} holds another run: {'; '.join(differences)}. Choose another --out."
            )
        self._extending = earlier["settings"] != self._identity["settings"]
        self.finished = (
            summary is not None and summary.get("budget") == identity["settings"]["budget"]
        )

    @contextmanager
    def checkpoint(self) -> Iterator[BlockFile]:
        if not self._extending:
            write_file(self.path / _IDENTITY, _json(self._identity))
        with closing(BlockFile(self.path / CHECKPOINT)) as blocks:
            if self._extending:
                blocks.keep_only_valuations()
                write_file(self.path / _IDENTITY, _json(self._identity))
            yield blocks

    def save(self, results: Results, other_files: dict[str, bytes]) -> None:
        """Write the results. `summary.json` comes last, and marks the run as finished."""
        files = {"config.toml": results.settings.to_toml().encode(), **other_files}
        files |= {_table_path(name): to_csv(table) for name, table in results.tables.items()}
        manifest = {
            name: {
                "types": column_types(table),
                "sha256": hashlib.sha256(files[_table_path(name)]).hexdigest(),
            }
            for name, table in results.tables.items()
        }
        identity = {name: value for name, value in self._identity.items() if name != "settings"}
        files["summary.json"] = _json(
            results.summary | identity | {"budget": results.settings.budget, "tables": manifest}
        )
        stale = (
            set(_read_json(self.path / "summary.json")["tables"]) - set(manifest)
            if (self.path / "summary.json").exists()
            else set()
        )
        write_files(self.path, files)
        for name in filter(_is_table_name, stale):
            (self.path / _table_path(name)).unlink(missing_ok=True)

    def tidy(self, extendable: bool) -> None:
        """Drop the checkpoint, except for what a larger budget can use."""
        if extendable:
            with closing(BlockFile(self.path / CHECKPOINT)) as blocks:
                blocks.keep_only_valuations()
        else:
            (self.path / CHECKPOINT).unlink(missing_ok=True)


def require_available(path: Path) -> None:
    """Refuse a folder that holds anything but a run, before any work is done."""
    if not (path / _IDENTITY).is_file() or "data_fingerprint" not in _read_json(path / _IDENTITY):
        refuse_other_files(path, (_LOCK,))


@contextmanager
def claimed(path: Path, identity: dict[str, Any]) -> Iterator[RunFolder]:
    """Lock a new folder, or one that holds the same run. If nothing got done, leave no claim."""
    require_available(path)
    with writing(path):
        path.mkdir(parents=True, exist_ok=True)
    with locked(path):
        is_new = not (path / _IDENTITY).exists()
        try:
            yield RunFolder(path, identity)
        except CohortError as error:
            if is_new and not isinstance(error, Resumable):  # the corrected command may then use it
                for name in (CHECKPOINT, _IDENTITY):
                    (path / name).unlink(missing_ok=True)
            raise


def _is_table_name(name: str) -> bool:
    return re.fullmatch(r"\w+", name) is not None


def _table_path(name: str) -> str:
    return f"{name}.csv" if name in _TOP_LEVEL else f"tables/{name}.csv"


def read_results(folder: Path) -> Results:
    if not (folder / "summary.json").is_file():
        state = (
            "is unfinished; run its command again"
            if (folder / _IDENTITY).exists()
            else "is not a run folder: it has no summary.json"
        )
        raise CohortError(f"{str(folder)!r} {state}.")
    summary = _read_json(folder / "summary.json")
    if summary.get("format_version") != FORMAT_VERSION:
        raise CohortError(
            f"{str(folder)!r} has format version {summary.get('format_version')}, but this "
            f"cohortlens reads version {FORMAT_VERSION}. Upgrade cohortlens."
        )
    tables = {}
    try:
        for name, entry in summary.pop("tables").items():
            if not _is_table_name(name):
                raise ValueError(f"{name!r} cannot name a table")
            content = (folder / _table_path(name)).read_bytes()
            if hashlib.sha256(content).hexdigest() != entry["sha256"]:
                raise ValueError(f"{_table_path(name)} has changed since the run wrote it")
            tables[name] = read_csv(content, entry["types"])
        return Results(summary["kind"], Settings.of({}, folder / "config.toml"), summary, tables)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise CohortError(
            f"The run in {str(folder)!r} is damaged: {error}. Delete its summary.json and run its "
            "command again."
        ) from error
