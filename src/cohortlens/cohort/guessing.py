"""Complete a column's reading by narrow guesses, and say where a guess would not be safe."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from cohortlens.cohort import codes
from cohortlens.errors import listing
from cohortlens.tables.applying import means_no_number, read_numbers, unread_words
from cohortlens.tables.dates import are_numbered_dates
from cohortlens.tables.numbers import BOUND, Numbers, number_of
from cohortlens.tables.reading import Reading, Type
from cohortlens.tables.spelling import DASHES, spelled_as, spelling_key
from cohortlens.tables.table import Table, fold
from cohortlens.vocabulary.scores import SCORES, Score

_MOST_BANDS = 12
_ZERO_OR_MISSING = ("none", "nil")
_UNDETECTED_OR_MISSING = ("nd", "n.d.")
_FREE_TEXT_NAME = re.compile(r"(\w+_)?(notes?|comments?|remarks?|specify|free_?text)(_?\d+)?")
_SCORE_NAME = re.compile(r"(.+?)(_?(total|score|sum|raw|bl|baseline|years))*")
_SCORES = {fold(name): score for name, score in SCORES.items() if np.isfinite(score.high)}
_SCORES |= dict.fromkeys(("educ", "pteducat"), SCORES["education"])


class Settled(NamedTuple):
    """A complete reading, and the question to ask before relying on it."""

    reading: Reading
    doubt: str | None = None


def settle(table: Table, name: str, known: Reading, numbers: Numbers | None) -> Settled:
    """Fill the fields that `known` leaves open. `numbers` is absent if it names another type."""
    if known.type is None:
        assert numbers is not None
        known = _with_type(table, name, known, numbers)
    if known.type == "number":
        assert numbers is not None
        return _settle_numbers(table, name, known, numbers)
    if known.type == "category":
        return Settled(with_categories(table, name, known))
    return Settled(known)


def _guessed(reading: Reading, field: str) -> tuple[str, ...]:
    return (*reading.guessed, field)


def with_categories(table: Table, name: str, known: Reading) -> Reading:
    """Add the spellings that the column holds to the categories that were declared."""
    found = table.categories(name, known.missing)
    if not known.categories:
        return replace(known, categories=found, guessed=_guessed(known, "categories"))
    if all(code == level for code, level in known.categories):  # a factor's levels are only cells
        usual = dict(found)
        levels = [(code, usual[code]) for code, _ in known.categories if code in usual]
        return replace(known, categories=tuple(levels))
    declared = spelled_as(dict(found), known.categories)
    others = [pair for pair in found if pair[0] not in declared]
    return replace(known, categories=(*known.categories, *others))


def _with_type(table: Table, name: str, known: Reading, numbers: Numbers) -> Reading:
    if known.categories and all(
        np.isnan(number_of(word)) and not np.isnan(number_of(number))
        for word, number in known.categories
    ):
        return replace(known, type="number")  # as in ND = 0
    if known.categories:
        return _of_labelled(table, name, known, numbers)
    kind: Type = "number"
    if len(numbers.odd):
        kind = _type_of(table, name, known, numbers)
    if kind == "number" and not known.unit and are_numbered_dates(numbers.values, name):
        kind = "date"
    return replace(known, type=kind)


def _of_labelled(table: Table, name: str, known: Reading, numbers: Numbers) -> Reading:
    """Labels on all values make categories. On a few, they mark a scale's ends or its codes."""
    cells = table.cells(name).dropna().unique()
    cells = [cell for cell in cells if spelling_key(cell) not in map(spelling_key, known.missing)]
    labelled = spelled_as(cells, known.categories)
    others = [cell for cell in cells if cell not in labelled and not means_no_number(cell)]
    if len(set(labelled.values())) > len(others) or any(
        not means_no_number(word) for word in numbers.words.unique() if word in cells
    ):
        return replace(known, type="category")
    values = np.array([number_of(cell) for cell in others] or [np.nan])
    low, high = values.min(), values.max()
    absent = [
        code
        for code, label in known.categories
        if means_no_number(label) or not 2 * low - high - 1 <= number_of(code) <= 2 * high - low + 1
    ]
    missing = tuple(dict.fromkeys((*known.missing, *absent)))
    return replace(known, type="number", categories=(), missing=missing)


