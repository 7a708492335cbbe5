"""Fill training rows' gaps with values that a forest cannot tell from measured ones.

A median would mark the rows that lacked a score, and a draw from everyone would make them look
inconsistent. Either way the forest would learn who tends to lack it.
"""

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints

_LEAST_DONORS = 5
_FEW_LEVELS = 10
_BLUR = 0.03  # as a share of the ranks


def standardised(rows: Floats, among: Ints | slice = slice(None)) -> Floats:
    """Centre and scale each column by its values `among` some rows. Gaps become zero."""
    fitted = rows[among]
    counts = np.maximum(np.sum(~np.isnan(fitted), axis=0), 1)
    centred = np.nan_to_num(rows - np.nansum(fitted, axis=0) / counts)
    spread = np.sqrt(np.sum(centred[among] ** 2, axis=0) / counts)
    return np.asarray(
        centred / np.where(spread > 1e-9 * np.abs(centred).max(axis=0), spread, np.inf)
    )


def _from_nearest(
    rows: Floats, scaled: Floats, wanted: Bools, least: int, generator: np.random.Generator
) -> Floats:
    """Return the rows' nearest values for the `wanted` cells, or NaN if too few rows have one."""
    gaps, takers = np.isnan(rows), np.flatnonzero(wanted.any(axis=1))
    # Squared distances on what the taker has, less a constant. A donor's gap counts as expected.
    distances = ~gaps[takers] @ (scaled**2 + gaps).T - 2 * scaled[takers] @ scaled.T
    distances += 1e-6 * generator.random(distances.shape, np.float32)  # or ties share one donor
    found = np.full(rows.shape, np.nan)
    for column in np.flatnonzero(wanted.any(axis=0) & (np.sum(~gaps, axis=0) >= least)):
        own = wanted[takers, column]
        donors = (distances[own] + np.where(gaps[:, column], np.inf, 0)).argmin(axis=1)
        found[takers[own], column] = rows[donors, column]
    return found


def _blurred(values: Floats, measured: Floats, generator: np.random.Generator) -> Floats:
    """Move copies a few ranks among the `measured` values. A repeated value would stand out."""
    ordered = np.sort(measured)
    if np.count_nonzero(np.diff(ordered)) < _FEW_LEVELS:
        return values
    ranks = generator.uniform(*(np.searchsorted(ordered, values, end) for end in ("left", "right")))
    ranks = np.abs(ranks + generator.normal(0, _BLUR * ordered.size, values.size))
    return np.asarray(ordered[np.minimum(ranks, 2 * ordered.size - ranks).astype(int)])


def filled(rows: Floats, labels: Ints, generator: np.random.Generator) -> Floats:
    """Give each gap the value of the most similar row of its class that has one.

    Where hardly any has, the donor is of any class. A column without values becomes constant.
    """
    gaps = np.isnan(rows)
    if not gaps.any():
        return rows
    scaled, result = standardised(rows), rows.copy()
    for label in np.unique(labels):
        own = labels == label
        copies = _from_nearest(rows[own], scaled[own], gaps[own], _LEAST_DONORS, generator)
        result[own] = np.where(gaps[own], copies, rows[own])
    if (left := np.isnan(result)).any():
        result[left] = _from_nearest(rows, scaled, left, 1, generator)[left]
    for values, lacking in zip(result.T, gaps.T, strict=True):
        if lacking.any():
            values[lacking] = _blurred(values[lacking], values[~lacking], generator)
    return np.nan_to_num(result)
