"""Find the tables and the scans in a folder, at any depth."""

import os
from collections.abc import Iterator
from pathlib import Path

from cohortlens.errors import CohortError
from cohortlens.tables.files import SUFFIXES, read_header

_HIDDEN = (".", "~$", "__MACOSX")
_PACKED = (".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".csv.gz", ".tsv.gz")


def _stats_files(folder: str) -> set[str]:
    """Return the names of FreeSurfer's statistics for the subject at this path."""
    try:
        names = os.listdir(f"{folder}/stats")  # noqa: PTH208 - twice as fast
    except OSError:
        return set()
    return {name for name in names if name.endswith(".stats")}


def _began_as_scan(folder: str) -> bool:
    """Tell the `mri` folder of a run that ended early from a folder of tables."""
    inside = [path.name for path in Path(folder, "mri").iterdir()]
    return not inside or any(name.endswith(".mgz") or name == "orig" for name in inside)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """Only a link needs another look at the disk, and it may be broken or go round in a loop."""
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112


def walk(root: Path) -> Iterator[tuple[str, set[str] | None]]:
    """Yield each folder once, in order of name, with its files of statistics if it is a scan's.

    A scan's folder is not entered.
    """
    waiting, seen = [str(root)], set()
    while waiting:
        folder = waiting.pop()
        try:
            status = os.stat(folder)  # noqa: PTH116 - paths would double the time
            if (identity := (status.st_dev, status.st_ino or folder)) in seen:
                continue
            seen.add(identity)
            children = {
                entry.name: entry
                for entry in os.scandir(folder)
                if not entry.name.startswith(_HIDDEN) and _is_folder(entry)
            }
            stats = _stats_files(folder) if "stats" in children else set()
            is_scan = bool(stats) or ("mri" in children and _began_as_scan(folder))
        except OSError as error:
            raise CohortError(f"The folder {folder!r} cannot be read: {error.strerror}.") from None
        yield folder, stats if is_scan else None
        if not is_scan:
            # A link to a folder above the root would bring in all of its neighbours.
            waiting += [
                entry.path
                for _, entry in sorted(children.items(), reverse=True)
                if not (entry.is_symlink() and root.resolve().is_relative_to(Path(entry).resolve()))
            ]


def tables_under(root: Path) -> tuple[dict[Path, list[str]], dict[Path, str]]:
    """Return the header of every table under a folder, and why the others cannot be read."""
    headers: dict[Path, list[str]] = {}
    unreadable: dict[Path, str] = {}
    folders = (Path(folder) for folder, stats in walk(root) if stats is None)
    for path in sorted(path for folder in folders for path in folder.iterdir()):
        if path.name.startswith(_HIDDEN) or os.path.isdir(path):  # noqa: PTH112
            continue
        if path.name.lower().endswith(_PACKED):
            unreadable[path] = f"{path.name} is packed. Unpack it, if it holds tables."
        elif path.suffix.lower() in SUFFIXES:
            try:
                headers[path] = _plain_header(path)
            except CohortError as error:
                unreadable[path] = str(error)
    return headers, unreadable


def tables_at(path: Path) -> tuple[dict[Path, list[str]], dict[Path, str]]:
    """Like `tables_under`, for a folder or for one file, which must be readable."""
    return tables_under(path) if path.is_dir() else ({path: read_header(path)}, {})


def _plain_header(path: Path) -> list[str]:
    header = read_header(path)
    if 2 * sum('"' in name for name in header) > len(header):
        raise CohortError(f"{path.name} has doubled or stray quotes around its column names.")
    return header
