"""ComBat (Johnson, Li and Rabinovic, 2007): each batch's shift and scale, by empirical Bayes.

A measure is its mean, plus the effects of covariates, plus its batch's shift, plus noise times its
batch's scale. Each batch's estimates are shrunk towards their average over the measures.
"""

from collections import defaultdict
from typing import NamedTuple, Self

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.stats.metrics import ratio
from cohortlens.stats.privacy import LEAST_PEOPLE

NO_BATCH = -1
_MOST_ROUNDS = 200
_ROUNDING = 1e-9  # a spread below this share of the values' size is no spread


class Combat(NamedTuple):
    """The last axis is the measure. What fewer than five people inform is left neutral."""

    mean: Floats
    slopes: Floats  # per covariate
    shift: Floats  # this and the next: per batch
    scale: Floats

    @classmethod
    def fit(cls, values: Floats, covariates: Floats, batches: Ints, subjects: Ints) -> Self:
        """`values` may have gaps, `covariates` are centred, and rows of `NO_BATCH` take no part."""
        shape = (batches.max() + 1, values.shape[1])
        mean, spread = np.zeros((2, shape[1]))
        slopes = np.zeros((covariates.shape[1], shape[1]))
        counts, means, variances = np.zeros((3, *shape))
        for rows, columns in _patterns(values, batches, subjects):
            own, cells = values[:, columns][rows], np.s_[:, columns]
            slopes[cells] = within_slopes(own, covariates[rows], batches[rows], subjects[rows])
            rest = own - covariates[rows] @ slopes[cells]
            mean[columns] = rest.mean(axis=0)
            counts[cells] = np.bincount(batches[rows], minlength=shape[0])[:, None]
            means[cells] = group_means(rest - mean[columns], batches[rows], shape[0])
            squares = (rest - mean[columns] - means[cells][batches[rows]]) ** 2
            variances[cells] = group_means(squares, batches[rows], shape[0])
            spread[columns] = np.sqrt(squares.mean(axis=0))
        shift, scale = np.zeros(shape), np.ones(shape)
        for batch, known in enumerate((counts > 0) & (spread > _ROUNDING * np.abs(mean))):
            if known.any():
                unit, cell = spread[known], np.s_[batch, known]
                centre, variance = _shrunk(
                    means[cell] / unit, variances[cell] / unit**2, counts[cell]
                )
                shift[cell], scale[cell] = centre * unit, np.sqrt(variance)
        return cls(mean, slopes, shift, scale)

    def expected(self, covariates: Floats) -> Floats:
        """Return the measures of people with these covariates, in an average batch."""
        return np.asarray(self.mean + covariates @ self.slopes)

    def __call__(self, values: Floats, covariates: Floats, batches: Ints) -> Floats:
        """Remove each row's batch effect. Rows of `NO_BATCH` stay as they are."""
        adjusted, rows = values.copy(), batches != NO_BATCH
        expected, own = self.expected(covariates[rows]), batches[rows]
        adjusted[rows] = expected + (values[rows] - expected - self.shift[own]) / self.scale[own]
        return adjusted


def group_means(values: Floats, groups: Ints, n_groups: int) -> Floats:
    """Return (n_groups, n_columns), with zeros for an empty group."""
    sums = np.zeros((n_groups, values.shape[1]))
    np.add.at(sums, groups, values)
    return np.asarray(sums / np.bincount(groups, minlength=n_groups).clip(1)[:, None])


def within_slopes(values: Floats, covariates: Floats, groups: Ints, subjects: Ints) -> Floats:
    """Regress within groups. A covariate that never varies within one gets no effect."""
    inside = covariates - group_means(covariates, groups, groups.max() + 1)[groups]
    usable = np.array(
        [
            min(np.unique(subjects[side]).size for side in (own > noise, own < -noise))
            >= LEAST_PEOPLE
            for own, noise in zip(inside.T, _ROUNDING * np.abs(covariates).max(axis=0), strict=True)
        ],
        bool,
    )
    slopes = np.zeros((covariates.shape[1], values.shape[1]))
    slopes[usable] = np.linalg.lstsq(inside[:, usable], values)[0]
    return slopes


def in_large_groups(groups: Ints, subjects: Ints, among: Bools) -> Bools:
    """Mark the rows `among` these whose group holds at least five of those people."""
    among = among & (groups != NO_BATCH)
    size = subjects.max() + 1
    members = np.unique(groups[among] * size + subjects[among]) // size
    return np.asarray(among & np.isin(groups, np.flatnonzero(np.bincount(members) >= LEAST_PEOPLE)))


def _patterns(values: Floats, batches: Ints, subjects: Ints) -> list[tuple[Bools, list[int]]]:
    """Return the measures that have the same gaps, each group with the rows that inform it."""
    alike = defaultdict(list)
    for column, present in enumerate(~np.isnan(values.T)):
        alike[present.tobytes()].append(column)
    found = (
        (in_large_groups(batches, subjects, np.frombuffer(present, bool)), columns)
        for present, columns in alike.items()
    )
    return [(rows, columns) for rows, columns in found if rows.any()]


def _shrunk(means: Floats, variances: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Return one batch's posterior means and variances, under normal and inverse gamma priors."""
    unbiased = np.where(variances > _ROUNDING, ratio(variances * counts, counts - 1), 1)
    ddof = min(1, means.size - 1)
    centre, centre_spread = means.mean(), means.var(ddof=ddof)
    size, size_spread = unbiased.mean(), unbiased.var(ddof=ddof)
    variance = unbiased
    for _ in range(_MOST_ROUNDS):
        trust, before = centre_spread * counts, variance
        mean = (trust * means + variance * centre) / (trust + variance)
        squares = counts * (variances + (means - mean) ** 2)
        # Multiplied through by the prior's spread, which is zero for a single measure.
        variance = ((squares / 2 + size) * size_spread + size**3) / (
            (counts / 2 + 1) * size_spread + size**2
        )
        if np.abs(variance / before - 1).max() < _ROUNDING:
            break
    return mean, variance
