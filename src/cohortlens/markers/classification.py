"""How well visits are classified, and how steadily."""

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats
from cohortlens.learners.dataset import Dataset
from cohortlens.markers.ensemble import Averages
from cohortlens.markers.explained import Explained
from cohortlens.seeds import Seed
from cohortlens.stats import metrics
from cohortlens.stats.calibration import PlattScaling
from cohortlens.stats.intervals import percentile_interval, resample_subjects, share_interval
from cohortlens.stats.performance import Predictions, ScoredRows

SYSTEMATIC = 0.9  # the share of refits that must be wrong
_MEASURES = ("accuracy", "sensitivity", "specificity", "precision", "auc")


def with_risks(probabilities: Floats, data: Dataset, seed: Seed) -> Predictions:
    """Undo the balanced training's skew. Each subject's risks are calibrated on other subjects."""
    risks = np.empty_like(probabilities)
    for held in data.folds(10, seed):
        rows, others = data.rows_of(held), data.rows_of(~held)
        risks[rows] = PlattScaling.fit(
            probabilities[others], data.labels[others], data.weights[others]
        )(probabilities[rows])
    return Predictions(probabilities, risks)


def per_class(probabilities: Floats, outcomes: ScoredRows, seed: Seed) -> pd.DataFrame:
    """Return `class, metric, estimate, low, high` for each class against the rest."""
    labels, n_classes = outcomes.labels, len(outcomes.classes)

    def measures(weights: Floats) -> Floats:
        table = metrics.counts(probabilities[None], labels, weights)[0]
        hits = np.einsum("wcc->wc", table)
        actual = table.sum(axis=2)
        called = table.sum(axis=1)
        total = weights.sum(axis=1, keepdims=True)
        rejections = total - actual - called + hits
        areas = [
            metrics.class_auc(probabilities[None, :, label], labels == label, weights)[0]
            for label in range(n_classes)
        ]
        return np.stack(
            [
                (hits + rejections) / total,
                hits / actual,
                rejections / (total - actual),
                metrics.ratio(hits.copy(), called),
                np.column_stack(areas),
            ],
            axis=2,
        )

    draws = resample_subjects(measures, outcomes.clusters, outcomes.weights, seed)
    rows = []
    for label, name in enumerate(outcomes.classes):
        denominators = (
            labels >= 0,
            labels == label,
            labels != label,
            probabilities.argmax(axis=1) == label,
        )
        intervals = [
            share_interval(draws[:, label, place], np.unique(outcomes.subjects[among]).size)
            for place, among in enumerate(denominators)
        ]
        intervals.append(percentile_interval(draws[:, label, -1]))
        rows += [
            (name, measure, *interval)
            for measure, interval in zip(_MEASURES, intervals, strict=True)
        ]
    return pd.DataFrame(rows, columns=["class", "metric", "estimate", "low", "high"])


def confusion(probabilities: Floats, outcomes: ScoredRows) -> pd.DataFrame:
    table = metrics.counts(probabilities[None], outcomes.labels, outcomes.weights[None])[0, 0]
    classes = outcomes.classes
    return pd.DataFrame(
        {
            "label": np.repeat(classes, len(classes)),
            "predicted": np.tile(classes, len(classes)),
            "visits": table.ravel().astype(int),
        }
    )


def by_gaps(explained: Explained) -> pd.DataFrame:
    """Return the mean probability that each class's visits get for it, with gaps and without."""
    labels = explained.labels
    visits = pd.DataFrame(
        {
            "class": pd.Categorical.from_codes(labels, pd.Index(explained.classes)),
            "has_gaps": explained.gaps.any(axis=1),
            "subject": explained.subjects,
            "own": explained.probabilities[np.arange(len(labels)), labels],
        }
    )
    table = visits.groupby(["class", "has_gaps"], as_index=False).agg(
        visits=("subject", "size"), subjects=("subject", "nunique"), probability=("own", "mean")
    )
    return table.astype({"class": "str"})


def reliability(
    averages: Averages, noise: Floats, outcomes: ScoredRows
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return how each visit's label and vector vary between refits, and the means per class."""
    rows = np.arange(len(noise))  # the visits themselves, which come before any other view
    votes = averages.vote_shares[rows]
    visits = pd.DataFrame(
        {
            "label_agreement": votes[rows, averages.probabilities[rows].argmax(axis=1)],
            "refit_distance": averages.refit_distance[rows],
            "noise_floor": noise,
            "systematically_misclassified": votes[rows, outcomes.labels] <= 1 - SYSTEMATIC + 1e-9,
        }
    )
    by_class = visits.groupby(outcomes.labels).mean()
    by_class.insert(0, "class", [outcomes.classes[label] for label in by_class.index])
    return visits, by_class.reset_index(drop=True)
