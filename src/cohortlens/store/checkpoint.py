"""Finished blocks of an unfinished run, in one SQLite file."""

import io
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from cohortlens.errors import Resumable
from cohortlens.execution import BlockOutput

_COMMIT_SECONDS = 1.0


class BlockFile:
    """Commits about once a second, which is all that a kill can lose."""

    def __init__(self, path: Path) -> None:
        self._path, self._committed = path, time.monotonic()
        with self._explaining_errors():
            self._database = sqlite3.connect(path)
            self._database.execute("PRAGMA synchronous = OFF")  # each block has a checksum instead
            self._database.execute(
                "CREATE TABLE IF NOT EXISTS blocks (key TEXT PRIMARY KEY, data "
                "BLOB, checksum INTEGER)"
            )

    def get(self, key: str) -> BlockOutput | None:
        with self._explaining_errors():
            row = self._database.execute(
                "SELECT CAST(data AS BLOB), checksum FROM blocks WHERE key = ?", (key,)
            ).fetchone()
            if row is None:
                return None
            if None in row or row[1] != _checksum(key, row[0]):
                raise sqlite3.DatabaseError("a block fails its checksum")
        with np.load(io.BytesIO(row[0]), allow_pickle=False) as arrays:
            return dict(arrays)

    def put(self, key: str, result: BlockOutput) -> None:
        np.savez(packed := io.BytesIO(), allow_pickle=False, **result)
        data = packed.getvalue()
        with self._explaining_errors():
            self._database.execute(
                "INSERT OR REPLACE INTO blocks VALUES (?, ?, ?)", (key, data, _checksum(key, data))
            )
            if time.monotonic() - self._committed > _COMMIT_SECONDS:
                self._database.commit()
                self._committed = time.monotonic()

    def keep_only_valuations(self) -> None:
        """Drop what depends on the budget. A valuation's own blocks serve a larger one too."""
        with self._explaining_errors():
            if self._database.execute(
                "DELETE FROM blocks WHERE key NOT LIKE '%/values/%'"
            ).rowcount:
                self._database.commit()
                self._database.execute("VACUUM")

    def close(self) -> None:
        with self._explaining_errors():
            try:
                self._database.commit()
            finally:
                self._database.close()

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if any(
                word in getattr(error, "sqlite_errorname", "")
                for word in ("FULL", "IOERR", "READONLY", "CANTOPEN")
            ):
                raise Resumable(
                    f"Cannot write {str(self._path)!r}: {error}. The disk may be full. Make room "
                    "and run the same command again."
                ) from error
            raise Resumable(
                f"The checkpoint {str(self._path)!r} is damaged ({error}). Delete that one file "
                "and run the same command again; finished results are intact."
            ) from error


def _checksum(key: str, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(key.encode()))
