"""What may be said about a cohort: its classes, its characteristics and its notes."""

import re
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from cohortlens.report.shareable.people import all_rows, class_people
from cohortlens.results import Described, External, PredictResults, ValueResults
from cohortlens.stats.characteristics import QUARTILES
from cohortlens.stats.privacy import fewest_people, too_few, withheld

AnyDescribed = TypeVar("AnyDescribed", bound=Described)
# One subject alone may have been measured with a version.
_VERSIONS = re.compile(r"(?<=FreeSurfer versions) \(.*\)")


def _least_people(described: Described, table: pd.DataFrame) -> list[int]:
    """Older runs counted only rows, so take the fewest people who could hold them."""
    summary, rows = described.cohort, all_rows(described)
    held = table["n"].where(table["level"].isna(), table["n"] * table["mean"]).fillna(0).round()
    if rows is None:
        extra = summary.n_rows - summary.n_subjects
        return [int(max(count - extra, min(count, 1))) for count in held]
    visits = {name: part["subject"].value_counts() for name, part in rows.groupby("label")}
    everyone = rows["subject"].value_counts()
    return [
        fewest_people(count, visits.get(name, everyone))
        for name, count in zip(table["class"], held, strict=True)
    ]


def _variable(rows: pd.DataFrame, n_groups: int) -> pd.DataFrame:
    """Mark one variable's withheld cells, and drop its rare levels."""
    people = rows["people"].to_numpy().reshape(-1, n_groups + 1)  # by level, and class or all
    by_class, overall = people[:, :-1], people[:, -1]
    hidden = np.zeros(people.shape, bool)
    hidden[:, -1] = withheld(overall)
    if rows["level"].isna().all():
        hidden[0, :-1] = withheld(by_class[0])
    else:
        # Even a share of zero describes the members of a small class.
        small_class = too_few(by_class.max(axis=0)).any()
        hidden[:, :-1] = (withheld(by_class) | hidden[:, -1] | small_class)[:, None]
    shown = rows.assign(withheld=hidden.ravel())
    shown.loc[shown["withheld"], ["mean", "sd"]] = np.nan
    if "skewed" in rows:  # a quartile that few people reach is one of them, so the mean stands in
        shown["skewed"] &= (shown["quartiles_shared"] | shown["withheld"] | (shown["n"] == 0)).all()
        shown.loc[shown["withheld"], QUARTILES] = np.nan
    if hidden.any():  # with the margins, a p-value gives a cell back
        shown["p"] = np.nan
    return shown[np.repeat(~too_few(overall), n_groups + 1)]


def _characteristics(described: Described, table: pd.DataFrame) -> pd.DataFrame:
    if "people" not in table:
        table = table.assign(people=_least_people(described, table))
    n_groups = table["class"].nunique()
    parts = [_variable(rows, n_groups) for _, rows in table.groupby("variable", sort=False)]
    return pd.concat(parts) if parts else table


def _classes(described: Described) -> dict[str, object]:
    summary, people = described.cohort, class_people(described)
    counts = zip(summary.class_rows, withheld(people), strict=True)
    names = list(summary.classes)
    if isinstance(described, ValueResults):  # the other studies refuse a small class
        for number, place in enumerate(np.flatnonzero(too_few(people)), 1):
            names[place] = f"(small class {number})"
    states = summary.state_rows
    thin = withheld([count or 0 for count in states.values()])
    return {
        "state_rows": {
            name: None if hide else states[name] for name, hide in zip(states, thin, strict=True)
        },
        "classes": tuple(names),
        "class_rows": tuple(None if hidden else count for count, hidden in counts),
    }


def shareable(described: AnyDescribed) -> AnyDescribed:
    """Return the main or the external cohort, with its own summary and tables made safe."""
    summary, tables = described.cohort, described.cohort_tables
    changed: dict[str, object] = {"notes": tuple(_VERSIONS.sub("", note) for note in summary.notes)}
    if tables.characteristics is not None and type(described) is not PredictResults:
        changed |= _classes(described)
        tables = replace(
            tables, characteristics=_characteristics(described, tables.characteristics)
        )
    if (inclusion := tables.inclusion) is not None:
        few = too_few(len(tables.exclusions))
        tables = replace(tables, inclusion=None if few else _characteristics(described, inclusion))
    if too_few(summary.n_subjects):
        pointer = ("There are cautions about these subjects. Read them in subjects.html.",)
        changed |= {"notes": (), "cautions": pointer if summary.cautions else ()}
        tables = replace(tables, changes=None)
        if isinstance(described, External):
            tables = replace(tables, features=tables.features[:0])
    return replace(described, cohort=summary.model_copy(update=changed), cohort_tables=tables)
