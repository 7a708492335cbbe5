"""Find the tables and the scans in a folder, at any depth."""

import os
from collections.abc import Iterator
from pathlib import Path

from cohortlens.errors import CohortError
from cohortlens.tables.files import SUFFIXES, read_header

_HIDDEN = (".", "~$", "__MACOSX")
_PACKED = (".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".csv.gz", ".tsv.gz")


def stats_files(folder: str) -> set[str]:
    """Return the names of FreeSurfer's statistics for the subject at this path."""
    try:
        names = os.listdir(f"{folder}/stats")  # noqa: PTH208 - twice as fast
    except OSError:
        return set()
    return {name for name in names if name.endswith(".stats")}


def _is_scan(folder: str, children: set[str]) -> bool:
    """Tell a subject folder, also of a run that ended early, from one with a folder of tables."""
    if "stats" in children and stats_files(folder):
        return True
    if "mri" not in children:
        return False
    inside = [path.name for path in Path(folder, "mri").iterdir()]
    return not inside or any(name.endswith(".mgz") or name == "orig" for name in inside)


def walk(root: Path) -> Iterator[tuple[str, bool]]:
    """Yield each folder once, in order of name, and whether it is a scan, which is not entered."""
    waiting, seen = [str(root)], set()
    while waiting:
        folder = waiting.pop()
        try:
            status = Path(folder).stat()
            if (identity := (status.st_dev, status.st_ino or folder)) in seen:
                continue
            seen.add(identity)
            children = {
                entry.name: entry.path
                for entry in os.scandir(folder)
                if not entry.name.startswith(_HIDDEN) and os.path.isdir(entry)  # noqa: PTH112
            }
            is_scan = _is_scan(folder, set(children))
        except OSError as error:
            raise CohortError(f"The folder {folder!r} cannot be read: {error.strerror}.") from None
        yield folder, is_scan
        if not is_scan:
            # A link to a folder above the root would bring in all of its neighbours.
            waiting += [
                path
                for _, path in sorted(children.items(), reverse=True)
                if not (
                    Path(path).is_symlink() and root.resolve().is_relative_to(Path(path).resolve())
                )
            ]


def tables_under(root: Path) -> tuple[dict[Path, list[str]], dict[Path, str]]:
    """Return the header of every table under a folder, and why the others cannot be read."""
    headers: dict[Path, list[str]] = {}
    unreadable: dict[Path, str] = {}
    folders = (Path(folder) for folder, is_scan in walk(root) if not is_scan)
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


def _plain_header(path: Path) -> list[str]:
    header = read_header(path)
    if 2 * sum('"' in name for name in header) > len(header):
        raise CohortError(f"{path.name} has doubled or stray quotes around its column names.")
    return header
