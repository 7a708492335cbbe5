"""The table of characteristics per group of outcomes, with the first paper's tests."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from cohortlens.arrays import Ints
from cohortlens.stats.privacy import shared_range

CLUSTERED = "cluster-robust score"
_MOST_LEVELS = 8
_SKEWED = 1.0
QUARTILES = ["q1", "median", "q3"]
_COLUMNS = [
    *("variable", "level", "class", "n", "mean", "sd", "test", "p", "people"),
    *("missing", *QUARTILES, "skewed", "quartiles_shared"),
]


def is_categorical(column: pd.Series) -> bool:
    return column.dtype.kind not in "fi" or (
        column.nunique() <= 3 and not (column.dropna() % 1).any()
    )


def level_text(level: object) -> str:
    return f"{level:g}" if isinstance(level, float) else str(level)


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


def compare_clustered(column: pd.Series, groups: Ints, clusters: Ints) -> tuple[str, float]:
    """Like `compare_groups`, for rows that are not independent within a cluster.

    A score test of the ranks or the categories, whose covariance sums over clusters.
    """
    present = column.notna().to_numpy()
    values, groups = column[present], groups[present]
    by_level = is_categorical(column)
    if (
        values.nunique() < 2
        or np.unique(groups).size < 2
        or (by_level and values.nunique() > _MOST_LEVELS)
    ):
        return "", np.nan
    scores, members = (
        each - each.mean(axis=0)
        for each in (
            (
                pd.get_dummies(values, drop_first=True) if by_level else values.rank().to_frame()
            ).to_numpy(float),
            pd.get_dummies(groups, drop_first=True).to_numpy(float),
        )
    )
    terms = (members[:, :, None] * scores[:, None]).reshape(len(values), -1)
    sums = pd.DataFrame(terms).groupby(clusters[present]).sum().to_numpy()
    solution, _, freedom, _ = np.linalg.lstsq(sums, np.ones(len(sums)))
    return CLUSTERED, float(stats.chi2.sf(sums.sum(axis=0) @ solution, freedom))


def _measurement(values: pd.Series, subjects: Ints) -> dict[str, object]:
    """`quartiles_shared` says whether five people lie at or beyond each outer quartile."""
    quartiles, limits = values.quantile([0.25, 0.5, 0.75]).tolist(), shared_range(values, subjects)
    return {
        "mean": values.mean(),
        "sd": values.std(),
        **dict(zip(QUARTILES, quartiles, strict=True)),
        "quartiles_shared": bool(limits and limits[0] <= quartiles[0] <= quartiles[2] <= limits[1]),
    }


def characteristics(
    variables: pd.DataFrame,
    strata: Ints,
    names: Sequence[str],
    clusters: Ints,
    subjects: Ints,
    outcome: pd.Series | None = None,
) -> pd.DataFrame:
    """Return a row per `variable`, `level` and `class`; no class means everyone.

    `n` and `missing` count rows. For a level of a categorical variable, `mean` is its share and
    `people` counts those who hold it. Tests use every row, and allow for rows that share a
    cluster. A measured `outcome` comes first, and is not tested, since the strata are cut from it.
    """
    groups = {name: strata == place for place, name in enumerate(names)} | {None: strata >= 0}
    columns = {} if outcome is None else {outcome.name: outcome}
    columns |= {name: column for name, column in variables.items() if name not in columns}
    are_independent = np.unique(clusters).size == len(clusters)
    compare = compare_groups if are_independent else partial(compare_clustered, clusters=clusters)
    rows = []
    for name, column in columns.items():
        is_outcome = column is outcome
        test, p = ("", np.nan) if is_outcome else compare(column, strata)
        if is_outcome or not is_categorical(column):
            levels, skewed = [None], abs(float(np.asarray(column.skew()))) > _SKEWED
        elif column.nunique() <= _MOST_LEVELS:
            levels, skewed = sorted(column.dropna().unique()), False
        else:
            continue
        for level in levels:
            held = (column.notna() if level is None else column.eq(level)).to_numpy(bool)
            for group, mask in groups.items():
                part = column[mask]
                row = {
                    "variable": name,
                    "level": None if level is None else level_text(level),
                    "class": group,
                    "n": part.count(),
                    "test": test or None,
                    "p": p,
                    "people": np.unique(subjects[held & mask]).size,
                    "missing": part.isna().sum(),
                    "skewed": skewed,
                }
                if level is None:
                    rows.append(row | _measurement(part, subjects[mask]))
                else:
                    share = part.dropna().eq(level).mean()
                    rows.append(row | {"mean": share, "quartiles_shared": False})
    table = pd.DataFrame(rows, columns=_COLUMNS)
    return table.astype({"level": "str", "class": "str", "test": "str", "mean": float})
