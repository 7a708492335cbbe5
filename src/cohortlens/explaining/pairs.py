"""Which pairs of features interact in every fold's model, and in the held-out outcomes too.

Folds share most of their training rows, so a chance pattern is often stable between them. And
effects that add up in log-odds interact on any other scale. A pair is therefore confirmed only if
its interaction values predict held-out outcomes beyond any rising curve of a sum of single effects.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats, Ints
from cohortlens.explaining.dependence import is_number
from cohortlens.stats.intervals import CV_VARIANCE_FACTOR

N_FEATURES_PAIRED = 10
N_STRONGEST = 5
FOLDS_EXCUSED = 1
_FALSE_CLAIMS = 0.05
_KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)
_PEOPLE_PER_TERM = 2


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows, each explained by a model that never saw it."""

    features: pd.DataFrame  # those that are paired
    interactions: Floats  # (n_rows, features, features)
    rest: Floats  # the other features' SHAP values, summed
    targets: Floats  # (n_rows, n_outputs): the outputs of a model that is always right
    output: int  # the one that is explained
    weights: Floats
    clusters: Ints
    folds: Ints


def _curve(values: Floats, knots: tuple[float, ...]) -> Floats:
    """Return terms whose weighted sums are the lines that bend at these quantiles."""
    bends = np.unique(np.quantile(values, knots)) if knots else np.empty(0)
    return np.column_stack([values, np.maximum(values[:, None] - bends, 0)])


def _terms(column: pd.Series, knots: tuple[float, ...]) -> Floats:
    if not is_number(column) or not column.count():
        levels = column.value_counts().index[: 1 + len(knots)]
        return np.column_stack([column.isna(), *(column.isin([level]) for level in levels)]) * 1.0
    numbers = column.astype(float)
    filled = numbers.fillna(numbers.median()).clip(*numbers.quantile([0.005, 0.995]))
    return np.column_stack([_curve(filled.to_numpy(), knots), numbers.isna()])


def _axes(terms: Floats) -> Floats:
    """Return orthonormal columns that span the terms, whatever their units."""
    scaled = terms / np.linalg.norm(terms, axis=0).clip(1e-300)
    axes, sizes, _ = np.linalg.svd(scaled, full_matrices=False)
    return np.asarray(axes[:, sizes > 1e-8])


def held_out_z(rows: HeldOut, first: int, second: int) -> float:
    """Return the score test of a pair's interaction values, or NaN with too few people for it."""
    singles = [
        _terms(column, _KNOTS if place in (first, second) else ())
        for place, (_, column) in enumerate(rows.features.items())
    ]
    own_effects = np.einsum("rii->ri", rows.interactions)
    root = np.sqrt(rows.weights)[:, None]
    added = _axes(root * np.column_stack([np.ones(len(root)), rows.rest, own_effects, *singles]))
    sums = added @ (added.T @ (root * rows.targets)) / root
    # The first, the last and the middle output stand for all, since those of a curve are alike.
    links = [_curve(sums[:, own], _KNOTS) for own in sorted({0, sums.shape[1] // 2, rows.output})]
    known = _axes(np.column_stack([added, root * np.hstack(links)]))
    if np.unique(rows.clusters).size < _PEOPLE_PER_TERM * known.shape[1]:
        return np.nan
    both = root * np.column_stack(
        [rows.interactions[:, first, second], rows.targets[:, rows.output]]
    )
    scores = np.bincount(rows.clusters, (both - known @ (known.T @ both)).prod(axis=1))
    variance = CV_VARIANCE_FACTOR * (scores @ scores) / (1 - known.shape[1] / len(root))
    return float(scores.sum() / np.sqrt(variance)) if variance > 0 else np.nan


def strongest_pairs(rows: HeldOut) -> pd.DataFrame:
    """Return the strongest pairs, with their mean absolute index and the evidence for each."""
    first, second = np.triu_indices(rows.features.shape[1], 1)
    sizes = 2 * np.abs(rows.interactions[:, first, second])
    by_fold = pd.DataFrame(sizes).groupby(rows.folds).mean()
    is_strong = (by_fold.rank(axis=1, ascending=False) <= N_STRONGEST) & (by_fold > 1e-12)
    table = pd.DataFrame(
        {
            "feature": rows.features.columns[first],
            "other": rows.features.columns[second],
            "mean_abs_index": sizes.mean(axis=0),
            "folds": is_strong.sum(),
        }
    )
    table = table[table["folds"] > 0].nlargest(N_STRONGEST, "mean_abs_index")
    z = np.array([held_out_z(rows, first[pair], second[pair]) for pair in table.index])
    stable = table["folds"] >= len(by_fold) - FOLDS_EXCUSED
    least = NormalDist().inv_cdf(1 - _FALSE_CLAIMS / first.size)
    return table.assign(held_out_z=z, confirmed=stable & (z > least)).reset_index(drop=True)
