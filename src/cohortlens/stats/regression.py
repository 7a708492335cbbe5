"""Metrics and calibration for predicted numbers. The metrics' shapes are those of `metrics`."""

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats
from cohortlens.seeds import Seed
from cohortlens.stats.calibration import ranked_groups
from cohortlens.stats.intervals import Z_95, percentile_interval, resample_subjects
from cohortlens.stats.metrics import Metric, ratio, weighted_mean
from cohortlens.stats.performance import Predictions, ScoredRows


def _covariance(first: Floats, second: Floats, weights: Floats) -> Floats:
    """Return one covariance per weighting. Centring first keeps large values exact."""
    first, second = first - first.mean(), second - second.mean()
    means = weighted_mean(np.stack([first, second, first * second]), weights)
    return np.asarray(means[2] - means[0] * means[1])


def _squared_error(predicted: Floats, labels: Floats, weights: Floats) -> Floats:
    return weighted_mean((predicted[..., 0] - labels) ** 2, weights)


def r2(predicted: Floats, labels: Floats, weights: Floats) -> Floats:
    errors = _squared_error(predicted, labels, weights)
    return 1 - ratio(errors, _covariance(labels, labels, weights))


def rmse(predicted: Floats, labels: Floats, weights: Floats) -> Floats:
    return np.sqrt(_squared_error(predicted, labels, weights))


def mae(predicted: Floats, labels: Floats, weights: Floats) -> Floats:
    return weighted_mean(np.abs(predicted[..., 0] - labels), weights)


NUMBER_METRICS = {
    metric.name: metric
    for metric in (
        Metric("r2", "R\u00b2", r2, calibrated=True, needs_variety=True),
        Metric("rmse", "root mean squared error", rmse, True, calibrated=True, has_units=True),
        Metric("mae", "mean absolute error", mae, True, calibrated=True, has_units=True),
    )
}


def performance(predictions: Predictions, rows: ScoredRows, seed: Seed) -> pd.DataFrame:
    """Return `metric, class, estimate, low, high`, with intervals that resample subjects."""
    predicted, labels = predictions.risks[:, 0], rows.labels

    def statistics(weights: Floats) -> Floats:
        spread = _covariance(predicted, predicted, weights)
        return np.column_stack(
            [
                *(
                    metric.statistic(predictions.risks[None], labels, weights)[0]
                    for metric in NUMBER_METRICS.values()
                ),
                ratio(_covariance(predicted, labels, weights), spread),
                weighted_mean(predicted - labels, weights),
            ]
        )

    draws = resample_subjects(statistics, rows.clusters, rows.weights, seed).T
    names = (*NUMBER_METRICS, "calibration_slope", "mean_error")
    table = [
        (name, None, *percentile_interval(own)) for name, own in zip(names, draws, strict=True)
    ]
    columns = ["metric", "class", "estimate", "low", "high"]
    return pd.DataFrame(table, columns=columns).astype({"class": "str"})


def calibration_table(predicted: Floats, rows: ScoredRows) -> pd.DataFrame:
    """Compare the predicted and the observed mean in up to ten groups, ordered by prediction."""
    table = []
    for group in ranked_groups(predicted):
        shares = rows.weights[group] / rows.weights[group].sum()
        observed = shares @ rows.labels[group]
        # The standard error of a weighted mean, when a family's rows are not independent.
        parts = np.bincount(rows.clusters[group], shares * (rows.labels[group] - observed))
        n = np.unique(rows.clusters[group]).size
        half = Z_95 * np.sqrt(parts @ parts * n / max(n - 1, 1))
        table.append(
            (group.size, shares @ predicted[group], observed, observed - half, observed + half)
        )
    return pd.DataFrame(table, columns=["rows", "predicted", "observed", "low", "high"])
