"""Visits grouped by true and predicted class: their scores, their spread and their mean SHAP."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats, Ints
from cohortlens.markers.protocols import Protocol
from cohortlens.seeds import Seed
from cohortlens.stats import contrasts, cosine
from cohortlens.stats.intervals import CV_VARIANCE_FACTOR, Z_95

LEAST_SUBJECTS = 15
_QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}
_PAIRS_DRAWN = 5000


@dataclass(frozen=True, eq=False)
class Explained:
    """Every visit with its held-out prediction and explanation."""

    subjects: Ints
    labels: Ints
    classes: tuple[str, ...]
    features: pd.DataFrame
    standardised: Floats
    probabilities: Floats
    shap: Floats  # (n_rows, n_features, n_classes)
    noise: Floats
    protocol: Protocol

    @property
    def predicted(self) -> Ints:
        return np.asarray(self.probabilities.argmax(axis=1))

    @property
    def vectors(self) -> Floats:
        return vectors_of(self.shap, self.predicted if self.protocol.predicted_class_only else None)

    def groups(self) -> dict[tuple[int, int], Ints]:
        """Return the rows of each (true, predicted) pair that occurs."""
        cells = self.labels * len(self.classes) + self.predicted
        n = len(self.classes)
        return {divmod(int(cell), n): np.flatnonzero(cells == cell) for cell in np.unique(cells)}

    def name_of(self, group: tuple[int, int]) -> str:
        return f"{self.classes[group[0]]} as {self.classes[group[1]]}"


def vectors_of(shap: Floats, only_class: Ints | None) -> Floats:
    """Stack all classes' values, or take one class's per row, as the paper appears to.

    With the predicted class alone, a changed prediction would look distant by construction.
    """
    return (
        shap.reshape(len(shap), -1)
        if only_class is None
        else shap[np.arange(len(shap)), :, only_class]
    )


def quantiles(values: Floats) -> dict[str, float]:
    return {
        name: float(np.quantile(values, level)) if values.size else np.nan
        for name, level in _QUANTILES.items()
    }


def _some_distances(vectors: Floats, subjects: Ints, seed: Seed) -> Floats:
    a, b = seed.generator().integers(len(vectors), size=(2, _PAIRS_DRAWN))
    return cosine.cosine_distance(vectors[a], vectors[b])[subjects[a] != subjects[b]]


def _measured(
    explained: Explained, rows: Ints, measure: str, seed: Seed
) -> tuple[tuple[float, Floats], dict[str, float]]:
    """Return a group's mean with its leave-one-subject-out values, and what describes it."""
    subjects, n = explained.subjects[rows], int(explained.subjects.max()) + 1
    if measure == "probability":
        scores = explained.probabilities[rows].max(axis=1)
        return contrasts.mean_without_each(scores, subjects, n), quantiles(scores)
    vectors = explained.vectors[rows]
    references = {
        "raw_score_distance": cosine.mean_distance(explained.standardised[rows], subjects, n)[0],
        "noise_floor": explained.noise[rows].mean(),
    }
    spread = quantiles(_some_distances(vectors, subjects, seed))
    return cosine.mean_distance(vectors, subjects, n), spread | references


def compare_groups(explained: Explained, seed: Seed) -> dict[str, pd.DataFrame]:
    """Return `groups`, `group_tests` and `group_shap`."""
    groups = explained.groups()
    sizes = {group: np.unique(explained.subjects[rows]).size for group, rows in groups.items()}
    tested = {group: rows for group, rows in groups.items() if sizes[group] >= LEAST_SUBJECTS}
    described, tests = [], []
    for measure in ("probability", "distance"):
        estimates = {}
        for group, rows in groups.items():
            (mean, without_each), details = _measured(explained, rows, measure, seed)
            margin = np.nan
            if group in tested:
                estimates[group] = mean, without_each
                margin = Z_95 * np.sqrt(CV_VARIANCE_FACTOR) * np.linalg.norm(without_each - mean)
            about = {
                "measure": measure,
                "group": explained.name_of(group),
                "predicted": explained.classes[group[1]],
                "visits": len(rows),
                "subjects": sizes[group],
                "tested": group in tested,
            }
            limits = {"mean": mean, "low": mean - margin, "high": mean + margin}
            described.append(about | limits | details)
        if explained.protocol.visits_as_independent:
            found = _published_tests(explained, tested, measure)
        else:
            found = _tests_within_predictions(explained, estimates, sizes)
        tests += [table.assign(measure=measure) for table in found]
    means = [
        pd.DataFrame(
            {
                "group": explained.name_of(group),
                "feature": list(explained.features),
                "mean_shap": explained.shap[groups[group], :, group[1]].mean(axis=0),
            }
        )
        for group in tested or groups
    ]
    tables = {"groups": pd.DataFrame(described), "group_shap": pd.concat(means, ignore_index=True)}
    return tables | ({"group_tests": pd.concat(tests, ignore_index=True)} if tests else {})


def _tests_within_predictions(
    explained: Explained,
    estimates: dict[tuple[int, int], tuple[float, Floats]],
    sizes: dict[tuple[int, int], int],
) -> list[pd.DataFrame]:
    """Compare true classes within one predicted class: others differ by definition."""
    tests = []
    for predicted, name in enumerate(explained.classes):
        family = [group for group in estimates if group[1] == predicted]
        if len(family) > 1:
            means, without_each = (
                np.array([estimates[group][part] for group in family]) for part in range(2)
            )
            freedom = np.array([sizes[group] - 1.0 for group in family])
            covariance = CV_VARIANCE_FACTOR * contrasts.jackknife_covariance(means, without_each)
            tests.append(
                contrasts.wald_tests(
                    list(map(explained.name_of, family)), means, covariance, freedom
                ).assign(within=name)
            )
    return [contrasts.with_holm(pd.concat(tests, ignore_index=True))] if tests else []


def _published_tests(
    explained: Explained, groups: dict[tuple[int, int], Ints], measure: str
) -> list[pd.DataFrame]:
    """The paper's ANOVA, which takes visits, and even pairs of visits, as independent."""
    if len(groups) < 2:
        return []
    score, vectors = explained.probabilities.max(axis=1), explained.vectors
    moments = [
        (len(rows), score[rows].mean(), score[rows].var(ddof=1))
        if measure == "probability"
        else cosine.all_pairs_moments(vectors[rows])
        for rows in groups.values()
    ]
    return [
        contrasts.anova_tests(list(map(explained.name_of, groups)), *np.array(moments).T).assign(
            within="all"
        )
    ]
