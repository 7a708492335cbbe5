"""The run folder: claim it, and fill it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import filelock

from cohortlens.errors import CohortError, Resumable
from cohortlens.results import Results
from cohortlens.results.summaries import plain
from cohortlens.store.checkpoint import BlockFile
from cohortlens.store.contents import (
    IDENTITY,
    files_of,
    ledger_of,
    read_json,
    read_summary,
    to_json,
)
from cohortlens.store.files import refuse_other_files, write_file, writing
from cohortlens.store.identity import differences, settings_in

CHECKPOINT, _LOCK = "checkpoint.sqlite", ".lock"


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
        earlier = read_json(path, IDENTITY) if (path / IDENTITY).exists() else self._identity
        summary = read_summary(path)
        if found := differences(earlier, self._identity, summary):
            raise CohortError(
                f"{str(path)!r} holds another run: {'; '.join(found)}. Choose another --out."
            )
        self._extending = settings_in(earlier) != self._identity["settings"]
        self.finished = summary is not None and summary.get("budget") == identity["settings"].get(
            "budget"
        )

    @contextmanager
    def checkpoint(self) -> Iterator[BlockFile]:
        if not self._extending:
            write_file(self.path / IDENTITY, to_json(self._identity))
        with closing(BlockFile(self.path / CHECKPOINT)) as blocks:
            if self._extending:
                blocks.keep_only_valuations()
                write_file(self.path / IDENTITY, to_json(self._identity))
            yield blocks

    def save(self, results: Results, other_files: dict[str, bytes]) -> None:
        """Write the results. Their summary and archive come last, and finish the run."""
        files = other_files | files_of(results, self._identity)
        ledger_of(self.path).write(files, drop_others=True)

    def tidy(self, extendable: bool) -> None:
        """Drop the checkpoint, except for what a larger budget can use."""
        if extendable:
            with closing(BlockFile(self.path / CHECKPOINT)) as blocks:
                blocks.keep_only_valuations()
        else:
            (self.path / CHECKPOINT).unlink(missing_ok=True)


def require_available(path: Path) -> None:
    """Refuse a folder that holds anything but a run, before any work is done."""
    if not (path / IDENTITY).is_file() or "data_fingerprint" not in read_json(path, IDENTITY):
        refuse_other_files(path, (_LOCK,))


@contextmanager
def claimed(path: Path, identity: dict[str, Any]) -> Iterator[RunFolder]:
    """Lock a new folder, or one that holds the same run. If nothing got done, leave no claim."""
    require_available(path)
    with writing(path):
        path.mkdir(parents=True, exist_ok=True)
    with locked(path):
        is_new = not (path / IDENTITY).exists()
        try:
            yield RunFolder(path, identity)
        except CohortError as error:
            if is_new and not isinstance(error, Resumable):  # the corrected command may then use it
                for name in (CHECKPOINT, IDENTITY):
                    (path / name).unlink(missing_ok=True)
            raise
