"""Apply a cohort's column mapping to its tables, and merge them into one row per visit."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.cohort.dictionary import Dictionary
from cohortlens.cohort.model import Flow
from cohortlens.cohort.readings import Readings
from cohortlens.cohort.source import Source
from cohortlens.errors import CohortError, NoRows, listing
from cohortlens.tables.applying import OUT_OF_RANGE
from cohortlens.tables.cells import each_distinct
from cohortlens.tables.files import read_table
from cohortlens.tables.reading import Reading
from cohortlens.tables.spelling import spelled_as, spelling_key
from cohortlens.tables.table import NUMBERS, Table, bare, fold
from cohortlens.vocabulary.scores import SCORES

Headers = dict[Path, list[str]]
SIMULATED = "SIMULATED"  # a column that marks made-up tables
_DATES_VISITS = re.compile(r"registry|mri3?meta", re.IGNORECASE)  # read for their dates alone
_TEXT = ("site", "phase")


def has(header: Iterable[str], *names: str) -> bool:
    return set(map(bare, names)) <= set(map(bare, header))


def _owner(column: str, headers: Headers) -> str | None:
    """Return the one file to take a requested column from: assays of one name differ in scale."""
    holders = [path.name for path, header in headers.items() if has(header, column)]
    merged = [path.name for path, header in headers.items() if has(header, column, "DX_bl")]
    if len(holders) < 2 or fold(column).endswith(("id", "prot")):
        return None
    if not merged:
        raise CohortError(
            f"Column {column!r} stands in several tables ({listing(holders)}), which may measure "
            "it differently. Leave one in the folder."
        )
    return merged[0]


@dataclass
class Mapping:
    """A file of `mappings/`, and what was met while applying it."""

    name: str
    keys: list[str]
    columns: dict[str, list[str]]
    codes: dict[str, dict[str, list[str]]]
    per_subject: list[str]
    readings: Readings
    missing: list[float] = field(default_factory=list)  # in columns outside the dictionary
    dictionary: str | None = None
    month_first: bool | None = None
    extra: list[str] = field(default_factory=list)  # raw columns that the user asked for by name
    simulated: bool = False
    _owners: dict[str, str | None] = field(default_factory=dict)
    _tables: list[Table] = field(default_factory=list)

    @classmethod
    def load(cls, cohort: str, readings: Readings) -> "Mapping":
        text = (files("cohortlens.cohort.readers") / "mappings" / f"{cohort}.toml").read_text(
            "utf-8"
        )
        mapping = cls(**tomllib.loads(text), readings=readings)
        readings.dictionary = mapping._dictionary
        own = {*mapping.aliases, *map(fold, [*mapping.columns, *SCORES])}
        # A recoded column's raw name means its raw codes. NACC's SEX is so, but "sex" is ours.
        raw = {fold(name) for name in mapping.codes} - set(map(fold, mapping.columns))
        asked = list(readings.asked)
        if readings.label and mapping.aliases.get(fold(readings.label)) != "diagnosis":
            asked.append(readings.label)
        mapping.extra = list(
            {
                fold(name): name
                for name in asked
                if fold(name) in raw or name in mapping.codes or fold(name) not in own
            }.values()
        )
        mapping.per_subject += [
            name for name in mapping.extra if mapping.aliases.get(fold(name)) in mapping.per_subject
        ]
        return mapping

    @property
    def _dictionary(self) -> Dictionary:
        return Dictionary(self.name, self.dictionary, tuple(self.missing))

    @property
    def aliases(self) -> dict[str, str]:
        return {
            fold(column): name for name, columns in self.columns.items() for column in columns
        } | {"age": "age"}

    def tables(self, headers: Headers, items: Iterable[str] = ()) -> Iterator[tuple[Path, Table]]:
        """Read the files that hold a measurement, and of each only the columns in use."""
        everywhere = [
            *self.columns.get("date", ()),
            *self.columns.get("phase", ()),
            *self.columns.get("site", ()),
        ]
        wanted = set(map(bare, [*self.aliases, *items, *self.extra, *self.keys, SIMULATED]))
        measures = set(map(bare, [*self.aliases, *items, *self.extra])) - set(map(bare, everywhere))
        self._owners = {column: _owner(column, headers) for column in self.extra}
        any_rows = False
        for path, header in headers.items():
            if measures & set(map(bare, header)) or _DATES_VISITS.search(path.name):
                self.simulated |= has(header, SIMULATED)
                with suppress(NoRows):
                    self._tables.append(read_table(path, lambda name: bare(name) in wanted))
                    yield path, self._tables[-1]
                    any_rows = True
        if not any_rows:
            raise CohortError(f"The tables of this {self.name} download have headers but no rows.")

    def numbers(self, table: Table, column: str, name: str | None = None) -> pd.Series:
        """Return a column without the cohort's codes, and within the range of the score `name`."""
        reading = self._documented(column)
        if name in SCORES:
            reading = replace(reading, low=SCORES[name].low, high=SCORES[name].high)
        reading = replace(reading, type="number", missing=(*reading.missing, *NUMBERS.missing))
        values = self.readings.read_documented(table, column, name or column, reading)
        return values.mask(infinite) if (infinite := np.isinf(values.to_numpy())).any() else values

    def extract(self, table: Table) -> pd.DataFrame:
        """Return the mapped and the extra columns that `table` has."""
        found: dict[str, pd.Series] = {}
        for name, columns in self.columns.items():
            for column in (column for column in columns if column in table):
                values = self._read(table, column, name)
                self.readings.draws_on(name, [column])
                found[name] = found[name].fillna(values) if name in found else values
        for asked in self.extra:
            if asked in table and self._owners[asked] in (None, table.source):
                column = table.find(asked)
                # The file may spell a raw name as one of ours.
                name = asked if column in self.columns else column
                is_label = asked == self.readings.label
                found[name] = self.readings.read(table, column, name, as_category=is_label)
        return pd.DataFrame(found, index=table.lines)

    def in_range(self, values: pd.Series, name: str) -> pd.Series:
        """Clear the impossible values of a score that was worked out from other columns."""
        low, high = SCORES[name].low, SCORES[name].high
        if (wrong := (values < low) | (values > high)).any():
            change = f"{OUT_OF_RANGE}, {low:g} to {high:g}"
            self.readings.record(name, change, wrong.sum(), self._dictionary.title)
        return values.mask(wrong)

    def _documented(self, column: str) -> Reading:
        usual = tuple(f"{code:g}" for code in self.missing)
        entry = self._dictionary.documented(column)
        return replace(entry, title=None) if entry else Reading(self._dictionary.title, None, usual)

    def _read(self, table: Table, column: str, name: str) -> pd.Series:
        if name == "date":
            return table.dates(column, self.month_first)
        if column in self.codes:
            values = table.read(column, self._decoding(table, column))
            return values.astype(float if name == "APOE4" else "str")
        if name in _TEXT:
            missing = self._documented(column).missing
            categories = table.categories(column, missing)
            title = self._dictionary.title
            return table.read(column, Reading(title, "category", missing, categories=categories))
        if (
            name in SCORES
            and table.kind(column) == "category"
            and table.text(column).nunique() <= 3
        ):
            return pd.Series(np.nan, table.lines)  # a checklist of which tests were done
        return self.numbers(table, column, name)

    def _decoding(self, table: Table, column: str) -> Reading:
        """Give each cell the meaning of its label in the file, or else of the cohort's code."""
        meanings = {
            spelling_key(code): value
            for value, codes in self.codes[column].items()
            for code in codes
        }
        cells = table.cells(column).dropna().unique().tolist()
        declared = table.declared.get(table.find(column))
        labels = spelled_as(cells, declared.categories) if declared else {}
        pairs = {}
        for cell in cells:
            for spelling in (cell, labels.get(cell, cell)):
                # Transitions such as "MCI to Dementia" end in the present state.
                if meaning := meanings.get(spelling_key(spelling).split(" to ")[-1]):
                    pairs[cell] = meaning
        unknown = tuple(cell for cell in cells if cell not in pairs)
        return Reading(self._dictionary.title, "category", unknown, categories=tuple(pairs.items()))

    def _record_changes(self, flow: Flow) -> None:
        """Add what the tables counted, and name the values that no documented code explains."""
        extra, strange = set(map(bare, self.extra)), Counter[str]()
        for table in self._tables:
            self.readings.note_skipped(table)
            for change in table.changes():
                if bare(change.column) not in extra:
                    self.readings.changes.append(change)
                    expected = "|".join(map(re.escape, self._documented(change.column).missing))
                    is_coded = has(self.codes, change.column) and change.change.startswith("made")
                    if is_coded and not re.search(f"'({expected})(\\.0)?'$", change.change):
                        strange[change.column] += change.cells
        if counts := [f"{name} ({count:,})" for name, count in sorted(strange.items())]:
            flow.notes.append(f"Undocumented codes were read as missing: {', '.join(counts)}.")

    def merge(self, parts: list[pd.DataFrame], keys: list[str], flow: Flow) -> pd.DataFrame:
        """Give each key one row, and each column the first value by `rank`, then by date."""
        rows = pd.concat(parts, ignore_index=True)
        per_subject = set(map(bare, self.per_subject))
        constants = [name for name in rows if bare(name) in per_subject]
        visit_columns = [name for name in rows if name not in (*keys, *constants, "rank")]
        order = [name for name in ("rank", "date") if name in rows]
        rows = rows.dropna(subset="subject")
        repeated = rows.duplicated([*keys, *order[:1]], keep=False) & rows[keys].notna().all(axis=1)
        if repeated.any():  # the values themselves break ties, so that row order changes nothing
            clashes = (
                rows[repeated]
                .groupby([*keys, *order[:1]])[[name for name in visit_columns if name != "date"]]
                .nunique()
            )
            if count := int(clashes.gt(1).any(axis=1).sum()):
                flow.notes.append(
                    f"{count:,} visits are recorded more than once with different values; the "
                    "earliest record was used."
                )
        order += [*keys, *sorted(visit_columns), *constants] if repeated.any() else keys
        rows = rows.sort_values(list(dict.fromkeys(order)), kind="stable")
        merged = rows.groupby(keys)[visit_columns].first().reset_index()
        return merged.join(rows.groupby("subject")[constants].first(), on="subject")

    def source(self, rows: pd.DataFrame, flow: Flow, **details: Any) -> Source:
        """Finish merged rows that have `subject` and `months`."""
        if rows.empty:
            raise CohortError(
                f"No row of this {self.name} download names both a subject and a visit."
            )
        if "diagnosis" not in rows:
            raise CohortError(f"The {self.name} download has no table of diagnoses.")
        timed = np.isfinite(rows["months"])
        rows = flow.keep(rows, timed, "Visit has neither a date nor a scheduled month")
        number = each_distinct(rows["subject"], len)  # so that 9 sorts before 10
        rows = rows.iloc[
            np.lexsort((rows["months"], pd.factorize(rows["subject"], sort=True)[0], number))
        ]
        rows = rows.reset_index(drop=True).assign(time=lambda rows: rows["months"].round(3))
        self._record_changes(flow)
        keys = [name for name in ("subject", "months", "time", "date", "visit") if name in rows]
        columns = rows.drop(columns=[key for key in keys if key != "date"]).dropna(
            axis=1, how="all"
        )
        return Source(
            self.name,
            rows[keys],
            columns,
            flow,
            self.readings,
            self.aliases,
            simulated=self.simulated,
            **details,
        )
