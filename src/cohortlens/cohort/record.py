"""What reading did to the data: the table of changes, the cautions and the codebook to correct."""

from collections import Counter

import pandas as pd

from cohortlens.cohort.codebook import codebook_table
from cohortlens.cohort.model import FOLLOW_UP
from cohortlens.cohort.roles import FAMILY, context_columns, follow_up_columns
from cohortlens.cohort.source import Source
from cohortlens.errors import listing
from cohortlens.settings import Settings
from cohortlens.tables.applying import OUT_OF_RANGE
from cohortlens.tables.reading import GUESS, Change
from cohortlens.tables.table import bare, fold

_LEFT_OUT = "left out: "


def changes_table(source: Source) -> pd.DataFrame:
    """Return `column, change, cells, source`, with each kind of change to a column once."""
    table = pd.DataFrame(source.readings.changes, columns=list(Change._fields))
    table = table.astype({"column": "str", "change": "str", "cells": int, "source": "str"})
    summed = table.groupby(["column", "change", "source"], sort=False, as_index=False).sum()
    return summed[list(Change._fields)]


def caution_about_changes(source: Source, features: list[str]) -> None:
    """Name the features in which numbers were erased by a guess, or that no dictionary checked."""
    erased: Counter[str] = Counter()
    unchecked, used = [], set(features)
    for column, change, cells, who in source.readings.changes:
        column = column if column in used else source.aliases.get(fold(column), column)
        is_code = change.startswith("made missing: the code") and who == GUESS
        if column in used and (is_code or change.startswith(OUT_OF_RANGE)):
            erased[column] += cells
        elif column in used and change.startswith("unchecked") and column not in unchecked:
            unchecked.append(column)
    if erased:
        source.flow.note(
            "Numbers that seem to be codes, or that lie outside the valid range, were read as "
            f"missing in {listing(erased, 20)}. A --codebook can overrule that.",
            grave=True,
        )
    if unchecked:
        source.flow.note(
            f"{listing(unchecked, 20)}: not in our dictionary of {source.name}, and so unchecked. "
            "Look up its codes for missing values, and give them in a --codebook.",
            grave=True,
        )


def titles_of(source: Source, features: list[str]) -> dict[str, str]:
    readings = ((name, source.readings.used.get(name)) for name in features)
    return {name: reading.title for name, reading in readings if reading and reading.title}


def codebook_of(source: Source, settings: Settings, features: list[str] | None) -> pd.DataFrame:
    """Return how each column was read. Without `features`, it is not yet known which are."""
    readings, roles = source.readings, {}
    notes = {
        column: f"Left out, since it {change.removeprefix(_LEFT_OUT)}."
        for column, change, *_ in readings.changes
        if change.startswith(_LEFT_OUT)
    }
    if features is not None and source.name is None:
        roles = dict.fromkeys(readings.used, "ignore")
    context = context_columns(source, settings)
    roles |= dict.fromkeys(map(source.find, settings.covariates), "covariate")
    roles |= dict.fromkeys(follow_up_columns(source, settings), FOLLOW_UP)
    roles |= {context[FAMILY]: FAMILY} if FAMILY in context else {}
    roles |= dict.fromkeys(features or (), "feature")
    for role in ("site", "time", "id", "label"):
        named = bare(getattr(settings, role) or "")
        roles |= {name: role for name in readings.used if bare(name) == named}
    return codebook_table(readings.used, roles, notes | readings.doubts)
