"""The table of characteristics per group of outcomes, with the first paper's tests."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from cohortlens.arrays import Ints

_MOST_LEVELS = 8


def is_categorical(column: pd.Series) -> bool:
    return column.dtype.kind not in "fi" or (
        column.nunique() <= 3 and not (column.dropna() % 1).any()
    )


def compare_groups(column: pd.Series, groups: Ints) -> tuple[str, float]:
    """Test one variable between groups of independent subjects. Return the test and its p."""
    present = column.notna().to_numpy()
    values, groups = column[present], groups[present]
    if values.nunique() < 2 or np.unique(groups).size < 2:
        return "", np.nan
    if is_categorical(column):
        return "chi-squared", float(
            stats.chi2_contingency(pd.crosstab(values.to_numpy(), groups)).pvalue
        )
    samples = [values[groups == group] for group in np.unique(groups)]
    if len(samples) == 2:
        return "Mann-Whitney U", float(stats.mannwhitneyu(*samples).pvalue)
    return "Kruskal-Wallis", float(stats.kruskal(*samples).pvalue)


def characteristics(
    variables: pd.DataFrame,
    strata: Ints,
    names: Sequence[str],
    tested: Ints,
    subjects: Ints,
    outcome: pd.Series | None = None,
) -> pd.DataFrame:
    """Return `variable, level, class, n, mean, sd, test, p, people`; no class means everyone.

    For a level of a categorical variable, `mean` is its share and `people` counts those who hold
    it. Tests use only the rows in `tested`. A measured `outcome` comes first, and is not tested,
    since the strata are cut from it.
    """
    groups = {name: strata == place for place, name in enumerate(names)} | {None: strata >= 0}
    columns = {} if outcome is None else {outcome.name: outcome}
    columns |= {name: column for name, column in variables.items() if name not in columns}
    rows: list[tuple[object, ...]] = []
    for name, column in columns.items():
        is_outcome = column is outcome
        test = ("", np.nan) if is_outcome else compare_groups(column.iloc[tested], strata[tested])
        if is_outcome or not is_categorical(column):
            levels = [None]
        elif column.nunique() <= _MOST_LEVELS:
            levels = sorted(column.dropna().unique())
        else:
            continue
        for level in levels:
            text = None if level is None else f"{level:g}" if isinstance(level, float) else level
            held = (column.notna() if level is None else column.eq(level)).to_numpy(bool)
            for group, mask in groups.items():
                part = column[mask].dropna()
                mean, sd = (
                    (part.mean(), part.std()) if level is None else (part.eq(level).mean(), np.nan)
                )
                people = np.unique(subjects[held & mask]).size
                rows.append((name, text, group, part.count(), mean, sd, *test, people))
    table = pd.DataFrame(
        rows, columns=["variable", "level", "class", "n", "mean", "sd", "test", "p", "people"]
    )
    return table.astype({"level": "str", "class": "str", "test": "str", "mean": float}).replace(
        {"test": {"": None}}
    )
