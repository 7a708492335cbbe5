"""Trees whose cuts are nobody's own value, and whose leaves each hold five people."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.leaf_risks import leaves_of
from cohortlens.kernels.trees import LEAF, Trees, mean_of
from cohortlens.learners.base import Sample
from cohortlens.learners.survival.leaves import without_small_leaves
from cohortlens.stats.privacy import too_few

_STEPS_PER_SD = 32
_OFF_ROUND = 0.381966  # of a step; measurements are round numbers, and this keeps cuts off them
_NUDGE = 1 / 128  # of the way to the next value
_VISITS_AT_ONCE = 1_000_000  # of rows to trees


def off_rare_values(trees: Trees, rows: Floats, people: Ints) -> Trees:
    """Nudge each cut that equals a value of fewer than five people. No row changes sides."""
    threshold = trees.threshold.copy()
    for feature, column in enumerate(rows.T):
        holders = pd.Series(people).groupby(column).nunique()
        values = holders.index.to_numpy(np.float32)
        cuts = np.flatnonzero(trees.feature == feature)
        cuts = cuts[np.isin(threshold[cuts], values[:-1][too_few(holders)[:-1]])]
        own = threshold[cuts]
        following = values[np.searchsorted(values, own) + 1]
        moved = np.maximum(own + _NUDGE * (following - own), np.nextafter(own, following))
        threshold[cuts] = np.where(moved < following, moved, own)
    return trees._replace(threshold=threshold)


def pruned(trees: Trees, rows: Floats, people: Ints) -> Trees:
    """Round the cuts, and undo those that set apart fewer than five of the `people`.

    Each leaf then gives the mean of what its tree gave the `rows` that fall in it.
    """
    rows = np.ascontiguousarray(rows, np.float32)
    sample = Sample(rows, people, np.ones(len(rows)), 1, people)
    parts = []
    for part in _in_parts(_tidy(trees), max(1, _VISITS_AT_ONCE // len(rows))):
        smaller = _tidy(without_small_leaves(_on_a_grid(part, rows), sample))
        before, after = (leaves_of(each, rows).ravel() for each in (part, smaller))
        sizes = np.bincount(after, minlength=smaller.feature.size).clip(1)
        sums = [np.bincount(after, output[before], sizes.size) for output in part.value.T]
        parts.append(smaller._replace(value=np.column_stack(sums) / sizes[:, None]))
    return sum_of(parts)


def sum_of(ensembles: list[Trees]) -> Trees:
    return mean_of([each._replace(value=each.value * len(ensembles)) for each in ensembles])


def _on_a_grid(trees: Trees, rows: Floats) -> Trees:
    """A grown cut lies midway between two people's values, or on one, and so would give it away."""
    spread = rows.std(axis=0, dtype=float)
    steps = 2.0 ** np.floor(np.log2(np.where(spread > 0, spread, 1) / _STEPS_PER_SD))
    step = steps[trees.feature]
    threshold = (np.floor(trees.threshold / step) + _OFF_ROUND) * step
    return trees._replace(threshold=threshold.astype(np.float32))


def _tidy(trees: Trees) -> Trees:
    """Drop the nodes that no cut leads to, and blank each field that predictions do not read."""
    is_cut = trees.feature != LEAF
    kept = np.zeros(is_cut.size, bool)
    kept[np.concatenate([trees.roots, trees.left[is_cut], trees.right[is_cut]])] = True
    number = np.cumsum(kept, dtype=np.int32) - 1
    return Trees(
        number[trees.roots],
        trees.feature[kept],
        np.where(is_cut, trees.threshold, np.float32(0))[kept],
        number[trees.left * is_cut][kept],
        number[trees.right * is_cut][kept],
        (trees.missing_left & is_cut)[kept],
        np.where(is_cut[:, None], 0, trees.value)[kept],
    )


def _in_parts(trees: Trees, n_trees: int) -> Iterator[Trees]:
    bounds = np.append(trees.roots[::n_trees], trees.feature.size).tolist()
    for place, (first, last) in enumerate(pairwise(bounds)):
        roots = trees.roots[place * n_trees :][:n_trees] - first
        part = Trees(roots, *(array[first:last] for array in trees[1:]))  # type: ignore[arg-type]
        yield part._replace(left=(part.left - first).clip(0), right=(part.right - first).clip(0))
