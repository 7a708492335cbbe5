"""Keep the visits that can be placed in time, of the subjects who meet `--where`."""

import pandas as pd

from cohortlens.cohort.conditions import Condition
from cohortlens.cohort.conversion import baseline_rows
from cohortlens.cohort.source import Source, among
from cohortlens.errors import CohortError
from cohortlens.settings import Definition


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
        # A condition on the identifier would put subjects' names into the report.
        names_subjects = any(
            source.find(name).casefold() in map(str.casefold, source.key_names)
            for name in condition.columns
        )
        shown = "a condition on the identifier" if names_subjects else condition.text
        when = " at baseline" if "months" in rows else ""
        rows = flow.keep(rows, holds, f"Does not meet{when}: {shown}", always=True)
    return rows
