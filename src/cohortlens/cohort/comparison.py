"""How new rows differ from the training rows: in their columns, units and range."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.arrays import Array
from cohortlens.cohort.codes import far_codes
from cohortlens.cohort.guessing import none_is_missing
from cohortlens.errors import CohortError, listing
from cohortlens.stats.privacy import withheld
from cohortlens.tables.cells import numbers_as_text
from cohortlens.tables.reading import CODEBOOK, GUESS, Reading
from cohortlens.tables.spelling import spelled_as

Profile = dict[str, dict[str, Any]]
_MOST_OUTSIDE = 0.1
_LEAST_ROWS = 5


def profile(features: pd.DataFrame, subjects: Array) -> Profile:
    """Return what a later comparison needs of each training feature, given each row's subject."""
    return {
        str(name): {
            "low": column.min(),
            "high": column.max(),
            "median": column.median(),
            "mean": column.mean(),
            "sd": column.std(),
        }
        if column.dtype.kind == "f"
        else {"levels": sorted(column.dropna().unique()), "shares": _shares(column, subjects)}
        for name, column in features.items()
    }


def _shares(column: pd.Series, subjects: Array) -> dict[str, float]:
    """Later reports quote these, so they leave out what would give a rare category away."""
    people = pd.Series(subjects).groupby(column.to_numpy()).nunique()
    shares = column.value_counts(normalize=True)
    return {level: float(shares[level]) for level in people.index[~withheld(people)]}


def reading_for_new_rows(seen: dict[str, Any], trained: Reading | None) -> Reading:
    """Return how to read a feature elsewhere, from its training profile and any stored reading."""
    if "levels" in seen:
        levels = tuple((level, level) for level in seen["levels"])
        if trained is None:
            return Reading(GUESS, "category", categories=levels)
        return replace(trained, type="category", categories=levels + trained.categories)
    trained = trained or Reading(GUESS, "number")
    if trained.source == CODEBOOK:
        return trained
    # Codes that the training rows happened to lack are judged by the training range.
    missing = [f"{code:g}" for code in far_codes(seen["low"], seen["high"])]
    missing += ["none"] if none_is_missing(seen["low"]) else []
    return replace(trained, type="number", missing=(*trained.missing, *missing))


def conformed(features: pd.DataFrame, known: Profile) -> pd.DataFrame:
    """Give a download's columns the training data's types, and its spelling of each category."""
    columns = {}
    for name, column in features.items():
        levels = known[str(name)].get("levels")
        if levels is None and column.dtype.kind != "f" and column.notna().any():
            raise CohortError(
                f"Feature {name!r} holds numbers in the training data, but "
                f"{listing(column.dropna().unique(), 3)} here."
            )
        if levels is None:
            columns[name] = column.astype(float)
        else:
            text = numbers_as_text(column)
            spelling = spelled_as(text.dropna().unique(), zip(levels, levels, strict=True))
            columns[name] = text.replace(spelling).astype("str")
    return pd.DataFrame(columns)


def outside(features: pd.DataFrame, known: Profile) -> pd.DataFrame:
    """Mark the cells that hold a number or category that training never reached."""
    return pd.DataFrame(
        {
            name: column.notna()
            & ~(
                column.isin(seen["levels"])
                if "levels" in seen
                else column.between(seen["low"], seen["high"])
            )
            for name, column in features.items()
            for seen in [known[str(name)]]
        }
    )


def differences(features: pd.DataFrame, known: Profile) -> pd.DataFrame:
    """Return, per feature, the two medians, the share out of range, and any `problem`."""
    rows, beyond = [], outside(features, known)
    for name, column in features.items():
        seen, problem = known[str(name)], None
        share = beyond[name].sum() / max(column.count(), 1)
        median = column.median() if "median" in seen else np.nan
        if column.isna().all():
            problem = "absent"
        elif "median" in seen and (
            share > 0.5 or (column.count() >= 10 and seen["sd"] > 8 * column.std() > 0)
        ):
            problem = "units"
        elif share > _MOST_OUTSIDE + seen.get("beyond", 0):  # an export's ranges are narrower
            problem = "range"
        rows.append((name, seen.get("median", np.nan), median, share, problem))
    return pd.DataFrame(
        rows, columns=["feature", "training_median", "median", "share_outside", "problem"]
    ).astype({"problem": "str"})


def caution_about(features: pd.DataFrame, known: Profile) -> list[str]:
    """Name the features whose values suggest that they are not what the model was trained on."""
    table, cautions = differences(features, known), []
    foreign = table["training_median"].isna() & (table["share_outside"] > 0.5)
    for marked, problem in (
        (table["problem"] == "units", "seems to be in other units than in the training data"),
        (foreign, "holds mostly categories that the training data lacks"),
    ):
        if marked.any() and len(features) >= _LEAST_ROWS:
            names = listing(table["feature"][marked])
            cautions.append(f"{names} {problem}, so the predictions may be wrong.")
    return cautions
