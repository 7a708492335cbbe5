"""Keep the visits that can be placed in time, of the subjects who meet `--where`."""

import pandas as pd

from cohortlens.cohort.conditions import Condition
from cohortlens.cohort.conversion import baseline_rows
from cohortlens.cohort.roles import FAMILY, has_usual_name
from cohortlens.cohort.source import Source, among
from cohortlens.errors import CohortError
from cohortlens.settings import Definition
from cohortlens.tables.table import bare


def restrict(rows: pd.DataFrame, source: Source, settings: Definition) -> pd.DataFrame:
    """Drop visits that cannot be placed in time, and apply `--where` to each subject's baseline."""
    flow = source.flow
    if "months" in rows and not source.is_built_in:
        rows = flow.keep(rows, rows["months"].notna(), "Visit has no time")
        copies = pd.concat(
            [rows[["subject", "months"]], source.columns.loc[rows.index]], axis=1, ignore_index=True
        )
        rows = flow.keep(rows, ~copies.duplicated(), "Exact copy of another row")
        if (twice := rows.duplicated(["subject", "months"])).any():
            raise CohortError(
                f"Subject {rows['subject'][twice].iloc[0]!r} has two different rows at one time "
                f"(line {twice.idxmax()}). Merge or correct them."
            )
    for condition in map(Condition.parse, settings.where):
        holds = condition.holds(source).loc[rows.index]
        if "months" in rows:
            holds = among(rows["subject"], rows["subject"][holds & baseline_rows(rows)])
        shown = _as_quoted(condition, source, settings)
        when = " at baseline" if "months" in rows else ""
        rows = flow.keep(rows, holds, f"Does not meet{when}: {shown}", always=True)
    return rows


def _as_quoted(condition: Condition, source: Source, settings: Definition) -> str:
    """A condition on subjects or families would put their names into the report."""
    columns = source.find_all(*condition.columns)
    if {*map(str.casefold, columns)} & {*map(str.casefold, source.key_names)}:
        return "a condition on the identifier"
    family = bare(settings.family or "")
    if any(bare(name) == family or has_usual_name(name, FAMILY) for name in columns):
        return "a condition on the family"
    return condition.text
