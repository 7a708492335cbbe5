"""Scores that the raw tables give only as items."""

import re
from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from cohortlens.cohort.readers.mapping import Mapping, has
from cohortlens.errors import listing
from cohortlens.tables.cells import each_distinct
from cohortlens.tables.reading import Reading
from cohortlens.tables.table import Table
from cohortlens.vocabulary.scores import SCORES


def _numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}{number}" for number in range(1, count + 1)]


_TRIALS = _numbered("AVTOT", 5)
_BOXES = ["CDMEMORY", "CDORIENT", "CDJUDGE", "CDCOMMUN", "CDHOME", "CDCARE"]
_MOCA_POINTS = [
    "TRAILS", "CUBE", "CLOCKCON", "CLOCKNO", "CLOCKHAN", "LION", "RHINO", "CAMEL", "DIGFOR",
    "DIGBACK", "REPEAT1", "REPEAT2", "ABSTRAN", "ABSMEAS", "DATE", "MONTH", "YEAR", "DAY", "PLACE",
    "CITY",
]  # fmt: skip
_MOCA = [*_MOCA_POINTS, *_numbered("DELW", 5), *_numbered("SERIAL", 5), "LETTERS", "FFLUENCY"]
_ECOG_DOMAINS = {"MEMORY": 8, "LANG": 9, "VISSPAT": 8, "PLAN": 5, "ORGAN": 6, "DIVATT": 4}
_ECOG = [
    item
    for stem, count in _ECOG_DOMAINS.items()
    for item in _numbered(stem, count)
    if item != "VISSPAT5"
]
_SHORT_ECOG = {"EcogPt12": _numbered("ECOGPT", 12), "EcogSP12": _numbered("ECOGSP", 12)}
_ADNI_FAQ = [
    f"FAQ{item}"
    for item in ["FINAN", "FORM", "SHOP", "GAME", "BEVG", "MEAL", "EVENT", "TV", "REM", "TRAVL"]
]
IMPAIRED = "Impaired, not MCI"
UDS_STAGES = ("CN", IMPAIRED, "MCI", "Dementia")  # in NACC and OASIS-3 alike
UDS_FAQ = [
    "BILLS", "TAXES", "SHOPPING", "GAMES", "STOVE", "MEALPREP", "EVENTS", "PAYATTN", "REMDATES",
    "TRAVEL",
]  # fmt: skip
ADNI_ITEMS = [
    *_TRIALS,
    "AVDEL30MIN",
    *_BOXES,
    *_MOCA_POINTS[:14],
    "DELW1",
    *_ECOG,
    *chain(*_SHORT_ECOG.values()),
    *_ADNI_FAQ,
    "GENOTYPE",
    "APGEN1",
    "APGEN2",
    "PTDOB",
    "PTDOBYY",
]
ADNI_SIDE_ITEMS = [*_MOCA, "PTDOBMM"]  # common words, which alone do not make a table worth reading


def _item_value(answer: str) -> float:
    """Read a code, or its label as ADNIMERGE2 exports it."""
    answer = answer.lower()
    if code := re.match(r"-?\d+(\.\d+)?|(?<=\()\d(?=\))", answer.replace(",", ".")):
        return float(code[0])
    if answer.startswith("correct"):
        return 2 if "cue" in answer and "no cue" not in answer else 1
    return 0 if answer.startswith("incorrect") else np.nan


def _items(table: Table, names: list[str], highest: float, lowest: float = 0) -> pd.DataFrame:
    items = {}
    for name in names:
        meanings = {word: _item_value(word) for word in table.parsed(name).words.unique()}
        reading = Reading(
            "scoring rule",
            "number",
            missing=tuple(word for word, value in meanings.items() if np.isnan(value)),
            categories=tuple(
                (word, f"{value:g}") for word, value in meanings.items() if not np.isnan(value)
            ),
            low=lowest,
            high=highest,
        )
        items[name] = table.read(name, reading)
    return pd.DataFrame(items)


def _total(items: pd.DataFrame) -> pd.Series:
    return items.sum(axis=1, skipna=False)


def _forgetting(table: Table) -> pd.Series:
    items = _items(table, ["AVTOT5", "AVDEL30MIN"], 15)
    return 100 * (items["AVTOT5"] - items["AVDEL30MIN"]) / items["AVTOT5"].replace(0, np.nan)


