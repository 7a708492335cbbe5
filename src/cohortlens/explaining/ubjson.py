"""Pick fields out of the binary JSON that XGBoost saves, without parsing the rest of it."""

import re
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortlens.arrays import Array

_CODES = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}
_LENGTH = struct.Struct(">q")  # XGBoost writes every length as "L" and eight bytes


@dataclass(frozen=True, eq=False)
class Document:
    """Keys are found by their bytes, which start with zeros that no text holds."""

    raw: bytes | bytearray

    def _after(self, key: str, start: bytes) -> list[int]:
        """Return where the key's values go on, for those that begin with `start`."""
        # The search is far faster from the key's first letter than from the zeros before it.
        written = re.escape(key.encode() + start)
        length = re.escape(b"L" + _LENGTH.pack(len(key)))
        found = re.finditer(b"%b(?<=%b%b)" % (written, length, written), self.raw)
        return [match.end() for match in found]

    def arrays(self, key: str) -> tuple[Array, list[int]]:
        """Return all typed arrays under this key end to end, and their sizes."""
        raw, places = self.raw, self._after(key, b"[$")
        if not places:
            return np.empty(0, int), []
        kind = np.dtype(">" + _CODES[chr(raw[places[0]])])
        sizes = [_LENGTH.unpack_from(raw, place + 3)[0] for place in places]  # after type, "#", "L"
        width, spans = kind.itemsize, zip(places, sizes, strict=True)
        cells = b"".join([raw[place + 11 : place + 11 + size * width] for place, size in spans])
        return np.frombuffer(cells, kind).astype(kind.newbyteorder("=")), sizes

    def numbers(self, key: str) -> Array:
        """Return the one list of numbers under this key, typed or not."""
        if not (places := self._after(key, b"[#L")):
            return self.arrays(key)[0]
        place, cells = places[0] + _LENGTH.size, list[Any]()
        for _ in range(_LENGTH.unpack_from(self.raw, places[0])[0]):
            code = ">" + _CODES[chr(self.raw[place])]
            cells += struct.unpack_from(code, self.raw, place + 1)
            place += 1 + struct.calcsize(code)
        return np.array(cells)
