"""What reading did to the data: the table of changes, the cautions and the codebook to correct."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from cohortlens.cohort.codebook import codebook_table
from cohortlens.cohort.conditions import Condition
from cohortlens.cohort.labels import read_labels
from cohortlens.cohort.model import FOLLOW_UP
from cohortlens.cohort.roles import FAMILY, context_columns, follow_up_columns
from cohortlens.cohort.source import Source
from cohortlens.errors import listing
from cohortlens.limits import MAX_CLASSES
from cohortlens.settings import Definition
from cohortlens.tables.applying import OUT_OF_RANGE
from cohortlens.tables.reading import CODEBOOK, GUESS, Change, Reading
from cohortlens.tables.table import bare, fold
from cohortlens.vocabulary.scores import SCORES

_LEFT_OUT = "left out: "


def changes_table(source: Source, settings: Definition, analysed: Collection[str]) -> pd.DataFrame:
    """Return `column, change, cells, source, used`, with each kind of change to a column once.

    `analysed` names the features and the columns with a role.
    """
    table = pd.DataFrame(source.readings.changes, columns=list(Change._fields))
    table = table.astype({"column": "str", "change": "str", "cells": int, "source": "str"})
    summed = table.groupby(["column", "change", "source"], sort=False, as_index=False).sum()
    needed = {*analysed, *_named_in_rules(source, settings)}
    used = {name: _is_used(name, source, needed) for name in summed["column"].unique()}
    kept = ~summed["change"].str.startswith(_LEFT_OUT)
    return summed[list(Change._fields)].assign(used=summed["column"].map(used).astype(bool) & kept)


def _named_in_rules(source: Source, settings: Definition) -> set[str]:
    """Return the columns that decide who is included, when, and with what label."""
    names = [settings.label, settings.id, settings.time, settings.duration, settings.start]
    names += [name for text in settings.where for name in Condition.parse(text).columns]
    found = {"diagnosis", "date", "death_date"} if source.name else set()
    # New subjects need not have the training data's columns.
    return found | {source.find(name) for name in names if name and source.has(name)}


def _is_used(column: str, source: Source, needed: Collection[str]) -> bool:
    """Follow a file's column to what was made of it. A key or a reader's own aid counts as used."""
    made, waiting = set(), [column]
    while waiting:
        made.add(name := waiting.pop())
        waiting += source.readings.feeds.get(bare(name), set()) - made
    if len(made) > 1 and column not in source.columns:
        made.remove(column)
    return any(name in needed or not (name in source.columns or name in SCORES) for name in made)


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
    if strays := _described_in_vain(source):
        source.flow.note(
            f"The codebook describes {listing(strays)}, but the table has no such column. Check "
            "the spelling.",
            grave=True,
        )


def _described_in_vain(source: Source) -> list[str]:
    """Of a download only some columns are read, and new rows need only the model's."""
    readings = source.readings
    if source.name or readings.trained or not readings.codebook:
        return []
    present = {bare(name.rpartition(".")[2]) for name in source.joined}
    present |= set(map(bare, (*source.columns, *source.unread)))
    return [
        name
        for name, reading in readings.codebook.items()
        if reading.source == CODEBOOK and bare(name) not in present
    ]


def titles_of(source: Source, features: list[str]) -> dict[str, str]:
    readings = ((name, source.readings.used.get(name)) for name in features)
    return {name: reading.title for name, reading in readings if reading and reading.title}


def codebook_of(source: Source, settings: Definition, features: list[str] | None) -> pd.DataFrame:
    """Return how each column was read. Without `features`, it is not yet known which are."""
    readings, roles = source.readings, {}
    notes = {
        column: f"Left out, since it {change.removeprefix(_LEFT_OUT)}."
        for column, change, *_ in readings.changes
        if change.startswith(_LEFT_OUT)
    }
    if features is not None and source.name is None:
        # What a guess left out has no role, so that the next run judges it, and says so, again.
        guessed = {
            column
            for column, change, _, who in readings.changes
            if change.startswith(_LEFT_OUT) and who == GUESS
        }
        roles = {name: "ignore" for name in readings.used if name not in guessed}
    context = context_columns(source, settings)
    roles |= dict.fromkeys(map(source.find, settings.covariates), "covariate")
    roles |= dict.fromkeys(follow_up_columns(source, settings), FOLLOW_UP)
    roles |= {context[FAMILY]: FAMILY} if FAMILY in context else {}
    roles |= dict.fromkeys(features or (), "feature")
    for role in ("site", "time", "id", "label"):
        if name := _column_named(getattr(settings, role), readings.used):
            roles[name] = role
    used, label = dict(readings.used), _column_named(settings.label, readings.used)
    if label and label in source.columns and label not in readings.doubts:
        used[label] = _in_class_order(used[label], source, settings)
        if used[label].type is None:
            classes = " | ".join(readings.used[label].levels[:MAX_CLASSES])
            notes[label] = (
                f"To order the classes, list them as categories, mildest first: {classes}"
            )
    return codebook_table(used, roles, notes | readings.doubts)


def _column_named(name: str | None, names: Collection[str]) -> str | None:
    if name is None or name in names:
        return name
    return next((other for other in names if bare(other) == bare(name)), None)


def _in_class_order(reading: Reading, source: Source, settings: Definition) -> Reading:
    """A codebook's order of classes is the user's word, so the alphabet's must not be written."""
    order = read_labels(source, settings.model_copy(update={"merge": ()})).order
    if order is None:
        is_guess = "categories" in reading.guessed
        return replace(reading, type=None, categories=()) if is_guess else reading
    places = {level: place for place, level in enumerate(order)}
    pairs = sorted(reading.categories, key=lambda pair: places.get(pair[1], len(places)))
    return replace(reading, categories=tuple(pairs))