def _moca(table: Table) -> pd.Series:
    """The raw total, without the point for short schooling."""
    items = _items(table, _MOCA, 99)
    # Cued recall earns nothing.
    right = items[[*_MOCA_POINTS, *_numbered("DELW", 5)]].eq(1).sum(axis=1)
    serial = (
        items[_numbered("SERIAL", 5)].eq(1).sum(axis=1).map({0: 0, 1: 1, 2: 2, 3: 2, 4: 3, 5: 3})
    )
    total = right + serial + (items["LETTERS"] < 2) + (items["FFLUENCY"] >= 11)
    return total.astype(float).where(items.notna().all(axis=1))


def _ecog(names: list[str], table: Table) -> pd.Series:
    items = _items(table, names, 4, lowest=1)  # 9 is "don't know"
    return items.mean(axis=1).where(items.notna().mean(axis=1) >= 0.5)


def uds_faq(table: Table) -> pd.Series:
    """Sum the ten items. Up to three that do not apply count as the mean of the rest."""
    items = _items(table, UDS_FAQ, 3)
    return (10 * items.mean(axis=1)).round(2).where(items.count(axis=1) >= 7)


def _alleles(table: Table) -> pd.Series:
    genes = _items(table, ["APGEN1", "APGEN2"], 4, lowest=2)
    return genes.eq(4).sum(axis=1).astype(float).where(genes.notna().all(axis=1))


def _genotype(table: Table) -> pd.Series:
    def count(genotype: str) -> float:
        return (
            genotype.count("4") if re.fullmatch(r"e?[234]\W?e?[234]", genotype.lower()) else np.nan
        )

    return each_distinct(table.text("GENOTYPE"), count).astype(float)


def _birth_year(table: Table) -> pd.Series:
    """Return the birth as a decimal year: mid-month, or 1 July where only the year is known."""
    born = pd.Series(np.nan, table.lines)
    for column in (column for column in ("PTDOB", "PTDOBYY") if column in table):
        text = table.text(column)
        year = text.str.extract(r"\b((?:18|19|20)\d\d)\b")[0].astype(float)
        month = text.str.extract(r"^(\d{1,2})[/.-]\d{4}$")[0].astype(float)
        if "PTDOBMM" in table:
            month = month.fillna(_items(table, ["PTDOBMM"], 12, lowest=1)["PTDOBMM"])
        born = born.fillna(year + (month.fillna(6.5) - 0.5) / 12)
    return born


_RULES: list[tuple[str, list[str], Callable[[Table], pd.Series]]] = [
    ("RAVLT_immediate", _TRIALS, lambda table: _total(_items(table, _TRIALS, 15))),
    (
        "RAVLT_learning",
        _TRIALS,
        lambda table: _items(table, _TRIALS[::4], 15).diff(axis=1)["AVTOT5"],
    ),
    ("RAVLT_perc_forgetting", ["AVTOT5", "AVDEL30MIN"], _forgetting),
    ("CDRSB", _BOXES, lambda table: _total(_items(table, _BOXES, 3))),
    ("MOCA", _MOCA, _moca),
    (
        "FAQ",
        _ADNI_FAQ,
        lambda table: _total(_items(table, _ADNI_FAQ, 5).replace([1, 2, 3, 4, 5], [0, 1, 1, 2, 3])),
    ),
    *((name, items, partial(_ecog, items)) for name, items in _SHORT_ECOG.items()),
    ("APOE4", ["APGEN1", "APGEN2"], _alleles),
    ("APOE4", ["GENOTYPE"], _genotype),
    ("birth_year", ["PTDOB"], _birth_year),
    ("birth_year", ["PTDOBYY"], _birth_year),
]


def with_derived(table: Table, mapping: Mapping) -> pd.DataFrame:
    """Extract a table's columns. Scores computed from items fill only what it leaves empty."""
    found, rules = mapping.extract(table), list(_RULES)
    # The two ECog forms have the same items, so the total's column or the file's name must tell.
    for name, mark in (("EcogPtTotal", "ECOGPT"), ("EcogSPTotal", "ECOGSP")):
        if name in table or mark in table.source.upper():
            rules.append((name, _ECOG, partial(_ecog, _ECOG)))
    for name, items, compute in rules:
        if has(table.names, *items) and (name not in found or found[name].isna().any()):
            given = found[name] if name in found else pd.Series(np.nan, table.lines)
            found[name] = given.fillna(compute(table))
            mapping.readings.draws_on(name, items)
            if (count := found[name].count() - given.count()) and name in SCORES:
                change = f"derived: from {listing(items, 3)}"
                mapping.readings.record(name, change, count, "scoring rule")
    return found
