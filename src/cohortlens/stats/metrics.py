"""Classification metrics, for many sets of predictions and many weightings of the rows at once.

Each takes probabilities (n_sets, n_rows, n_classes), labels (n_rows,) and weights
(n_weightings, n_rows), and returns (n_sets, n_weightings). Of two classes, the last is positive.
Means over classes leave out those that the labels do not hold.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortlens.arrays import Array, Floats, Ints
from cohortlens.kernels.scores import area_under_roc, confusion

Statistic = Callable[[Floats, Any, Floats], Floats]


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    """Divide, with NaN for nothing out of nothing."""
    return np.divide(
        numerator, denominator, out=np.full_like(numerator, np.nan), where=denominator > 0
    )


def counts(probabilities: Floats, labels: Ints, weights: Floats) -> Floats:
    """Return confusion matrices (n_sets, n_weightings, true, predicted)."""
    probabilities, n_classes = np.ascontiguousarray(probabilities), probabilities.shape[-1]
    cells = confusion(probabilities, labels.astype(np.int64), np.array(weights, float))
    return cells.reshape(*cells.shape[:2], n_classes, n_classes)


def _hits(table: Floats) -> Floats:
    return np.diagonal(table, axis1=-2, axis2=-1).copy()


def weighted_mean(per_row: Floats, weights: Floats) -> Floats:
    return np.asarray(per_row @ weights.T / weights.sum(axis=1))


def accuracy(probabilities: Floats, labels: Ints, weights: Floats) -> Floats:
    return np.asarray(
        np.einsum("swcc->sw", counts(probabilities, labels, weights)) / weights.sum(axis=1)
    )


def recalls(probabilities: Floats, labels: Ints, weights: Floats) -> Floats:
    """Return each class's recall along a third axis."""
    table = counts(probabilities, labels, weights)
    return ratio(_hits(table), table.sum(axis=-1))


def balanced_accuracy(probabilities: Floats, labels: Ints, weights: Floats) -> Floats:
    return np.asarray(np.nanmean(recalls(probabilities, labels, weights), axis=-1))


def f1(probabilities: Floats, labels: Ints, weights: Floats) -> Floats:
    table = counts(probabilities, labels, weights)
    scores = np.nan_to_num(ratio(2 * _hits(table), table.sum(axis=-1) + table.sum(axis=-2)))
    return scores[..., 1] if table.shape[-1] == 2 else scores[..., np.unique(labels)].mean(axis=-1)


def class_auc(scores: Floats, positive: Ints, weights: Floats) -> Floats:
    """Return the AUC of `scores` (n_sets, n_rows) for finding the `positive` rows."""
    scores = np.array(scores, float)
    return area_under_roc(
        scores, scores.argsort(axis=1), positive.astype(bool), np.array(weights, float)
    )


def auc(probabilities: Floats, labels: Ints, weights: Floats) -> Floats:
    classes = [1] if probabilities.shape[-1] == 2 else np.unique(labels)
    areas = [class_auc(probabilities[..., label], labels == label, weights) for label in classes]
    return np.asarray(np.mean(areas, axis=0))


def brier(probabilities: Floats, labels: Ints, weights: Floats) -> Floats:
    """Squared error: of the positive class's probability, or summed over three classes or more."""
    if probabilities.shape[-1] == 2:
        return weighted_mean((probabilities[..., 1] - labels) ** 2, weights)
    errors = probabilities - np.eye(probabilities.shape[-1])[labels]
    return weighted_mean(np.einsum("src,src->sr", errors, errors), weights)


def log_loss(probabilities: Floats, labels: Ints, weights: Floats) -> Floats:
    own = probabilities[:, np.arange(labels.size), labels]
    return weighted_mean(-np.log(np.maximum(own, np.finfo(float).eps)), weights)


@dataclass(frozen=True)
class Metric:
    """A statistic turned so that higher is better."""

    name: str
    title: str
    statistic: Statistic
    is_loss: bool = False
    winner_only: bool = False  # it reads only which class is most probable
    calibrated: bool = False  # it judges the outputs after calibration
    needs_variety: bool = False  # it is undefined if all labels are equal
    has_units: bool = False  # those of the outcome

    def __call__(self, outputs: Floats, labels: Array, weights: Floats) -> Floats:
        scores = self.statistic(outputs, labels, weights)
        return -scores if self.is_loss else scores


CLASS_METRICS = {
    metric.name: metric
    for metric in (
        Metric("accuracy", "accuracy", accuracy, winner_only=True),
        Metric("balanced_accuracy", "balanced accuracy", balanced_accuracy, winner_only=True),
        Metric("auc", "AUC", auc, needs_variety=True),
        Metric("f1", "F1 score", f1, winner_only=True),
        Metric("brier", "Brier score", brier, is_loss=True, calibrated=True),
        Metric("log_loss", "log loss", log_loss, is_loss=True, calibrated=True),
    )
}
