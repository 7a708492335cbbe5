"""Add another table's columns by subject and time, never from a later visit."""

import re
from pathlib import Path

import pandas as pd

from cohortlens.cohort.readers.mapping import SIMULATED
from cohortlens.cohort.readers.times import read_times
from cohortlens.cohort.roles import names_groups
from cohortlens.cohort.source import DAYS_PER_MONTH, Source, among
from cohortlens.errors import CohortError, listing
from cohortlens.settings import Definition
from cohortlens.tables.cells import each_distinct, first_match
from cohortlens.tables.files import read_table
from cohortlens.tables.table import Table, fold

_DATES = ("EXAMDATE", "VISDATE", "SCANDATE", "DRAWDTE", "date")
_BOOKKEEPING = (
    "ID", "SITEID", "PHASE", "COLPROT", "ORIGPROT", "USERDATE", "USERDATE2", "RUNDATE",
    "update_stamp", "days_to_visit", SIMULATED,
)  # fmt: skip
_CODES = ("VISCODE2", "VISCODE")
_TIME_IN_NAME = re.compile(
    r"^(m|vis\w*|months?|years?|days?|time(point)?|wave|session\w*)$|(?<!birth)(?<!birth_)yr$"
)


def join_table(source: Source, path: Path, settings: Definition) -> None:
    """Add a table's columns to the visits. No row is added or lost."""
    table = read_table(path)
    key = next((name for name in source.key_names if name in table), None)
    if key is None:
        needed = listing(source.key_names) if source.key_names else "that --id names"
        raise CohortError(f"To be joined, {path.name} needs the subject column {needed}.")
    subjects = each_distinct(table.text(key), source.subject_of).astype("str")
    if not among(subjects.dropna(), source.visits["subject"]).any():
        raise CohortError(
            f"No row of {path.name} matches a subject: its column {key!r} holds "
            f"{listing(table.text(key), 3)}."
        )
    added = _measurements(table, path.stem, source, settings)
    if (located := source.locate(table)) is not None:
        # One of the cohort's own tables gives what it would give inside the download.
        values = added.loc[located["line"]].groupby(located["row"].to_numpy()).first()
        how, n_used = "from the same visit", located["line"].nunique()
    else:
        when = _when(table, source, settings)
        matched = _latest_rows(source, table, subjects, added, when)
        values = added.loc[matched["line"].astype(int)].set_axis(matched["row"])
        how = "from the same day or earlier" if when else "as known from the start"
        n_used = matched["line"].nunique()
    source.columns = source.columns.join(values)
    source.candidates += list(added)
    source.joined += list(added)
    source.flow.notes.append(
        f"A joined table gave values to {len(values):,} of "
        f"{len(source.visits):,} rows, {how}; {len(table) - n_used:,} of its rows were not used."
    )


def _measurements(table: Table, prefix: str, source: Source, settings: Definition) -> pd.DataFrame:
    keys = (*source.key_names, *_DATES, *_CODES, *_BOOKKEEPING, settings.time or "")
    skipped, taken, added = set(map(fold, keys)), set(map(fold, source.columns)), {}
    source.readings.note_skipped(table)
    for column in table.names:
        if fold(column) in skipped or (source.is_built_in and column.lower().endswith("_label")):
            continue
        name = f"{prefix}.{column}" if fold(column) in taken else column
        as_category = fold(name) == fold(source.readings.label or "") or names_groups(
            name, settings
        )
        values = source.readings.read(table, column, name, as_category)
        if values.dtype.kind != "M":
            added[name] = values
    return pd.DataFrame(added, table.lines)


def _when(table: Table, source: Source, settings: Definition) -> tuple[str, pd.Series] | None:
    """Return the column of `source.visits` to compare with, and the table's own times."""
    visits = source.visits
    others = [name for name in table.names if fold(name) not in map(fold, _BOOKKEEPING)]
    dated = [name for name in _DATES if name in table] or [
        name for name in others if table.kind(name) == "date"
    ]
    if settings.time and settings.time in table and not source.is_built_in:
        times = read_times(table, settings.time, source.readings).values
        if (times.dtype.kind == "M") == ("date" in visits):
            return "date" if "date" in visits else "time", times
    if dated and "date" in visits:
        if len(dated) > 1 and fold(dated[0]) not in map(fold, _DATES):
            raise CohortError(
                f"{table.source} has several date columns ({listing(dated)}). Name the one to "
                "join by 'date'."
            )
        return "date", table.dates(dated[0])
    if source.is_built_in and "days_to_visit" in table:
        return "months", table.numbers("days_to_visit") / DAYS_PER_MONTH
    for name in (name for name in others if source.is_built_in and table.kind(name) == "category"):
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


def _latest_rows(
    source: Source,
    table: Table,
    subjects: pd.Series,
    added: pd.DataFrame,
    when: tuple[str, pd.Series] | None,
) -> pd.DataFrame:
    """Return `row, line`: for each visit, the subject's latest line up to that day."""
    keys = pd.DataFrame({"subject": subjects, "when": when[1] if when else 0.0})
    keys = keys[
        ~pd.concat([keys, added], axis=1, ignore_index=True).duplicated()
        & added.notna().any(axis=1)
    ].dropna()
    keys = keys[among(keys["subject"], source.visits["subject"])]
    if (repeated := keys.duplicated()).any():
        raise CohortError(
            f"{table.source} has different rows for subject {keys['subject'][repeated].iloc[0]!r} "
            f"(line {repeated.idxmax()}) {'at one time' if when else 'and no time to choose by'}, "
            "so joining it would multiply rows. Keep one."
        )
    visits = source.visits[["subject"]].assign(when=source.visits[when[0]] if when else 0.0)
    return pd.merge_asof(
        visits.dropna()
        .rename_axis("row")
        .reset_index()
        .astype({"when": keys["when"].dtype})
        .sort_values("when"),
        keys.rename_axis("line").reset_index().sort_values("when"),
        on="when",
        by="subject",
    ).dropna()
