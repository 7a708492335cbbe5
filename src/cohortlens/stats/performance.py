"""The table of held-out performance that every study reports."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohortlens.arrays import Array, Floats, Ints
from cohortlens.seeds import Seed
from cohortlens.stats import metrics
from cohortlens.stats.calibration import calibration_slope, calibration_table
from cohortlens.stats.intervals import percentile_interval, resample_subjects, share_interval
from cohortlens.stats.metrics import Metric


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """What happened to the rows that were held out."""

    labels: Array
    subjects: Ints
    weights: Floats
    classes: tuple[str, ...]
    clusters: Ints  # per row: the family, or else the subject

    def take(self, rows: Ints) -> "ScoredRows":
        subjects, clusters = (
            np.unique(each[rows], return_inverse=True)[1] for each in (self.subjects, self.clusters)
        )
        return ScoredRows(self.labels[rows], subjects, self.weights[rows], self.classes, clusters)

    def n_subjects(self, label: int | None = None) -> int:
        return np.unique(
            self.subjects if label is None else self.subjects[self.labels == label]
        ).size

    @property
    def reported_labels(self) -> list[int]:
        """The positive class of two, or else each class that occurs."""
        return [1] if len(self.classes) == 2 else np.unique(self.labels).tolist()


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's own `outputs`, and as `risks` the same calibrated: (..., n_rows, n_outputs).

    With a `threshold`, the predicted class follows the risks: of two classes, it is the second from
    that risk on. Without one, it follows the model's own outputs, as in the papers.
    """

    outputs: Floats
    risks: Floats
    threshold: float | None = None

    def take(self, rows: Ints) -> "Predictions":
        return Predictions(self.outputs[rows], self.risks[rows], self.threshold)

    @property
    def decisions(self) -> Floats:
        """Scores whose largest is the predicted class."""
        if self.threshold is None:
            return self.outputs
        if self.risks.shape[-1] != 2:
            return self.risks
        positive = self.risks[..., 1] >= self.threshold
        return np.stack([~positive, positive], axis=-1).astype(float)

    def scored_by(self, metric: Metric) -> Floats:
        if metric.winner_only:
            return self.decisions
        return self.risks if metric.calibrated else self.outputs


def performance(predictions: Predictions, outcomes: ScoredRows, seed: Seed) -> pd.DataFrame:
    """Return `metric, class, estimate, low, high`, with intervals that resample subjects."""
    labels, own, risks = outcomes.labels, predictions.outputs[None], predictions.risks
    decisions, commonest = (
        predictions.decisions[None],
        np.bincount(labels, outcomes.weights).argmax(),
    )

    def statistics(weights: Floats) -> Floats:
        columns = [
            metrics.auc(own, labels, weights)[0],
            metrics.accuracy(decisions, labels, weights)[0],
            weights @ (labels == commonest) / weights.sum(axis=1),
            *metrics.recalls(decisions, labels, weights)[0].T,
            metrics.brier(risks[None], labels, weights)[0],
        ]
        for label in outcomes.reported_labels:
            columns.append(calibration_slope(risks[:, label], labels == label, weights))
            columns.append(weights @ (risks[:, label] - (labels == label)) / weights.sum(axis=1))
        return np.column_stack(columns)

    draws = iter(resample_subjects(statistics, outcomes.clusters, outcomes.weights, seed).T)
    rows: list[tuple[object, ...]] = [
        ("auc", None, *percentile_interval(next(draws))),
        ("accuracy", None, *share_interval(next(draws), outcomes.n_subjects())),
        ("commonest_class", None, *share_interval(next(draws), outcomes.n_subjects())),
    ]
    for label, name in enumerate(outcomes.classes):
        rows.append(("recall", name, *share_interval(next(draws), outcomes.n_subjects(label))))
    rows.append(("brier", None, *percentile_interval(next(draws))))
    for label in outcomes.reported_labels:
        for measure in ("calibration_slope", "mean_risk_error"):
            rows.append((measure, outcomes.classes[label], *percentile_interval(next(draws))))
    return pd.DataFrame(rows, columns=["metric", "class", "estimate", "low", "high"])


def calibration_curves(predictions: Predictions, outcomes: ScoredRows) -> pd.DataFrame:
    """Return `calibration_table` for the risks and the raw output of each reported class."""
    tables = [
        calibration_table(
            scores[:, label], outcomes.labels == label, outcomes.weights, outcomes.subjects
        ).assign(**{"class": outcomes.classes[label], "output": output})
        for label in outcomes.reported_labels
        for output, scores in (("risk", predictions.risks), ("model", predictions.outputs))
    ]
    return pd.concat(tables, ignore_index=True)


def roc_curves(predictions: Predictions, outcomes: ScoredRows) -> pd.DataFrame:
    """Return up to 200 points of each reported class's curve against the rest."""
    from sklearn.metrics import roc_curve

    tables = []
    for label in outcomes.reported_labels:
        mistaken, found, _ = roc_curve(
            outcomes.labels == label,
            predictions.outputs[:, label],
            sample_weight=outcomes.weights,
            drop_intermediate=False,
        )
        points = np.unique(np.linspace(0, len(found) - 1, 200).round().astype(int))
        rates = {"false_positive_rate": mistaken[points], "sensitivity": found[points]}
        tables.append(pd.DataFrame({"class": outcomes.classes[label]} | rates))
    return pd.concat(tables, ignore_index=True)


def predictions_table(
    keys: pd.DataFrame, predictions: Predictions, classes: tuple[str, ...], labels: Ints
) -> pd.DataFrame:
    """Return the rows of `predictions.csv`. A label of -1 is unknown."""
    names = pd.array([*classes, None], "str")
    columns = {"label": names[labels], "predicted": names[predictions.decisions.argmax(axis=1)]}
    for label, name in enumerate(classes):
        columns |= {
            f"p_{name}": predictions.outputs[:, label],
            f"risk_{name}": predictions.risks[:, label],
        }
    return pd.concat([keys, pd.DataFrame(columns)], axis=1)
