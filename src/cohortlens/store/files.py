"""Write files whole or not at all, and never over a user's own."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cohortlens.errors import CohortError, Resumable, listing

PARTIAL = ".partial"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a missing permission into a message."""
    try:
        yield
    except OSError as error:
        raise Resumable(
            f"Cannot write {str(path)!r}: {error.strerror or error}. Finished results are intact; "
            "put this right and run the same command again."
        ) from error


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    """Write all under passing names, then rename them in order: a full disk replaces nothing."""
    passing = {
        folder / name: (folder / name).with_name(f".{Path(name).name}{PARTIAL}") for name in files
    }
    try:
        for (path, partial), content in zip(passing.items(), files.values(), strict=True):
            with writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                partial.write_bytes(content)
        for path, partial in passing.items():
            with writing(path):
                partial.replace(path)
    finally:
        for partial in filter(os.path.exists, passing.values()):
            partial.unlink()


def write_file(path: Path, content: bytes) -> None:
    write_files(path.parent, {path.name: content})


def refuse_other_files(folder: Path, own: tuple[str, ...] = ()) -> None:
    """Raise unless `folder` is new, or holds nothing but `own` and what desktops leave behind."""
    if folder.exists() and not folder.is_dir():
        raise CohortError(f"The output folder {str(folder)!r} is a file.")
    names = sorted(path.name for path in folder.iterdir()) if folder.exists() else []
    if others := [
        name
        for name in names
        if name not in (*own, ".DS_Store", "Thumbs.db") and not name.endswith(PARTIAL)
    ]:
        raise CohortError(
            f"The output folder {str(folder)!r} holds other files ({listing(others, 3)}). Choose "
            "a new or empty one."
        )


def _refuse_to_replace(path: Path, content: bytes) -> None:
    if path.exists() and not (path.is_file() and path.read_bytes() == content):
        raise CohortError(
            f"{str(path)!r} already exists with other content. Choose a new name or remove it."
        )


def write_new_file(path: Path, content: bytes) -> None:
    _refuse_to_replace(path, content)
    write_file(path, content)


def write_new_files(folder: Path, files: dict[str, bytes]) -> None:
    """Fill a folder that holds nothing else. Files that are already the same may stay."""
    refuse_other_files(folder, tuple(name.split("/")[0] for name in files))
    for name, content in files.items():
        _refuse_to_replace(folder / name, content)
    write_files(folder, files)