def _type_of(table: Table, name: str, known: Reading, numbers: Numbers) -> Type:
    values = numbers.values[~np.isnan(numbers.values)]
    n_values, words = np.unique(values).size, unread_words(numbers, known)
    bounds = numbers.odd[numbers.odd.str.match(BOUND)].drop(numbers.words.index, errors="ignore")
    if len(bounds):
        # Bands such as <65 and >=65, or 2 and >2, would become one number.
        plain = np.delete(numbers.values, bounds.index)
        n_plain = np.unique(plain[~np.isnan(plain)]).size
        signed = bounds.str.replace(" ", "").str.replace(">=", "\u2265").str.replace("<=", "\u2264")
        if n_values < n_plain + signed.nunique() <= _MOST_BANDS:
            return "category"
    if words.empty:
        only_dashes = not values.size and numbers.words.isin(DASHES).any()
        return "category" if only_dashes else "number"
    kind = table.kind(name, numbers)
    if kind == "number" and n_values <= 5 and not _score_named(name):
        kind = "category"  # None, 1, 2, 3 stay four values
    return "text" if kind == "category" and _is_free_text(name, words) else kind


def _is_free_text(name: str, words: pd.Series) -> bool:
    counts = words.value_counts()
    sentences = np.sum((counts == 1) & (counts.index.str.count(" ") >= 3))
    return bool(_FREE_TEXT_NAME.fullmatch(fold(name)) or sentences >= max(3, len(counts) / 5))


def _score_named(name: str) -> Score | None:
    stem = _SCORE_NAME.fullmatch(fold(name))
    return _SCORES.get(fold(name)) or (_SCORES.get(stem[1]) if stem else None)


def _settle_numbers(table: Table, name: str, known: Reading, numbers: Numbers) -> Settled:
    values = read_numbers(numbers, known)[0]
    score, found = _score_named(name), codes.Codes([], [])
    if known.low is not None and known.high is not None:
        pass  # a range leaves no room for codes
    elif score and codes.on_usual_scale(values, score):
        found.certain.extend(codes.codes_outside(values, score.low, score.high))
        low = score.low if known.low is None else known.low
        high = score.high if known.high is None else known.high
        known = replace(known, low=low, high=high, guessed=_guessed(known, "range"))
    else:
        found = codes.codes_in(values)
    missing = [f"{code:g}" for code in found.certain]
    doubt = "mixes per cents with fractions" if _mixes_per_cents(numbers, values) else None
    if found.doubtful:
        doubt = (
            f"holds {found.doubtful[0]:g} in {np.sum(values == found.doubtful[0]):,} rows, which "
            "may be a measurement or a code for a missing one"
        )
    words = unread_words(numbers, known)
    for position, word in words.drop_duplicates().items() if len(words) else ():
        missing.append(word)
        meanings = _meanings(word, values[~np.isin(values, found.certain)], score)
        if meanings:
            line = table.lines[position]
            doubt = doubt or f"holds numbers, but line {line} has {word[:40]!r}, which {meanings}"
    if missing:
        missing = [*known.missing, *missing]
        known = replace(known, missing=tuple(missing), guessed=_guessed(known, "missing"))
    return Settled(known, doubt)


def _mixes_per_cents(numbers: Numbers, values: np.ndarray) -> bool:
    """Return whether 12% stands beside 0.13, which would be read as 12 and 0.13."""
    if numbers.odd.empty:
        return False
    marked = numbers.odd.index[numbers.odd.str.endswith("%")]
    plain = np.abs(np.delete(values, marked))
    return bool(np.any(values[marked] > 1) and np.any(plain > 0) and not np.any(plain > 1))


def _meanings(word: str, values: np.ndarray, score: Score | None) -> str | None:
    """Say what a word among numbers could mean, or None if it can only mean "missing"."""
    key = spelling_key(word)
    if key in _ZERO_OR_MISSING:
        return None if none_is_missing(np.nanmin(values, initial=np.inf)) else "may be 0 or missing"
    if key in _UNDETECTED_OR_MISSING:
        return None if score else "may be 'not done' or 'not detected'"
    return "is no number"


def none_is_missing(low: float) -> bool:
    """Return whether "none" cannot be a count of zero: zero is spelled 0, or is out of reach."""
    return not 0 < low <= 1


def unknown_categories(table: Table, name: str, known: Reading) -> str | None:
    """Return a doubt if cells lie outside a list of categories that claims to be whole."""
    cells = [cell for cell, _ in table.categories(name, known.missing)]
    known_cells = spelled_as(cells, known.categories)
    others = [cell for cell in cells if cell not in known_cells and cell not in DASHES]
    return f"holds {listing(others, 3)}, which its categories do not list" if others else None
