"""Visits grouped by true and predicted class: their scores, their spread and their mean SHAP."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats, Ints
from cohortlens.markers.explained import Explained, quantiles
from cohortlens.markers.gaps import LEAST_ALIKE, LEAST_SUBJECTS, comparable, pattern_columns
from cohortlens.seeds import Seed
from cohortlens.stats import contrasts, cosine
from cohortlens.stats.intervals import CV_VARIANCE_FACTOR, Z_95

_PAIRS_DRAWN = 5000
Group = tuple[int, int]  # the true class, and the predicted one


class Comparison(NamedTuple):
    """The groups of one predicted class that can be tested, with the rows that count."""

    rows: dict[Group, Ints]
    sizes: Floats


def _comparisons(explained: Explained) -> dict[int, Comparison]:
    """Compare true classes within one predicted class: others differ by definition."""
    found, labels = {}, explained.labels
    for predicted in range(len(explained.classes)):
        rows = np.flatnonzero(explained.predicted == predicted)
        kept, sizes = comparable(
            labels[rows], explained.patterns[rows], explained.families[rows], LEAST_ALIKE
        )
        if sizes:
            members = {(true, predicted): rows[kept & (labels[rows] == true)] for true in sizes}
            found[predicted] = Comparison(members, np.array([*sizes.values()], float))
    return found


def _by_pattern(explained: Explained, rows: Ints) -> list[Ints]:
    patterns = explained.patterns[rows]
    return [rows[patterns == pattern] for pattern in np.unique(patterns)]


def _means(explained: Explained, values: Floats, cells: list[Ints]) -> tuple[Floats, Floats]:
    """Return each cell's mean, and that without each family. Of vectors, it is their distance."""
    mean = contrasts.mean_without_each if values.ndim == 1 else cosine.mean_distance
    families, n = explained.families, int(explained.families.max()) + 1
    means, without_each = zip(
        *(mean(values[rows], families[rows], n) for rows in cells), strict=True
    )
    return np.array(means), np.array(without_each)


def _some_distances(explained: Explained, cells: list[Ints], seed: Seed) -> Floats:
    """Return those between some pairs of rows that share a cell but not a family."""
    rows, sizes = np.concatenate(cells), np.array([len(cell) for cell in cells])
    a, b = seed.generator().integers(len(rows), size=(2, _PAIRS_DRAWN))
    b = (sizes.cumsum() - sizes).repeat(sizes)[a] + b * sizes.repeat(sizes)[a] // len(rows)
    a, b, vectors = rows[a], rows[b], explained.vectors
    apart = explained.families[a] != explained.families[b]
    return cosine.cosine_distance(vectors[a], vectors[b])[apart]


def _described(explained: Explained, values: Floats, rows: Ints, seed: Seed) -> dict[str, float]:
    """Return a group's mean with its interval, and its spread. Distances need equal gaps."""
    cells = [rows] if values.ndim == 1 else _by_pattern(explained, rows)
    sizes = np.array([np.unique(explained.families[cell]).size for cell in cells])
    least = min(LEAST_ALIKE, sizes.max())
    cells = [cell for cell, size in zip(cells, sizes, strict=True) if size >= least]
    shares = np.array([len(cell) for cell in cells]) / sum(map(len, cells))
    rows = np.concatenate(cells)
    mean, without_each = (shares @ part for part in _means(explained, values, cells))
    margin = np.nan
    if np.unique(explained.families[rows]).size >= LEAST_SUBJECTS:
        margin = Z_95 * np.sqrt(CV_VARIANCE_FACTOR) * np.linalg.norm(without_each - mean)
    found = {
        "described_visits": len(rows),
        "described_subjects": np.unique(explained.subjects[rows]).size,
        "mean": mean,
        "low": mean - margin,
        "high": mean + margin,
    }
    if values.ndim == 1:
        return found | quantiles(values[rows])
    references = {
        "raw_score_distance": shares @ _means(explained, explained.standardised, cells)[0],
        "noise_floor": explained.noise[rows].mean(),
    }
    return found | quantiles(_some_distances(explained, cells, seed)) | references


