"""Give every visit the subject's fixed traits and age, which tables often record only once."""

from collections.abc import Iterable

import pandas as pd

from cohortlens.cohort.roles import follow_up_columns, has_usual_name
from cohortlens.cohort.source import Source
from cohortlens.errors import listing
from cohortlens.settings import Definition
from cohortlens.stats.characteristics import is_categorical
from cohortlens.tables.table import fold
from cohortlens.vocabulary.scores import score_named

FILLED = "filled: from the subject's other visits"
LIFELONG = ("sex", "education", "APOE4")
_LEAST_REPEATED = 20  # subjects, to show that a column does not change


def _is_lifelong(name: str) -> bool:
    return any(has_usual_name(name, role) for role in LIFELONG)


def _is_age_at_visit(name: str) -> bool:
    return fold(name) in ("age", "age_years", "age_at_visit")


def _in_order(source: Source) -> pd.DataFrame:
    """Return the visits by time. Those without one take no part."""
    visits = source.visits
    if "months" not in visits:
        return visits
    return visits.dropna(subset="months").sort_values("months", kind="stable")


def fixed_traits(source: Source, settings: Definition, label: str) -> list[str]:
    """Return the columns that describe the subject and not the visit.

    Beside those that are named so, they are known at the first visit and never change. A
    measurement that was taken only once shows nothing of that, and stays with its visit.
    """
    subjects = _in_order(source)["subject"]
    if source.is_built_in or subjects.is_unique:  # a cohort's reader knows its own
        return []
    barred = {label, *source.key_names, *follow_up_columns(source, settings)}
    columns = source.columns.loc[subjects.index, [c for c in source.columns if c not in barred]]
    by_subject, covariates = columns.groupby(subjects), set(map(source.find, settings.covariates))
    counts, known = by_subject.count(), columns.notna()
    changes = (columns.ne(by_subject.transform("first")) & known).any()
    from_the_start = 2 * known[~subjects.duplicated()].sum() > counts.gt(0).sum()
    repeated = counts.gt(1).sum()

    def is_fixed(name: str) -> bool:
        if "months" not in source.visits or changes[name] or not from_the_start[name]:
            return False
        if repeated[name] >= _LEAST_REPEATED:
            return True
        if repeated[name] or _is_age_at_visit(name) or score_named(name):
            return False
        return name in covariates or has_usual_name(name, "age") or is_categorical(columns[name])

    return [name for name in columns if _is_lifelong(name) or is_fixed(name)]


def carry_traits(source: Source, traits: Iterable[str]) -> None:
    """Fill the gaps of `traits` from the subject's other visits, and let age advance with time."""
    visits = _in_order(source)
    subjects, traits, filled = visits["subject"], set(traits), []
    for name in [name for name in source.columns if name in traits or _is_age_at_visit(name)]:
        column = source.columns.loc[visits.index, name]
        if name in traits:
            whole = column.groupby(subjects).ffill()
            if _is_lifelong(name):  # any other may not have been known earlier
                whole = whole.groupby(subjects).bfill()
        elif "months" in visits and source.time_in_months and column.dtype.kind == "f":
            years = visits["months"] / 12
            at_start = (column - years).groupby(subjects).ffill().groupby(subjects).bfill()
            whole = column.fillna((at_start + years).round(2))
        else:
            continue
        if count := whole.count() - column.count():
            source.columns.loc[visits.index, name] = whole
            source.readings.record(name, FILLED, count)
            filled.append(name)
    if filled:
        ages = [name for name in filled if name not in traits]
        source.flow.note(
            f"Gaps in {listing(filled, 20)} were filled from the subject's other visits"
            + (f", and {listing(ages)} was moved by the time between them." if ages else ".")
        )
