"""Apply a cohort's column mapping to its tables, and merge them into one row per visit."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.cohort.codes import without_codes
from cohortlens.cohort.model import Flow
from cohortlens.cohort.source import Source
from cohortlens.errors import CohortError, NoRows, listing
from cohortlens.tables.cells import each_distinct, spelling_key
from cohortlens.tables.files import read_table
from cohortlens.tables.table import Table, bare, fold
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
    missing: list[float] = field(default_factory=list)
    signed: list[str] = field(default_factory=list)
    month_first: bool | None = None
    extra: list[str] = field(default_factory=list)  # columns that the user asked for by name
    unusable: Counter[str] = field(default_factory=Counter)
    simulated: bool = False
    _owners: dict[str, str | None] = field(default_factory=dict)

    @classmethod
    def load(cls, cohort: str, asked: Iterable[str]) -> "Mapping":
        text = (files("cohortlens.cohort.readers") / "mappings" / f"{cohort}.toml").read_text(
            "utf-8"
        )
        mapping = cls(**tomllib.loads(text))
        known = {*mapping.aliases, *map(fold, [*mapping.columns, *SCORES])} - {"dx_bl"}
        mapping.extra = list(
            {fold(name): name for name in asked if fold(name) not in known}.values()
        )
        return mapping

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
                    yield path, read_table(path, lambda name: bare(name) in wanted)
                    any_rows = True
        if not any_rows:
            raise CohortError(f"The tables of this {self.name} download have headers but no rows.")

    def numbers(self, table: Table, column: str) -> pd.Series:
        """Return a column without the cohort's codes for "missing"."""
        return self._cleared(table.numbers(column), column)

    def extract(self, table: Table) -> pd.DataFrame:
        """Return the mapped and the extra columns that `table` has."""
        found: dict[str, pd.Series] = {}
        for name, columns in self.columns.items():
            for column in (column for column in columns if column in table):
                values = self._read(table, column, name)
                found[name] = found[name].fillna(values) if name in found else values
        for column in (
            column
            for column in self.extra
            if column in table and self._owners[column] in (None, table.source)
        ):
            found[table.find(column)] = self._cleared(table.column(column), column)
        return pd.DataFrame(found, index=table.lines)

    def in_range(self, values: pd.Series, name: str) -> pd.Series:
        wrong = np.isinf(values)
        if name in SCORES:
            wrong |= (values < SCORES[name].low) | (values > SCORES[name].high)
        self.unusable[name] += int(wrong.sum())
        return values.mask(wrong) if wrong.any() else values

    def _cleared(self, values: pd.Series, column: str) -> pd.Series:
        if has(self.signed, re.sub(r"_bl$", "", fold(column))) or values.dtype.kind == "M":
            return values
        coded = values.isin(
            self.missing if values.dtype.kind == "f" else list(map(str, self.missing))
        )
        return values.mask(coded) if coded.any() else values

    def _read(self, table: Table, column: str, name: str) -> pd.Series:
        if name == "date":
            return table.dates(column, self.month_first)
        if column in self.codes:
            meaning = {
                spelling_key(code): value
                for value, codes in self.codes[column].items()
                for code in codes
            }
            text = self._cleared(table.text(column), column)
            # Transitions such as "MCI to Dementia" end in the present state.
            values = each_distinct(
                text, lambda code: meaning.get(spelling_key(code).split(" to ")[-1])
            )
            self.unusable[column] += int(text.count() - values.count())
            return values.astype(float if name == "APOE4" else "str")
        if name in _TEXT:
            return self._cleared(table.words(column), column)
        if name in SCORES and table.kind(column) == "text" and table.text(column).nunique() <= 3:
            return pd.Series(np.nan, table.lines)  # a checklist of which tests were done
        values = self.numbers(table, column)
        return self.in_range(values, name)

    def merge(self, parts: list[pd.DataFrame], keys: list[str], flow: Flow) -> pd.DataFrame:
        """Give each key one row, and each column the first value by `rank`, then by date."""
        rows = pd.concat(parts, ignore_index=True)
        constants = [name for name in self.per_subject if name in rows]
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
        if counts := [
            f"{name} ({count:,})" for name, count in sorted(self.unusable.items()) if count
        ]:
            flow.notes.append(
                "Values outside their documented range or codes were read as missing: "
                f"{', '.join(counts)}."
            )
        keys = [name for name in ("subject", "months", "time", "date", "visit") if name in rows]
        columns = rows.drop(columns=[key for key in keys if key != "date"]).dropna(
            axis=1, how="all"
        )
        columns = without_codes(
            columns, [name for name in columns if has(self.extra, name)], flow, self.name == "NACC"
        )
        return Source(
            self.name, rows[keys], columns, flow, self.aliases, simulated=self.simulated, **details
        )
