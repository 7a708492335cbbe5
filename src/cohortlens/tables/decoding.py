"""Turn bytes of no stated encoding into text."""

from typing import NamedTuple

from cohortlens.errors import CohortError

_WITHOUT_MARK = ["utf-8", "windows-1252"]
_WITH_MARK = ["utf-16le", "utf-16be"]


class Decoded(NamedTuple):
    text: str
    encoding: str
    content: bytes  # without a byte-order mark


def decode(content: bytes, source: str) -> Decoded:
    """Follow a byte-order mark. Without one, valid UTF-8 is UTF-8, and the rest Windows-1252."""
    from bs4 import UnicodeDammit

    if content in (b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"):  # it would log a warning
        return Decoded("", "utf-8", b"")
    found = UnicodeDammit(content, user_encodings=_WITHOUT_MARK)  # tries each strictly, in order
    text, encoding = found.unicode_markup or "", found.original_encoding or ""
    is_guess = encoding not in _WITHOUT_MARK + _WITH_MARK or found.contains_replacement_characters
    if is_guess or "\0" in text:
        raise CohortError(
            f"{source} is not a text table in UTF-8, UTF-16 or Windows-1252. Save it as CSV in "
            "UTF-8, xlsx or Parquet."
        )
    return Decoded(text, encoding, found.markup)
