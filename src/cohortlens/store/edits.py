"""Tell a run's own files from those that a user has edited, and write around the latter."""

import hashlib
import json
from itertools import count
from pathlib import Path, PurePosixPath

from cohortlens.settings.formats import FORMATS
from cohortlens.store.files import write_files, writing

LEDGER, EARLIER = "written.json", "earlier"


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _format_of(name: str) -> str:
    return PurePosixPath(name).suffix[1:]


def _numbered(name: str, mark: str, number: int) -> str:
    path = PurePosixPath(name)
    return str(path.with_stem(f"{path.stem}{mark}{number if number > 1 else ''}"))


class Ledger:
    """The checksums of all that cohortlens has written under each name in a run folder.

    Earlier checksums stay, so that an interrupted write makes no file look edited.
    """

    def __init__(self, folder: Path, known: dict[str, str]) -> None:
        """`known` holds the checksums in `summary.json`, which is all that older folders have."""
        self._folder = folder
        try:
            stored = json.loads((folder / LEDGER).read_bytes())
            self._written = {name: list(sums) for name, sums in stored.items()}
        except (OSError, ValueError, TypeError, AttributeError):  # then no file counts as ours
            self._written = {}
        for name, digest in known.items():
            self._written.setdefault(name, [digest])

    def _content(self, name: str) -> bytes | None:
        with writing(path := self._folder / name):
            return path.read_bytes() if path.is_file() else None

    def _is_ours(self, name: str) -> bool:
        content = self._content(name)
        return content is not None and checksum(content) in self._written.get(name, ())

    def _may_write(self, name: str) -> bool:
        return not (self._folder / name).exists() or self._is_ours(name)

    def _present(self) -> list[str]:
        """List the folder, so that no name in the ledger can point outside it."""
        names = (path.relative_to(self._folder).as_posix() for path in self._folder.rglob("*"))
        return sorted(name for name in names if name in self._written)

    def _beside(self, name: str) -> str:
        return next(filter(self._may_write, (_numbered(name, ".new", n) for n in count(1))))

    def _aside(self, name: str) -> str:
        names = (_numbered(f"{EARLIER}/{name}", "", n) for n in count(1))
        return next(free for free in names if not (self._folder / free).exists())

    def write(self, files: dict[str, bytes], drop_others: bool = False) -> None:
        """Write `files` in order, and lose nothing that cohortlens did not write itself.

        An edited file keeps its name, and the new one goes beside it. A file without a checksum
        may or may not be edited, so it is copied to `earlier/` before it is replaced. Files in
        `FORMATS` have always had checksums, so one without is the user's own.
        """
        copies, placed = {}, {}
        for name, content in files.items():
            if self._may_write(name) or (found := self._content(name)) == content:
                placed[name] = content
            elif name in self._written or found is None or _format_of(name) in FORMATS:
                self._written.setdefault(name, [])
                placed[self._beside(name)] = content
            else:
                copies[self._aside(name)] = found
                placed[name] = content
        for name, content in placed.items():
            self._written[name] = sorted({*self._written.get(name, ()), checksum(content)})
        ledger = json.dumps(self._written, indent=1).encode() + b"\n"
        write_files(self._folder, copies | {LEDGER: ledger} | placed)
        for name in self._present() if drop_others else ():
            if name not in placed and self._is_ours(name):
                with writing(self._folder / name):
                    (self._folder / name).unlink()

    def formats(self) -> frozenset[str]:
        """Return the formats that the folder holds, which must not fall behind its pages."""
        return frozenset(map(_format_of, self._present())).intersection(FORMATS)

    def notices(self) -> list[str]:
        """Say which files are the user's, and where the run's own are."""
        found = []
        for name in self._present():
            if not self._is_ours(name):
                beside = self._beside(name)
                where = f" The run's own is {beside}." if self._is_ours(beside) else ""
                found.append(f"{name} has been edited, and was left as it is.{where}")
        if (self._folder / EARLIER).is_dir():
            found.append(f"Replaced files that may have been edited are kept in {EARLIER}/.")
        return found
