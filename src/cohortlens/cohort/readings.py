"""One reading of each column, from the best source that there is, and a record of its changes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from cohortlens.cohort import guessing
from cohortlens.cohort.dictionary import Dictionary
from cohortlens.cohort.guessing import Settled
from cohortlens.errors import CohortError
from cohortlens.tables.applying import OUT_OF_RANGE, USUAL
from cohortlens.tables.numbers import Numbers
from cohortlens.tables.reading import CODEBOOK, GUESS, Change, Reading
from cohortlens.tables.spelling import spelled_as
from cohortlens.tables.table import Table, bare
from cohortlens.vocabulary.regions import VOLUME

MODEL = "training data"
_LEAST_OUTSIDE = 5
_HOW_TO_SETTLE = (
    "Correct the file, leave the column out with --drop, or say how to read it with --codebook; "
    "`cohortlens inspect` writes one to start from with --write-codebook."
)


def _entry(readings: dict[str, Reading], by_bare: dict[str, Reading], name: str) -> Reading | None:
    return readings.get(name) or by_bare.get(bare(name))


@dataclass
class Readings:
    """Reads columns by the user's word, else the file's or the dictionary's, else a narrow guess.

    Attributes:
        asked: The columns that options name, but for the label.
        label: The label's column, if it is named.
        codebook: The user's word.
        trained: For rows that meet a model, how its training rows were read. This comes first.
        measures: What to take from FreeSurfer output.
        dictionary: The cohort's, once one is recognised.
        used: How each column was read.
        doubts: For a column that was read by an unsafe guess, the question to ask if it is used.
        changes: What reading changed.
        feeds: For a file's column, by its bare name: the measurements that draw on it.
    """

    asked: list[str] = field(default_factory=list)
    label: str | None = None
    codebook: dict[str, Reading] = field(default_factory=dict)
    trained: dict[str, Reading] = field(default_factory=dict)
    measures: tuple[str, ...] = (VOLUME,)
    dictionary: Dictionary | None = None
    used: dict[str, Reading] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    feeds: dict[str, set[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._codebook, self._trained = (
            {bare(name): reading for name, reading in readings.items()}
            for readings in (self.codebook, self.trained)
        )

    def described(self, name: str) -> Reading | None:
        """Return the codebook's entry for a column."""
        return _entry(self.codebook, self._codebook, name)

    def prefer_exact(self, names: list[str]) -> None:
        """Keep what is said of the column `Q1_1` from reaching `Q11` too."""
        for readings, by_bare in ((self.codebook, self._codebook), (self.trained, self._trained)):
            for name in readings.keys() & set(names):
                by_bare.pop(bare(name), None)

    def record(self, column: str, change: str, cells: int, source: str = GUESS) -> None:
        self.changes.append(Change(column, change, int(cells), source))

    def draws_on(self, name: str, columns: Iterable[str]) -> None:
        """Note that a measurement comes from these columns, so that their changes are its own."""
        for column in columns:
            self.feeds.setdefault(bare(column), set()).add(name)

    def require(self, names: Iterable[str], remedy: str = _HOW_TO_SETTLE) -> None:
        """Stop if any of these columns was read in doubt."""
        if questions := [self.doubts[name] for name in names if name in self.doubts]:
            more = [f"{len(questions) - 5} more columns are in doubt."] if questions[5:] else []
            raise CohortError(" ".join([*questions[:5], *more, remedy]))

    def is_thinned_by_doubt(self, column: pd.Series) -> bool:
        """Return whether a column is filled in for most rows, but a doubt has made many gaps."""
        if column.name not in self.doubts:
            return False
        erased = sum(
            each.cells
            for each in self.changes
            if each.column == column.name
            and each.change.startswith("made missing")
            and each.source != USUAL
        )
        return bool(erased >= len(column) / 10 and erased + column.count() >= len(column) / 2)

    def read(
        self, table: Table, column: str, name: str | None = None, as_category: bool = False
    ) -> pd.Series:
        """Return a table's `column`, which the cohort will call `name`."""
        name = name or table.find(column)
        known, is_whole = self._known(table, table.find(column), name)
        if as_category and known.type != "category":
            known, is_whole = self._as_category(table, column, known), False
        elif known.type == "category" and known.source == CODEBOOK:
            known = self._as_category(table, column, known)
        numbers = None
        try:
            numbers = table.parsed(column) if known.type in (None, "number") else None
            reading, doubt = self._settle(table, column, known, is_whole, numbers)
            values = table.read(column, reading, numbers)
        except CohortError as error:
            self.doubts[name], values = str(error), table.text(column)
            reading, doubt = replace(known, type=None), None
            if numbers is not None and table.kind(column, numbers) == "date":
                values = pd.Series(pd.NaT, table.lines, "datetime64[s]")
        changes = [change._replace(column=name) for change in table.changes(column)]
        if doubt := doubt or _mostly_out_of_range(changes, values):
            self.doubts[name] = f"Column {table.find(column)!r} of {table.source} {doubt}."
        self.used[name] = replace(known, type=None) if name in self.doubts else reading
        self.changes += changes
        return values if values.name == name else values.rename(name)

    def read_key(self, table: Table, column: str) -> pd.Series:
        """Return a column of names, in which nothing is guessed."""
        self.used[column] = Reading(GUESS, "text")
        return table.text(column)

    def read_documented(self, table: Table, column: str, name: str, usual: Reading) -> pd.Series:
        """Return a column that a cohort's reader knows as `name`, and reads by `usual`."""
        user = self.described(column) or self.described(name)
        sources = [each for each in (user, table.declared.get(table.find(column))) if each]
        reading = replace(_combined([*sources, usual]), type=usual.type, categories=())
        if user and user.type == usual.type == "number":
            reading = user
        values = table.read(column, reading)
        self.used[table.find(column)] = reading
        return values

    def note_skipped(self, table: Table) -> None:
        for what in table.skipped:
            self.record("all", f"skipped: {what}", len(table.names))

    def _known(self, table: Table, column: str, name: str) -> tuple[Reading, bool]:
        """Return what the sources say, and whether that leaves nothing to guess."""
        user = self.described(name) or self.described(column)
        in_file = table.declared.get(column)
        documented = self.dictionary.entry(table, column) if self.dictionary else None
        trained = _entry(self.trained, self._trained, name)
        if trained and not documented:
            return _as_trained(trained, user, in_file), True
        if user and user.source == CODEBOOK and user.type:
            return user, True
        known = _combined([each for each in (user, in_file, documented) if each])
        if self.dictionary and not documented:
            self.record(name, f"unchecked: not in the {self.dictionary.title}", 0, GUESS)
            known = self.dictionary.with_usual_codes(table, column, known)
        return known, bool(documented and known.type)

    def _as_category(self, table: Table, column: str, known: Reading) -> Reading:
        """Numbers are classes, once any that are declared invalid have gone."""
        missing = known.missing
        if known.low is not None or known.high is not None:
            valid = table.read(column, replace(known, type="number"))
            missing += tuple(table.cells(column)[valid.isna()].dropna().unique())
        return replace(known, type="category", missing=missing, low=None, high=None)

    def _settle(
        self, table: Table, column: str, known: Reading, is_whole: bool, numbers: Numbers | None
    ) -> Settled:
        if not is_whole or (known.type == "category" and not known.categories):
            return guessing.settle(table, column, known, numbers)
        if known.type == "category" and known.source != MODEL:
            return Settled(known, guessing.unknown_categories(table, column, known))
        return Settled(known)


