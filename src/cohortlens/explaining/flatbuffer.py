"""Read the fields of a FlatBuffers table, in which CatBoost keeps its model."""

import struct
from dataclasses import dataclass

import numpy as np

from cohortlens.arrays import Array


@dataclass(frozen=True, eq=False)
class Table:
    """Fields are numbered in the order of their schema, which only ever grows at its end."""

    raw: bytes
    start: int

    @classmethod
    def pointed_to(cls, raw: bytes, place: int) -> "Table":
        return cls(raw, place + struct.unpack_from("<I", raw, place)[0])

    def _read(self, code: str, place: int) -> int:
        return int(struct.unpack_from(code, self.raw, place)[0])

    def _place(self, field: int) -> int | None:
        index = self.start - self._read("<i", self.start)
        entry = 4 + 2 * field  # after the index's own size and the table's
        offset = self._read("<H", index + entry) if entry < self._read("<H", index) else 0
        return self.start + offset if offset else None

    def _span(self, field: int) -> tuple[int, int]:
        """Return where a vector's entries start, and their number."""
        if (place := self._place(field)) is None:
            return 0, 0
        place += self._read("<I", place)
        return place + 4, self._read("<I", place)

    def integer(self, field: int) -> int:
        place = self._place(field)
        return -1 if place is None else self._read("<i", place)

    def table(self, field: int) -> "Table":
        if (place := self._place(field)) is None:
            raise KeyError(field)
        return self.pointed_to(self.raw, place)

    def size(self, field: int) -> int:
        return self._span(field)[1]

    def vector(self, field: int, kind: str = "<i4") -> Array:
        first, size = self._span(field)
        return np.frombuffer(self.raw, kind, size, first)

    def tables(self, field: int) -> list["Table"]:
        first, size = self._span(field)
        return [self.pointed_to(self.raw, first + 4 * number) for number in range(size)]
