"""A user's mapping file: how the tables of their own cohort are laid out."""

import tomllib
from pathlib import Path
from typing import Annotated, Self

import pydantic
from pydantic import BeforeValidator, Field

from cohortlens.errors import CohortError, listing
from cohortlens.settings.fields import as_list
from cohortlens.tables.reading import Unit
from cohortlens.tables.spelling import spelling_key
from cohortlens.tables.table import bare

# The first of them that a table has is used.
Spellings = Annotated[tuple[str, ...], BeforeValidator(as_list)]


class MappingFile(pydantic.BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    """The entries of the file. `docs/cohorts.md` describes each."""

    name: str = Field(min_length=1)
    subject: Spellings = Field(min_length=1)
    visit: Spellings = ()
    date: Spellings = ()
    time: Spellings = ()
    time_unit: Unit | None = None
    month_first: bool | None = None
    keys: Spellings = ()
    stages: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    per_subject: tuple[str, ...] = ()
    columns: dict[str, Spellings] = {}
    codes: dict[str, dict[str, Annotated[tuple[str, ...], BeforeValidator(as_list)]]] = {}

    @pydantic.model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if bool(self.time) != bool(self.time_unit):
            raise ValueError("time and time_unit go together")
        if taken := {"subject", "visit", "time", "months"} & {*self.columns}:
            raise ValueError(f"{listing(sorted(taken))} cannot be a name in [columns]")
        for column, meanings in self.codes.items():
            codes = [key for each in meanings.values() for key in {*map(spelling_key, each)}]
            if twice := sorted({code for code in codes if codes.count(code) > 1}):
                raise ValueError(f"[codes.{column}] gives {listing(twice)} two meanings")
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            entries = tomllib.loads(path.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise CohortError(f"The mapping {str(path)!r} cannot be read: {error}") from error
        try:
            return cls.model_validate({"name": path.stem} | entries)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            entry = ".".join(map(str, first["loc"]))
            problem = {
                "missing": f"it lacks the entry {entry!r}",
                "extra_forbidden": f"there is no entry {entry!r}. It may have "
                f"{listing(cls.model_fields, 20)}",
                "value_error": first["msg"].removeprefix("Value error, "),
            }.get(first["type"], f"{entry!r}: {first['msg']}, not {first['input']!r}")
            raise CohortError(f"The mapping {str(path)!r} cannot be used: {problem}.") from None

    @property
    def clocks(self) -> dict[str, tuple[str, ...]]:
        """The columns that place a visit. Tables are joined on the first."""
        dates = (*self.date, *self.columns.get("date", ()))
        clocks = {"visit": self.visit, "date": dates, "months": self.time}
        return {name: spellings for name, spellings in clocks.items() if spellings}

    @property
    def measures(self) -> dict[str, tuple[str, ...]]:
        return {name: spellings for name, spellings in self.columns.items() if name != "date"}

    def codes_of(self, column: str, name: str) -> dict[str, tuple[str, ...]]:
        """Return the codes given for a table's column, or else for the name that it takes."""
        by_bare = {bare(each): codes for each, codes in self.codes.items()}
        return by_bare.get(bare(column)) or by_bare.get(bare(name), {})

    def fits(self, header: list[str]) -> bool:
        """Return whether a table names subjects as this cohort does."""
        return not {*map(bare, self.subject)}.isdisjoint(map(bare, header))
