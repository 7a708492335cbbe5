"""How new rows differ from the training rows: in their columns, units and range."""

from typing import Any

import numpy as np
import pandas as pd

from cohortlens.errors import CohortError, listing
from cohortlens.tables.cells import numbers_as_text

Profile = dict[str, dict[str, Any]]
_MOST_OUTSIDE = 0.1


def profile(features: pd.DataFrame) -> Profile:
    """Return what a later comparison needs of each training feature."""
    return {
        str(name): {
            "low": column.min(),
            "high": column.max(),
            "median": column.median(),
            "sd": column.std(),
        }
        if column.dtype.kind == "f"
        else {"levels": sorted(column.dropna().unique())}
        for name, column in features.items()
    }


def conformed(features: pd.DataFrame, known: Profile) -> pd.DataFrame:
    """Give new rows the training data's types, and its spelling of each category."""
    columns = {}
    for name, column in features.items():
        levels = known[str(name)].get("levels")
        column = column if levels else column.mask(column == "-")
        if levels is None and column.dtype.kind != "f" and column.notna().any():
            raise CohortError(
                f"Feature {name!r} holds numbers in the training data, but "
                f"{listing(column.dropna().unique(), 3)} here."
            )
        if levels is None:
            columns[name] = column.astype(float)
        else:
            text = numbers_as_text(column)
            spelling = {level.casefold(): level for level in levels}
            columns[name] = text.map(
                lambda value, spelling=spelling: spelling.get(value.casefold(), value),
                na_action="ignore",
            ).astype("str")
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
        elif share > _MOST_OUTSIDE:
            problem = "range"
        rows.append((name, seen.get("median", np.nan), median, share, problem))
    return pd.DataFrame(
        rows, columns=["feature", "training_median", "median", "share_outside", "problem"]
    ).astype({"problem": "str"})
