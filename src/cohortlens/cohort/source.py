"""What every reader returns: a table of visits, before any study's rules are applied."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from cohortlens.arrays import Bools
from cohortlens.cohort.freesurfer.model import Scans
from cohortlens.cohort.model import Flow
from cohortlens.cohort.readings import Readings
from cohortlens.errors import CohortError
from cohortlens.tables.table import Table, fold, match_name

DAYS_PER_MONTH = 365.25 / 12
MONTHS_PER = {"days": 1 / DAYS_PER_MONTH, "weeks": 7 / DAYS_PER_MONTH, "months": 1.0, "years": 12.0}
DIAGNOSES = ("CN", "MCI", "Dementia")


def among(values: pd.Series, others: pd.Series) -> Bools:
    """Like `isin`, which is slow for many different strings."""
    return np.asarray(pd.Index(others.unique()).get_indexer(pd.Index(values)) >= 0)


def months_between(start: pd.Series, end: pd.Series) -> pd.Series:
    return (end - start) / pd.Timedelta(days=1) / DAYS_PER_MONTH


def subject_matching(pattern: str) -> Callable[[str], str | None]:
    """Return a `subject_of` for a cohort whose identifiers follow this upper-case pattern."""
    return lambda name: found[0] if (found := re.search(pattern, name.upper())) else None


def identity(name: str) -> str:
    """Return what "sub-007", "007" and "7.0" share, for matching between files."""
    return re.sub(r"^0+(?=\d)|(?<=\d)\.0$", "", name.casefold().removeprefix("sub-"))


@dataclass(eq=False)
class Source:
    """One row per visit, in two frames with the same index.

    Attributes:
        name: The cohort, or None for the user's own table.
        visits: `subject`, and where known `months` (since the subject's first or baseline visit),
            `time` (as it is to be shown), `date` and `visit`.
        columns: The measurements, typed. A cohort's have the vocabulary's names.
        readings: How they were read.
        aliases: Other names for `columns`, folded.
        candidates: Columns that are features by default, beside a paper's own.
        joined: Those of them that `--join` added.
        unread: The columns of a wide table that no option needs.
        stages: A cohort's diagnoses, mildest first.
        key_names: Columns that may name the subject in a joined table.
        subject_of: Finds the subject that a name from another file refers to.
        deaths: Per subject known to have died, the `earliest` and `latest` time at which they can
            have, on the scale of `months`; missing if unknown. None if the data records no deaths.
        scans: FreeSurfer output, of the download or of `--volumes`.
        brain_measures: The `columns` that scans gave, those of joined tables included.
        origin: The `atlas` and `tool` of those scans.
        images: `image`, `subject`, `visit` and `date`, for scans named by their image number.
        visit_codes: For a cohort with `visit`: turns subjects and the cohort's own visit codes
            (ADNI's `v03`, `4_sc`, `y1`) into values of `visit`.
        visits_in: Gives the lines of one of the cohort's own tables their `subject`, their `visit`
            or `months`, and a `rank` by which the lowest is preferred. None for another table.
        own_codes: A pattern for those codes that only this cohort uses.
        tables_for: The table of the cohort's download that holds each feature.
        tables_read: The files that the reader used, if not only those that it recognises.
        unreadable: For a feature whose table is in the download but cannot be read, the reason.
        cautions_for: What must be said of a feature, if it is used.
        is_described: Whether the cohort is the user's own, read by their mapping or reader.
    """

    name: str | None
    visits: pd.DataFrame
    columns: pd.DataFrame
    flow: Flow
    readings: Readings
    aliases: dict[str, str] = field(default_factory=dict)
    candidates: list[str] = field(default_factory=list)
    joined: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    stages: tuple[str, ...] = DIAGNOSES
    key_names: tuple[str, ...] = ()
    subject_of: Callable[[str], str | None] = lambda name: None
    deaths: pd.DataFrame | None = None
    scans: Scans | None = None
    brain_measures: list[str] = field(default_factory=list)
    origin: dict[str, str | None] = field(default_factory=dict)
    images: pd.DataFrame | None = None
    visit_codes: Callable[[pd.Series, pd.Series], pd.Series] | None = None
    visits_in: Callable[[Table], pd.DataFrame | None] = lambda table: None
    own_codes: str | None = None
    tables_for: dict[str, str] = field(default_factory=dict)
    tables_read: list[Path] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    cautions_for: dict[str, str] = field(default_factory=dict)
    scan_window: float = 3  # months between a scan and its visit
    time_unit: str | None = "months"  # of the visits' `time`, unless that is a date
    simulated: bool = False
    is_described: bool = False

    @property
    def time_in_months(self) -> bool:
        return self.time_unit is not None

    @property
    def is_built_in(self) -> bool:
        """Whether this is the download of a cohort whose conventions we know."""
        return self.name is not None and not self.is_described

    @property
    def converts_by_default(self) -> bool:
        """Whether its usual label is the conversion from MCI to dementia."""
        can_convert = "months" in self.visits and {*DIAGNOSES[1:]} <= {*self.stages}
        return self.is_built_in or (self.is_described and can_convert)

    @property
    def scanned(self) -> list[str]:
        """The brain measures that come from `scans`, so that a row needs one to have them."""
        return [name for name in self.brain_measures if name not in self.joined]

    def require_tables(self, features: Iterable[str]) -> None:
        """Stop if the table of one of these features is in the download, but cannot be read."""
        broken = {fold(name): why for name, why in self.unreadable.items()}
        for name in features:
            if why := broken.get(fold(self.aliases.get(fold(name), name))):
                raise CohortError(f"The study needs {name!r}, but {why}")

    def find(self, name: str) -> str:
        """Return the column that the user means."""
        if name not in self.columns and self.aliases.get(fold(name)) in self.columns:
            return self.aliases[fold(name)]
        if name in self.columns:
            return name
        return match_name(name, [*self.columns, *self.unread], "column", self.name or "the table")

    def has(self, name: str) -> bool:
        """Return whether `find` would find one column."""
        try:
            self.find(name)
        except CohortError:
            return False
        return True

    def find_all(self, *names: str | None) -> list[str]:
        """Return the columns of those options that are given."""
        return [self.find(name) for name in names if name]

    def locate(self, table: Table) -> pd.DataFrame | None:
        """Return `row, line` for one of the cohort's own tables, preferred lines first."""
        if (keys := self.visits_in(table)) is None:
            return None
        on = ["subject", "visit" if "visit" in keys else "months"]
        lines = keys.sort_values("rank", kind="stable").rename_axis("line").reset_index()
        return lines.merge(self.visits[on].rename_axis("row").reset_index(), on=on)
