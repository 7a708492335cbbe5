"""Finished blocks of an unfinished run, in one SQLite file."""

import json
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
                "CREATE TABLE IF NOT EXISTS blocks (key TEXT PRIMARY KEY, layout TEXT, data "
                "BLOB, checksum INTEGER)"
            )

    def get(self, key: str) -> BlockOutput | None:
        with self._explaining_errors():
            row = self._database.execute(
                "SELECT CAST(layout AS BLOB), CAST(data AS BLOB), checksum FROM blocks WHERE key "
                "= ?",
                (key,),
            ).fetchone()
            if row is None:
                return None
            layout, data, checksum = row
            if None in row or checksum != _checksum(key, layout, data):
                raise sqlite3.DatabaseError("a block fails its checksum")
        result, offset = {}, 0
        for name, kind, shape in json.loads(layout):
            result[name] = (
                np.frombuffer(data, kind, int(np.prod(shape)), offset).reshape(shape).copy()
            )
            offset += result[name].nbytes
        return result

    def put(self, key: str, result: BlockOutput) -> None:
        layout = json.dumps(
            [(name, array.dtype.str, array.shape) for name, array in result.items()]
        )
        data = b"".join(array.tobytes() for array in result.values())
        with self._explaining_errors():
            self._database.execute(
                "INSERT OR REPLACE INTO blocks VALUES (?, ?, ?, ?)",
                (key, layout, data, _checksum(key, layout.encode(), data)),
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


def _checksum(key: str, layout: bytes, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(key.encode() + layout))