def _tests_at_equal_gaps(
    explained: Explained, values: Floats, comparison: Comparison
) -> pd.DataFrame:
    """Fit each cell's mean as an effect of its group plus one of its gaps, and test the first."""
    by_group = [_by_pattern(explained, rows) for rows in comparison.rows.values()]
    cells = [cell for own in by_group for cell in own]
    weights = np.array([len(cell) for cell in cells], float)
    design = np.hstack(
        [
            np.eye(len(by_group)).repeat([len(own) for own in by_group], axis=0),
            pattern_columns(explained.patterns[[cell[0] for cell in cells]], weights),
        ]
    )
    adjust = np.linalg.solve(design.T * weights @ design, design.T * weights)[: len(by_group)]
    means, without_each = (adjust @ part for part in _means(explained, values, cells))
    covariance = CV_VARIANCE_FACTOR * contrasts.jackknife_covariance(means, without_each)
    names = list(map(explained.name_of, comparison.rows))
    return contrasts.wald_tests(names, means, covariance, comparison.sizes - 1)


def _mean_shap(explained: Explained, group: Group, rows: Ints) -> pd.DataFrame:
    values = pd.DataFrame(explained.measured_shap[rows, :, group[1]])
    columns = {
        "group": explained.name_of(group),
        "feature": list(explained.features),
        "mean_shap": values.mean(),
        "subjects": values.notna().groupby(explained.subjects[rows]).any().sum(),
    }
    return pd.DataFrame(columns)


def compare_groups(explained: Explained, seed: Seed) -> dict[str, pd.DataFrame]:
    """Return `groups`, `group_tests` and `group_shap`."""
    groups, subjects = explained.groups(), explained.subjects
    large = {
        group: rows
        for group, rows in groups.items()
        if np.unique(explained.families[rows]).size >= LEAST_SUBJECTS
    }
    if explained.protocol.visits_as_independent:
        comparisons, compared = {}, large if len(large) > 1 else {}
    else:
        comparisons = _comparisons(explained)
        compared = {
            group: rows for each in comparisons.values() for group, rows in each.rows.items()
        }
    described, tests = [], []
    measures = {"probability": explained.probabilities.max(axis=1), "distance": explained.vectors}
    for measure, values in measures.items():
        for group, rows in groups.items():
            counted = compared.get(group, rows[:0])
            about = {
                "measure": measure,
                "group": explained.name_of(group),
                "predicted": explained.classes[group[1]],
                "visits": len(rows),
                "subjects": np.unique(subjects[rows]).size,
                "tested": group in compared,
                "tested_visits": len(counted),
                "tested_subjects": np.unique(subjects[counted]).size,
            }
            described.append(about | _described(explained, values, rows, seed))
        if comparisons:
            within = [
                _tests_at_equal_gaps(explained, values, each).assign(within=explained.classes[at])
                for at, each in comparisons.items()
            ]
            found = contrasts.with_holm(pd.concat(within, ignore_index=True))
            tests.append(found.assign(measure=measure))
        elif compared:
            tests.append(_published_tests(explained, compared, measure).assign(measure=measure))
    means = [_mean_shap(explained, group, rows) for group, rows in (large or groups).items()]
    tables = {"groups": pd.DataFrame(described), "group_shap": pd.concat(means, ignore_index=True)}
    return tables | ({"group_tests": pd.concat(tests, ignore_index=True)} if tests else {})


def _published_tests(explained: Explained, groups: dict[Group, Ints], measure: str) -> pd.DataFrame:
    """The paper's ANOVA, which takes visits, and even pairs of visits, as independent."""
    score, vectors = explained.probabilities.max(axis=1), explained.vectors
    moments = [
        (len(rows), score[rows].mean(), score[rows].var(ddof=1))
        if measure == "probability"
        else cosine.all_pairs_moments(vectors[rows])
        for rows in groups.values()
    ]
    names = list(map(explained.name_of, groups))
    return contrasts.anova_tests(names, *np.array(moments).T).assign(within="all")