def _combined(sources: list[Reading]) -> Reading:
    """Take each field from the first source that gives it, and the missing codes of all."""
    if not sources:
        return Reading(GUESS)
    known = sources[0]
    for other in sources[1:]:
        speaks_of_cells = known.type or known.missing or known.categories or known.low is not None
        open_fields = {
            name: getattr(other, name)
            for name in ("type", "low", "high", "categories", "unit", "title")
            if getattr(known, name) in (None, ())
        }
        if known.categories:  # labels decide the type
            open_fields.pop("type", None)
        known = replace(
            known,
            source=known.source if speaks_of_cells else other.source,
            missing=tuple(dict.fromkeys((*known.missing, *other.missing))),
            ordered=known.ordered if known.categories else other.ordered,
            **open_fields,
        )
    return known


def _as_trained(trained: Reading, user: Reading | None, in_file: Reading | None) -> Reading:
    """Keep the training data's reading, but take the new file's word on its own codes."""
    own = _combined([each for each in (in_file, user) if each])
    categories = trained.categories
    if trained.type == "category":
        labels = spelled_as((level for _, level in own.categories), categories)
        labelled = [(code, labels.get(level, level)) for code, level in own.categories]
        categories += tuple(pair for pair in labelled if pair[0] != pair[1])
    elif own.type == "number":
        categories += own.categories
    missing = tuple(dict.fromkeys((*trained.missing, *own.missing)))
    return replace(trained, source=MODEL, missing=missing, categories=categories, guessed=())


def _mostly_out_of_range(changes: list[Change], values: pd.Series) -> str | None:
    for change in changes:
        if change.change.startswith(OUT_OF_RANGE) and change.cells >= max(
            _LEAST_OUTSIDE, np.sum(values.notna()) / 4
        ):
            valid = re.sub(".*, ", "", change.change)
            return (
                f"has {change.cells:,} values outside {valid}, its range by the {change.source}, "
                "so it may be in other units"
            )
    return None
