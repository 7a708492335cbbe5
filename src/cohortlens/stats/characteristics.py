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
    variables: pd.DataFrame, labels: Ints, classes: tuple[str, ...], tested: Ints
) -> pd.DataFrame:
    """Return `variable, level, class, n, mean, sd, test, p`; an empty class stands for everyone.

    For a level of a categorical variable, `mean` is its share. Tests use only the rows in `tested`.
    """
    groups = {name: labels == label for label, name in enumerate(classes)} | {None: labels >= 0}
    rows: list[tuple[object, ...]] = []
    for name, column in variables.items():
        test = compare_groups(column.iloc[tested], labels[tested])
        parts = {group: column[mask].dropna() for group, mask in groups.items()}
        if not is_categorical(column):
            rows += [
                (name, None, group, part.count(), part.mean(), part.std(), *test)
                for group, part in parts.items()
            ]
        elif column.nunique() <= _MOST_LEVELS:
            for level in sorted(column.dropna().unique()):
                text = f"{level:g}" if isinstance(level, float) else str(level)
                rows += [
                    (name, text, group, part.count(), part.eq(level).mean(), np.nan, *test)
                    for group, part in parts.items()
                ]
    table = pd.DataFrame(
        rows, columns=["variable", "level", "class", "n", "mean", "sd", "test", "p"]
    )
    return table.astype({"level": "str", "class": "str", "test": "str", "mean": float}).replace(
        {"test": {"": None}}
    )
