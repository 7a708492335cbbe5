"""The formats in which a report can be written, beside its pages and SVG figures."""

from collections.abc import Sequence

from cohortlens.errors import CohortError, listing

FIGURE_FORMATS = ("pdf", "png", "tiff")
FORMATS = (*FIGURE_FORMATS, "docx")
_OTHER_SPELLINGS = {"tif": "tiff"}


def formats_named(names: str | Sequence[str]) -> frozenset[str]:
    """Read a list of formats, or their names with commas between. SVG is always written."""
    listed = (names if isinstance(names, str) else ",".join(map(str, names))).lower().split(",")
    found = {_OTHER_SPELLINGS.get(name, name) for name in (each.strip(" .") for each in listed)}
    if unknown := sorted(found - {*FORMATS, "svg", ""}):
        raise CohortError(f"--formats takes {listing(FORMATS)}, not {listing(unknown)}.")
    return frozenset(found.intersection(FORMATS))
