"""The table of characteristics per class, with the first paper's tests."""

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
    variables: pd.DataFrame, labels: Ints, classes: tuple[str, ...], tested: Ints, subjects: Ints
) -> pd.DataFrame:
    """Return `variable, level, class, n, mean, sd, test, p, people`; no class means everyone.

    For a level of a categorical variable, `mean` is its share and `people` counts those who hold
    it. Tests use only the rows in `tested`.
    """
    groups = {name: labels == label for label, name in enumerate(classes)} | {None: labels >= 0}
    rows: list[tuple[object, ...]] = []
    for name, column in variables.items():
        test = compare_groups(column.iloc[tested], labels[tested])
        if not is_categorical(column):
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
