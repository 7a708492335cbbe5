"""Made-up twins of the visits, with their severity and correlations but no subtypes."""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.optimize import isotonic_regression

from cohortlens.arrays import Floats, Ints
from cohortlens.learners.filling import filled
from cohortlens.seeds import Seed

N_REFERENCES = 19  # so that beating them all has a chance of 1 in 20
_MOST_PER_CLASS = 400
_FEW_LEVELS = 10
_N_QUANTILES = 40


class References(NamedTuple):
    """What the forests made of some real rows (set 0) and of each set of their twins."""

    vectors: Floats  # (n_sets, n_rows, n_values), with NaN for a missing feature
    labels: Ints  # (n_rows,)
    predicted: Ints  # (n_sets, n_rows)


def rows_to_twin(candidates: Ints, labels: Ints, seed: Seed) -> Ints:
    shuffled = seed.generator().permutation(candidates)
    return np.concatenate(
        [shuffled[labels[shuffled] == label][:_MOST_PER_CLASS] for label in np.unique(labels)]
    )


def single_peaked(column: Floats) -> Floats:
    """Return the sorted values, moved along their own grid as little as one peak needs."""
    ordered, levels = np.sort(column), np.unique(column)
    if levels.size <= _FEW_LEVELS:
        return ordered
    places = np.linspace(0, 1, min(_N_QUANTILES, column.size // 4) + 2)
    gaps = np.diff(np.quantile(ordered, places))
    # One peak means that the gaps between quantiles shrink and then grow.
    fits = [
        np.concatenate(
            [
                isotonic_regression(gaps[:peak], increasing=False).x,
                isotonic_regression(gaps[peak:]).x,
            ]
        )
        for peak in range(1, gaps.size)
    ]
    knots = np.cumsum([ordered[0], *min(fits, key=lambda fit: np.sum((fit - gaps) ** 2))])
    smooth = np.interp(np.linspace(0, 1, column.size), places, knots)
    step = np.diff(levels).min()
    return np.asarray(levels[0] + np.round((smooth - levels[0]) / step) * step)


def twins(rows: Floats, labels: Ints, seed: Seed) -> Floats:
    """Return (N_REFERENCES, n_rows, n_columns).

    Each twin keeps its row's class and severity, the direction in which the classes differ most.
    The rest is redrawn from one Gaussian copula per class, with single-peaked margins. It has its
    row's gaps too, so that whatever they do to the real vectors they also do to these.
    """
    generator, gaps = seed.generator(), np.isnan(rows)
    rows = filled(rows, labels, (seed / "gaps").generator())
    result = np.empty((N_REFERENCES, *rows.shape))
    scaled = (rows - rows.mean(axis=0)) / np.maximum(rows.std(axis=0), 1e-12)
    class_means = np.stack([scaled[labels == label].mean(axis=0) for label in np.unique(labels)])
    severity = (
        scaled @ np.linalg.svd(class_means - class_means.mean(axis=0), full_matrices=False)[2][0]
    )
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        scores = stats.norm.ppf(stats.rankdata(rows[members], axis=0) / (members.size + 1))
        design = np.column_stack([np.ones(members.size), severity[members]])
        trend = design @ np.linalg.lstsq(design, scores)[0]
        _, sizes, axes = np.linalg.svd(
            (scores - trend) / np.sqrt(members.size), full_matrices=False
        )
        drawn = (
            trend + generator.normal(size=(N_REFERENCES, members.size, sizes.size)) * sizes @ axes
        )
        margins = np.column_stack([single_peaked(column) for column in rows[members].T])
        result[:, members] = np.take_along_axis(
            margins[None], drawn.argsort(axis=1).argsort(axis=1), axis=1
        )
    return np.where(gaps, np.nan, result)
