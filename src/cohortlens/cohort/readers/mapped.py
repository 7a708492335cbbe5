"""Join the tables of a user's own cohort into one row per visit, as their mapping file says."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from cohortlens.cohort.readers.mapping import SIMULATED
from cohortlens.cohort.readers.mapping_file import MappingFile
from cohortlens.cohort.readings import Readings
from cohortlens.cohort.source import MONTHS_PER
from cohortlens.cohort.visit_codes import visit_code
from cohortlens.errors import CohortError, listing
from cohortlens.tables.cells import each_distinct
from cohortlens.tables.reading import Reading
from cohortlens.tables.spelling import spelling_key
from cohortlens.tables.table import Table, bare

MAPPING = "mapping"


class Part(NamedTuple):
    """A table's keys and measures, under the mapping's names."""

    file: str
    rows: pd.DataFrame


@dataclass
class MappedTables:
    """Applies a mapping, and records what that changes.

    Attributes:
        notes: Remarks for the cohort's flow.
    """

    mapping: MappingFile
    readings: Readings
    notes: list[str] = field(default_factory=list)

    @property
    def measures(self) -> dict[str, tuple[str, ...]]:
        """The mapped columns, and the others that the mapping or an option names."""
        mapping, measures = self.mapping, dict(self.mapping.measures)
        spellings = (*measures.values(), *mapping.clocks.values(), mapping.subject, mapping.keys)
        taken = {bare(name) for names in (measures, mapping.clocks, *spellings) for name in names}
        asked = (*mapping.features, *self.readings.asked, self.readings.label, "diagnosis")
        for name in filter(None, (*asked, SIMULATED)):
            if bare(name) not in taken | {"subject"}:
                measures[name] = (name,)
                taken.add(bare(name))
        return measures

    def uses(self, header: list[str]) -> bool:
        """Return whether a table has subjects, and a measure or the dates of visits."""
        useful = (*self.measures.values(), *list(self.mapping.clocks.values())[1:])
        names = {bare(name) for spellings in useful for name in spellings}
        return self.mapping.fits(header) and not names.isdisjoint(map(bare, header))

    def visits(self, tables: Iterable[Table]) -> pd.DataFrame:
        """Return `subject`, the columns that place each visit, and the measures as text."""
        parts = [Part(table.source, self._rows(table)) for table in tables]
        # Forms of one visit may be filled in on different days. That of the diagnosis counts.
        parts.sort(key=lambda part: "diagnosis" not in part.rows)
        clocks = list(self.mapping.clocks)
        keys = ["subject", *clocks[:1]]
        for clock in clocks:
            if not any(clock in part.rows for part in parts):
                raise CohortError(
                    f"No table has the column {listing(self.mapping.clocks[clock])}, by which the "
                    "mapping places visits."
                )
        constant = self._per_subject(parts, keys)
        placed = pd.concat([part.rows for part in parts if keys[-1] in part.rows])
        if unplaced := int(placed[keys[-1]].isna().sum()):
            self.notes.append(f"{unplaced:,} rows that name no {keys[-1]} were not used.")
        visits = placed.groupby(keys, sort=False)[clocks[1:]].first().reset_index()
        for name in self.measures:
            if holders := [part for part in parts if name in part.rows]:
                by = keys[:1] if name in constant else keys
                visits = visits.merge(_one_value(holders, by, name), how="left", on=by)
        return visits

    def _per_subject(self, parts: list[Part], keys: list[str]) -> set[str]:
        """Return the measures that hold for all of a subject's visits."""
        declared = {*map(bare, self.mapping.per_subject)}
        constant = {
            name
            for name, spellings in self.measures.items()
            if not declared.isdisjoint(map(bare, (name, *spellings)))
        }
        for file, rows in (part for part in parts if keys[-1] not in part.rows):
            # A value without a time may have been measured after the outcome.
            if undated := [
                name for name in rows if name in {*self.measures} - {*constant, SIMULATED}
            ]:
                raise CohortError(
                    f"{file} holds {listing(undated)}, but not the column "
                    f"{listing(self.mapping.clocks[keys[-1]])} that places a visit. List what "
                    "holds for all of a subject's visits under per_subject in the mapping."
                )
        return constant | {SIMULATED}

    def _rows(self, table: Table) -> pd.DataFrame:
        def present(spellings: tuple[str, ...]) -> str | None:
            return next((table.find(name) for name in spellings if name in table), None)

        subjects = table.identifiers(str(present(self.mapping.subject)))
        rows = {"subject": subjects}
        if subjects.isna().any():
            raise CohortError(
                f"Line {subjects.isna().idxmax()} of {table.source} names no subject. Fill it in "
                "or delete the row."
            )
        for name, spellings in self.mapping.clocks.items():
            if column := present(spellings):
                rows[name] = self._clock(table, column, name)
        for name, spellings in self.measures.items():
            if column := present(spellings):
                rows[name] = self._decoded(table, column, name)
        self.readings.note_skipped(table)
        return pd.DataFrame(rows)

    def _clock(self, table: Table, column: str, name: str) -> pd.Series:
        mapping = self.mapping
        if name == "date":
            return table.dates(column, mapping.month_first, mapping.missing)
        if name == "months":
            return table.numbers(column, mapping.missing) * MONTHS_PER[str(mapping.time_unit)]
        return each_distinct(self._decoded(table, column, name), visit_code).astype("str")

    def _decoded(self, table: Table, column: str, name: str) -> pd.Series:
        """Return a column's cells, with the mapping's or else the file's own codes in words."""
        codes = self.mapping.codes_of(column, name)
        declared = table.declared.get(column, Reading(MAPPING))
        pairs = tuple((code, meaning) for meaning in codes for code in (meaning, *codes[meaning]))
        in_file = declared.categories if declared.type == "category" else ()
        missing = (*self.mapping.missing, *declared.missing)
        values = table.read(
            column, Reading(MAPPING, "category", missing, categories=pairs or in_file)
        )
        if codes and (unknown := sorted({*values.dropna()} - {*codes})):
            raise CohortError(
                f"Column {column!r} of {table.source} holds {listing(unknown)}, which the mapping "
                f"does not explain. Add it to [codes.{column}], or to missing."
            )
        self.readings.changes += [change._replace(column=name) for change in table.changes(column)]
        return values


def _one_value(parts: list[Part], keys: list[str], name: str) -> pd.DataFrame:
    """Return each key's value of a measure, which every row that gives it must agree on."""
    rows = pd.concat([rows[[*keys, name]].assign(_file=file) for file, rows in parts]).dropna()
    rows = rows[
        ~rows[keys].assign(_value=each_distinct(rows[name], spelling_key)).duplicated().to_numpy()
    ]
    if (clash := rows.duplicated(keys, keep=False)).any():
        _, first = next(iter(rows[clash].groupby(keys)))
        raise CohortError(
            f"Subject {first['subject'].iloc[0]!r} has several values of {name!r}"
            f"{' at one visit' if keys[1:] else ''}: {listing(first[name])}, in "
            f"{listing(first['_file'].unique())}. Correct them, or leave one table out."
        )
    return rows[[*keys, name]]
