"""Add another table's columns by subject and time, never from after a visit."""

import re
from pathlib import Path

import pandas as pd

from cohortlens.cohort.codes import without_codes
from cohortlens.cohort.readers.mapping import SIMULATED
from cohortlens.cohort.readers.plain import read_times
from cohortlens.cohort.source import DAYS_PER_MONTH, Source, among
from cohortlens.cohort.visit_codes import nominal_month
from cohortlens.errors import CohortError, listing
from cohortlens.settings import Settings
from cohortlens.tables.cells import each_distinct, first_match
from cohortlens.tables.files import read_table
from cohortlens.tables.table import Table, fold

_DATES = ("EXAMDATE", "VISDATE", "SCANDATE", "DRAWDTE", "date")
_CODES = ("VISCODE2", "VISCODE")
_BOOKKEEPING = (
    "ID",
    "SITEID",
    "PHASE",
    "COLPROT",
    "ORIGPROT",
    "USERDATE",
    "USERDATE2",
    "RUNDATE",
    "update_stamp",
    "days_to_visit",
    SIMULATED,
)


_TIME_IN_NAME = re.compile(
    r"^(m|vis\w*|months?|years?|days?|time(point)?|wave|session\w*)$|(?<!birth)(?<!birth_)yr$"
)


def _when(table: Table, source: Source, settings: Settings) -> tuple[str, pd.Series] | None:
    """Return the column of `source.visits` to compare with, and the table's own times."""
    visits = source.visits
    others = [name for name in table.names if fold(name) not in map(fold, _BOOKKEEPING)]
    dated = [name for name in _DATES if name in table] or [
        name for name in others if table.kind(name) == "dates"
    ]
    if settings.time and settings.time in table and source.name is None:
        times = read_times(table, settings.time)
        if (times.dtype.kind == "M") == ("date" in visits):
            return "date" if "date" in visits else "time", times
    if dated and "date" in visits:
        if len(dated) > 1 and fold(dated[0]) not in map(fold, _DATES):
            raise CohortError(
                f"{table.source} has several date columns ({listing(dated)}). Name the one to "
                "join by 'date'."
            )
        return "date", table.dates(dated[0])
    if source.name and "days_to_visit" in table:
        return "months", table.numbers("days_to_visit") / DAYS_PER_MONTH
    if source.visit_codes and (code := next((name for name in _CODES if name in table), None)):
        key = next(name for name in source.key_names if name in table)
        subjects = each_distinct(table.text(key), source.subject_of)
        codes = source.visit_codes(subjects, table.text(code))
        return "visit", each_distinct(codes, nominal_month).astype(float)
    for name in (name for name in others if source.name and table.kind(name) == "text"):
        if (days := first_match(table.text(name), r"_[dD](-?\d+)$")).notna().any():
            return "months", days.astype(float) / DAYS_PER_MONTH
    # Taking such rows as known from the start could bring the future into a baseline.
    timed = dated or [name for name in others if _TIME_IN_NAME.search(fold(name))]
    if timed and ("months" in visits or any(kind.kind == "M" for kind in source.columns.dtypes)):
        raise CohortError(
            f"{table.source} seems to say when it was measured ({listing(timed, 3)}), but not in "
            "a way that can be compared with the visits, "
            "so later measurements cannot be kept out. Give both tables dates, with --time "
            "naming the visits', or delete that column if it is no time."
        )
    return None


def join_table(source: Source, path: Path, settings: Settings) -> None:
    """Give each visit the subject's latest row up to that day. No row is added or lost."""
    table = read_table(path)
    key = next((name for name in source.key_names if name in table), None)
    if key is None:
        needed = listing(source.key_names) if source.key_names else "that --id names"
        raise CohortError(f"To be joined, {path.name} needs the subject column {needed}.")
    skipped = set(
        map(fold, filter(None, (*source.key_names, *_DATES, *_CODES, *_BOOKKEEPING, settings.time)))
    )
    added = pd.DataFrame(
        {
            name: table.column(name)
            for name in table.names
            if fold(name) not in skipped and table.kind(name) != "dates"
        }
    )
    if source.name:
        added = added.loc[:, [not name.lower().endswith("_label") for name in added]]
        added = added.mask(added.isin([-4, "-4"]))
    added = without_codes(added, list(added), source.flow, source.name == "NACC")
    taken = set(map(fold, source.columns))
    added = added.rename(
        columns=lambda name: f"{path.stem}.{name}" if fold(name) in taken else name
    )

    when = _when(table, source, settings)
    keys = pd.DataFrame(
        {
            "subject": each_distinct(table.text(key), source.subject_of).astype("str"),
            "when": when[1] if when else 0.0,
        }
    )
    keys = keys[
        ~pd.concat([keys, added], axis=1, ignore_index=True).duplicated()
        & added.notna().any(axis=1)
    ].dropna()
    keys = keys[among(keys["subject"], source.visits["subject"])]
    if keys.empty:
        raise CohortError(
            f"No row of {path.name} matches a subject: its column {key!r} holds "
            f"{listing(table.text(key), 3)}."
        )
    if (repeated := keys.duplicated()).any():
        raise CohortError(
            f"{path.name} has different rows for subject {keys['subject'][repeated].iloc[0]!r} "
            f"(line {repeated.idxmax()}) {'at one time' if when else 'and no time to choose by'}, "
            "so joining it would multiply rows. Keep one."
        )
    visits = source.visits[["subject"]].assign(when=source.visits[when[0]] if when else 0.0)
    if when and when[0] == "visit":
        visits["when"] = each_distinct(visits["when"], nominal_month).astype(float)
    matched = pd.merge_asof(
        visits.dropna()
        .rename_axis("row")
        .reset_index()
        .astype({"when": keys["when"].dtype})
        .sort_values("when"),
        keys.rename_axis("line").reset_index().sort_values("when"),
        on="when",
        by="subject",
    ).dropna()
    source.columns = source.columns.join(
        added.loc[matched["line"].astype(int)].set_axis(matched["row"])
    )
    source.candidates += list(added)
    source.flow.notes.append(
        f"A joined table gave {added.shape[1]} columns to {len(matched):,} of {len(visits):,} rows"
        f"{', from the same day or earlier' if when else ', as known from the start'}; "
        f"{len(table) - matched['line'].nunique():,} of its rows were not used."
    )
