"""Find the tables in a folder."""

from pathlib import Path

from cohortlens.errors import CohortError
from cohortlens.tables.files import SUFFIXES, read_header


def headers_under(folder: Path, depth: int = 4) -> dict[Path, list[str]]:
    """Return the header of every table in a folder and its subfolders, in order of name.

    A file that is no table has an empty header: a download holds many that no study needs.
    """
    headers: dict[Path, list[str]] = {}
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$", "__MACOSX")):
            continue
        if path.is_dir():
            is_scan = (path / "mri").is_dir() or (path / "stats" / "aseg.stats").exists()
            headers |= headers_under(path, depth - 1) if depth and not is_scan else {}
        elif path.suffix.lower() in SUFFIXES:
            try:
                headers[path] = read_header(path)
            except CohortError:
                headers[path] = []
    return headers
