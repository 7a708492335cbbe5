"""Account for the tables of a download that were not used."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cohortlens.cohort.source import Source
from cohortlens.errors import CohortError, NoRows, listing
from cohortlens.tables.files import read_table

_HEADER_BYTES = 2**18  # a larger file is taken to have rows
_COHORT_IDENTIFIER = re.compile(
    r"\d{3}_?S_?\d+|(?:OAS\d_?|NACC|RID_?)\d{3,}|sub-[a-z\d]+", re.IGNORECASE
)
_MOST_REASONS = 8
_REPAIR = "Repair it or download it again, or take it out of the folder to go without."


def named_for(tables: str, paths: Iterable[Path]) -> list[Path]:
    """Return the files that are named for one of these tables, such as "DXSUM or ADNIMERGE"."""
    stems = "|".join(re.escape(name.rstrip("0123456789")) for name in tables.split(" or "))
    pattern = re.compile(rf"(?<![a-z\d])({stems})(?!.*dict)", re.IGNORECASE)
    return [path for path in paths if pattern.search(path.name)]


def _is_empty(path: Path) -> bool:
    try:
        if path.stat().st_size < _HEADER_BYTES:
            read_table(path)
    except CohortError as error:
        return isinstance(error, NoRows)
    return False


def _without_subjects(text: str, path: Path, source: Source | None) -> str:
    """Notes go into the report, and a file may be named after a subject."""
    if source is not None:
        subjects = set(source.visits["subject"].unique())
        starts = [path.name[: found.start()] for found in re.finditer(r"[_. -]", path.name)]
        # In a cohort's file names, numbers further on are dates.
        words = [] if source.name else path.stem.split("_")
        if any(source.subject_of(name) in subjects for name in (*starts, *words)):
            text = text.replace(path.name, f"<subject>{path.suffix}")
    return _COHORT_IDENTIFIER.sub("<subject>", text)


@dataclass(frozen=True)
class PassedOver:
    """Tables that cannot be read, with the reason; that have no rows; and that were of no use."""

    unreadable: dict[Path, str]
    empty: list[Path]
    unused: list[Path]

    @classmethod
    def among(cls, unused: list[Path], unreadable: dict[Path, str]) -> "PassedOver":
        empty = [path for path in unused if _is_empty(path)]
        return cls(unreadable, empty, [path for path in unused if path not in empty])

    def remarks(self, source: Source | None = None) -> list[str]:
        def names(paths: Iterable[Path]) -> str:
            shown = (_without_subjects(path.name, path, source) for path in paths)
            return listing(dict.fromkeys(shown), 30)

        reasons = dict.fromkeys(
            _without_subjects(why, path, source) for path, why in self.unreadable.items()
        )
        remarks = [f"Passed over: {why}" for why in list(reasons)[:_MOST_REASONS]]
        for what, paths in (
            ("Also unreadable", list(self.unreadable)[_MOST_REASONS:]),
            ("Passed over, since they have no rows", self.empty),
            ("Tables not recognised or not needed", self.unused),
        ):
            if paths:
                remarks.append(f"{what}: {names(paths)}.")
        return remarks

    def obstacle(self, tables: str) -> str | None:
        """Say why one of these tables, which is in the folder, cannot be read."""
        broken = named_for(tables, self.unreadable)
        return f"{self.unreadable[broken[0]]} {_REPAIR}" if broken else None
