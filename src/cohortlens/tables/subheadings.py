"""Tell a row of units or labels under the header from the first subject."""

import re
from collections.abc import Sequence

from cohortlens.errors import CohortError, listing
from cohortlens.tables.spelling import DASHES, MISSING, NO_NUMBER

UNITS = "a row of units under the header"
LABELS = "a row of labels under the header"

_GAPS = {"", "none", "nil", "nd", "n.d.", *MISSING, *DASHES, *NO_NUMBER}
# A number or a date, however it is typed. A range such as 0-30 may describe a scale.
_FIGURE = re.compile(
    r"(?!\d+ ?- ?\d+$)[<>=\u2264\u2265\u2212\s+-]*"
    r"(inf|[.,]?\d([\d\s.,:/'\u2019+e-]*%?|[\d.,]* ?[a-z].*))",
    re.IGNORECASE,
)
_QUALTRICS = '{"ImportId":'
_MOST_COLUMNS = 500


def find_subheadings(rows: list[list[str]], names: list[str], source: str) -> list[str]:
    """Describe each of the first rows that belongs to the header. A blank one is "".

    A row that is surely a subject is left alone, and one that may be either stops the run.
    """
    rows = [[cell.strip() for cell in row] for row in _narrowed(rows, len(names))]
    places = [place for place, row in enumerate(rows) if any(row)]
    filled = [rows[place] for place in places]
    if len(filled) > 1 and all(cell.startswith(_QUALTRICS) for cell in filled[1] if cell):
        found = {places[0]: LABELS, places[1]: "a row of import codes under the header"}
    elif len(filled) > 2 and _gives_units(filled[0], filled[1:], source):
        found = {places[0]: UNITS}
    else:
        return []
    return [found.get(place, "") for place in range(max(found) + 1)]


def _narrowed(rows: list[list[str]], width: int) -> list[list[str]]:
    """Keep the columns to judge by. A ragged row counts as blank, and the reader names it."""
    if any(len(row) != width and any(map(str.strip, row)) for row in rows[:2]):
        return []
    return [row[:_MOST_COLUMNS] if len(row) == width else [] for row in rows]


def _gives_units(first: list[str], later: list[list[str]], source: str) -> bool:
    over_numbers: list[str] = []
    over_text: list[str] = []
    for cell, column in zip(first, zip(*later, strict=True), strict=True):
        below = [other for other in column if other.lower() not in _GAPS]
        if _FIGURE.fullmatch(cell) or (cell.lower() not in _GAPS and _is_like(cell, below)):
            return False
        if below:
            holds_numbers = sum(bool(_FIGURE.fullmatch(one)) for one in below) >= 0.8 * len(below)
            word = "" if cell.lower() in _GAPS else cell
            (over_numbers if holds_numbers else over_text).append(word)
    words = list(filter(None, over_numbers))
    if not words:  # a dash is the unit of a pure number, unless subjects have dashes too
        return set(first) == {"", "-"} and not any("-" in row for row in later) and not first[0]
    most = 2 * len(words) >= len(over_numbers)
    if not most and (any(over_text) or first[0].lower() not in _GAPS):
        return False
    # With its first cell blank and nothing over the text, the row can name no subject.
    if not any(over_text) and first[0].lower() in _GAPS and (most or len(set(words)) > 1):
        return True
    raise CohortError(
        f"The first row under the header of {source} holds words where the others hold numbers "
        f"({listing(words, 4)}). If it gives units or labels, delete it. If it is a subject, "
        "leave those cells blank."
    )


def _is_like(cell: str, below: Sequence[str]) -> bool:
    """A subject's cell recurs in its column, or has the form of the others, as S01 has of S02."""
    forms = {re.sub(r"\d+", "0", text.casefold()) for text in below}
    return re.sub(r"\d+", "0", cell.casefold()) in forms
