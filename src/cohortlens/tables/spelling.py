"""Which spellings mean the same value, and which mean none."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

MISSING = frozenset((
    "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "#null!", "\\n", "missing", ".", "?",
))  # fmt: skip
# Missing, unless the column holds signs.
DASHES = frozenset(("-", "--", "\u2013", "\u2014", "\u2212"))
# These can name a category, but never a number.
NO_NUMBER = frozenset((
    "unknown", "not known", "don't know", "not done", "not tested", "not assessed", "refused",
    "not available", "not applicable", "#value!", "#div/0!",
))  # fmt: skip

_SIGN = re.compile(r"[-+/() \u00b1]+")
_GENOTYPE = re.compile(r"(([a-z])/?\2)+", re.IGNORECASE)
# Terminal colour codes, and the marks without width that come with text pasted from a page.
_UNSEEN = re.compile("\x1b\\[[0-?]*[ -/]*[@-~]|\x1b\\(B|[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_SYNONYMS = (
    ("f female woman women w", "m male man men"),
    ("n no false", "y yes true"),
    ("- neg negative", "+ pos positive"),
)
_MEANINGS = [
    {word: meaning for meaning, words in enumerate(pair) for word in words.split()}
    for pair in _SYNONYMS
]


def as_seen(value: str) -> str:
    """Return a cell as its writer saw it."""
    return value if value.isprintable() else _UNSEEN.sub("", value).strip() or value


def spelling_key(value: str) -> str:
    """Return what "MCI" shares with "mci", "1" with "1.0", and a word with its unaccented twin."""
    value = as_seen(value)
    whole, mark, zeros = value.replace(",", ".").rpartition(".")
    if mark and whole.lstrip("-").isdigit() and not zeros.strip("0"):
        return whole
    if value in DASHES and value != "--":
        return "-"
    if not value.isascii():
        # Only Latin letters lose their accents: in other scripts the mark makes another letter.
        value = re.sub("(?<=[a-zA-Z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", value))
    if re.fullmatch(r"-?\d+,\d\d?", value):
        return value.replace(",", ".")
    return " ".join(value.casefold().split())


def has_signs(spellings: Iterable[str]) -> bool:
    """Return whether a dash among these is a value, as beside "+", or beside one word alone."""
    others = {spelling_key(cell) for cell in spellings if cell not in DASHES} - MISSING
    return len(others) < 2 or any(map(_SIGN.fullmatch, others))


def _meanings(values: Iterable[str]) -> dict[str, int]:
    """Return the synonyms of a column that holds nothing but one pair, such as the sexes."""
    keys = set(map(spelling_key, values)) - NO_NUMBER - {"other"}
    return next((known for known in _MEANINGS if keys <= known.keys()), {})


def commonest_spellings(counts: dict[str, int]) -> dict[str, str]:
    """Map each spelling to the commonest one of the same value."""
    meanings = _meanings(counts)
    alike: dict[object, list[str]] = defaultdict(list)
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        key = spelling_key(cell)
        alike[meanings.get(key, key)].append(cell)
    chosen: dict[str, str] = {}
    for cells in alike.values():
        # In AA, Aa and aa, the case is the value.
        alleles = all(map(_GENOTYPE.fullmatch, cells)) and (
            len(alike) == 1 or any(not (cell.isupper() or cell.islower()) for cell in cells)
        )
        key = spelling_key(cells[0])
        usual = key if re.fullmatch(r"-|-?[\d.]+", key) else as_seen(cells[0])
        chosen |= {cell: cell if alleles else usual for cell in cells}
    return chosen


def spelled_as(
    cells: Iterable[str], categories: Iterable[tuple[str, str]], by_synonym: bool = True
) -> dict[str, str]:
    """Return the category of each cell that spells one, or its code."""
    pairs = list(categories)
    exact = {level: level for _, level in pairs} | dict(pairs)
    by_key = {spelling_key(spelling): level for spelling, level in exact.items()}
    for spelling, level in exact.items():  # beside AA and Aa, aa is a third value
        if by_key.get(key := spelling_key(spelling), level) != level:
            del by_key[key]
    meanings = _meanings(level for _, level in pairs) if by_synonym else {}
    by_meaning = {meanings[key]: level for key, level in by_key.items() if key in meanings}
    by_key = {word: by_meaning[at] for word, at in meanings.items() if at in by_meaning} | by_key
    found = {cell: exact.get(cell) or by_key.get(spelling_key(cell)) for cell in cells}
    return {cell: level for cell, level in found.items() if level is not None}
