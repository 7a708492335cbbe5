"""Omnibus and pairwise tests between groups, from their estimates and covariance."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from cohortlens.arrays import Floats, Ints
from cohortlens.seeds import Seed

ALPHA = 0.05
N_PERMUTATIONS = 1000
_COLUMNS = ["first", "second", "difference", "low", "high", "p"]


def mean_without_each(values: Floats, subjects: Ints, n_subjects: int) -> tuple[float, Floats]:
    """Return the mean over rows, and that without each subject."""
    sums = np.bincount(subjects, values, n_subjects)
    counts = np.bincount(subjects, minlength=n_subjects)
    with np.errstate(invalid="ignore", divide="ignore"):
        return values.mean(), (sums.sum() - sums) / (counts.sum() - counts)


def jackknife_covariance(estimates: Floats, without_each: Floats) -> Floats:
    """Return the covariance of group estimates from (n_groups, n_subjects) leave-one-out values."""
    shifts = without_each - estimates[:, None]
    return np.asarray(shifts @ shifts.T)


def wald_tests(
    names: list[str], estimates: Floats, covariance: Floats, freedom: Floats
) -> pd.DataFrame:
    """Test that all groups are equal (the row without names), then each pair.

    A test has the degrees of `freedom` of its smallest group, which guards small, skewed groups.
    """
    against_first = np.eye(len(names))[1:] - np.eye(len(names))[0]
    gaps = against_first @ estimates
    statistic = (
        gaps @ np.linalg.pinv(against_first @ covariance @ against_first.T) @ gaps / len(gaps)
    )
    rows: list[tuple[object, ...]] = [
        (None, None, np.nan, np.nan, np.nan, stats.f.sf(statistic, len(gaps), freedom.min()))
    ]
    for a, b in combinations(range(len(names)), 2):
        gap = estimates[a] - estimates[b]
        error = np.sqrt(max(covariance[a, a] + covariance[b, b] - 2 * covariance[a, b], 1e-30))
        reference = min(freedom[a], freedom[b])
        margin = stats.t.isf(ALPHA / 2, reference) * error
        p = 2 * stats.t.sf(abs(gap) / error, reference)
        rows.append((names[a], names[b], gap, gap - margin, gap + margin, p))
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"first": "str", "second": "str"})


def anova_tests(names: list[str], counts: Floats, means: Floats, variances: Floats) -> pd.DataFrame:
    """One-way ANOVA and Tukey's tests from each group's moments, for independent observations."""
    freedom = counts.sum() - len(names)
    within = max((counts - 1) @ variances / freedom, 1e-30)
    between = counts @ (means - np.average(means, weights=counts)) ** 2 / (len(names) - 1)
    rows: list[tuple[object, ...]] = [
        (None, None, np.nan, np.nan, np.nan, stats.f.sf(between / within, len(names) - 1, freedom))
    ]
    for a, b in combinations(range(len(names)), 2):
        gap = means[a] - means[b]
        error = np.sqrt(within / 2 * (1 / counts[a] + 1 / counts[b]))
        p = stats.studentized_range.sf(abs(gap) / error, len(names), freedom)
        rows.append((names[a], names[b], gap, np.nan, np.nan, p))
    table = pd.DataFrame(rows, columns=_COLUMNS).astype({"first": "str", "second": "str"})
    return table.assign(p_adjusted=table["p"])


def _holm(p: pd.Series) -> pd.Series:
    """statsmodels collects garbage on each call, which takes longer than all the tests."""
    ordered = p.sort_values(kind="stable")
    return (ordered * np.arange(len(p), 0, -1)).cummax().clip(upper=1).loc[p.index]


def with_holm(tests: pd.DataFrame) -> pd.DataFrame:
    """Add `p_adjusted`: Holm's correction among the omnibus tests, and among the pairs."""
    return tests.assign(p_adjusted=tests.groupby(tests["first"].isna())["p"].transform(_holm))


def sign_flip_tests(changes: list[Floats], seed: Seed) -> list[tuple[Floats, Floats]]:
    """Test each column of each group's paired `changes` (n_subjects, n_scores) for a zero centre.

    Returns p-values per group: plain, and corrected over all groups and scores by the largest
    statistic. A subject's scores flip together, which keeps their correlation.
    """
    generator, statistics = seed.generator(), []
    for group in changes:
        signs = np.vstack(
            [np.ones(len(group)), generator.choice([-1.0, 1.0], (N_PERMUTATIONS, len(group)))]
        )
        statistics.append(np.abs(signs @ group) / np.maximum(np.linalg.norm(group, axis=0), 1e-30))
    largest = np.hstack(statistics).max(axis=1, keepdims=True)
    return [
        (np.mean(each >= each[0] - 1e-12, axis=0), np.mean(largest >= each[0] - 1e-12, axis=0))
        for each in statistics
    ]
