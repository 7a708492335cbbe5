"""Turn any grown trees into a survival forest, by giving each leaf its subjects' risks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.kernels.leaf_risks import Departures, leaf_risks, leaves_of
from cohortlens.kernels.trees import LEAF, Trees
from cohortlens.learners.base import Sample
from cohortlens.learners.forest import ForestModel
from cohortlens.learners.survival.follow_up import times_of
from cohortlens.stats.events import CENSORED, EVENT
from cohortlens.stats.privacy import LEAST_PEOPLE


@dataclass(frozen=True, eq=False)
class SurvivalForestModel(ForestModel):
    """Leaves sum to the mean of the risks on the grid, and then to each of those risks."""

    gives_probabilities: bool = False

    def predict(self, features: Any) -> Floats:
        return np.minimum(super().predict(features), 1)  # which rounding may just exceed

    def with_outputs(self, places: Any) -> "SurvivalForestModel":
        """Return the forest that gives only these of its outputs."""
        return SurvivalForestModel(self.trees._replace(value=self.trees.value.take(places, axis=1)))


def with_risks(trees: Trees, sample: Sample) -> SurvivalForestModel:
    """Fill the leaves from all rows of `sample`, which are in order of time."""
    labels, times = sample.targets, times_of(sample)
    departures = Departures(
        labels["status"] == EVENT,
        labels["status"] == CENSORED,
        np.array(sample.weights, float),
        np.searchsorted(times, labels["time"]),
    )
    value = leaf_risks(trees, _leaves(trees, sample), departures, times.size)
    cuts = trees.feature != LEAF
    value[cuts, 0] = trees.value[cuts, 0]  # their gains, for the importances
    return SurvivalForestModel(trees._replace(value=value))


def has_sound_risks(trees: Trees) -> bool:
    """Return whether stored leaves can only give risks that start from zero and never fall."""
    at_leaves = trees.value[trees.feature == LEAF]
    return bool(np.isfinite(at_leaves).all() and np.all(np.diff(at_leaves[:, 1:], prepend=0) >= 0))


def without_small_leaves(trees: Trees, sample: Sample) -> Trees:
    """Undo each cut that sets apart too few of the sample's groups, however many rows they have."""
    if sample.groups is None:
        return trees
    names, groups = np.unique(sample.groups, return_inverse=True)
    while True:
        visits = np.unique(_leaves(trees, sample).astype(np.int64) * names.size + groups)
        counts = np.bincount(visits // names.size, minlength=trees.feature.size)
        small = (trees.feature == LEAF) & (counts < LEAST_PEOPLE)
        parents = np.flatnonzero((trees.feature != LEAF) & (small[trees.left] | small[trees.right]))
        if parents.size == 0:
            return trees
        trees = _without_cuts(trees, parents, small[trees.left[parents]])


def _without_cuts(trees: Trees, parents: Ints, keeps_right: Bools) -> Trees:
    """Put one child in the place of each of `parents`, whose other child is a leaf."""
    source, kept = np.arange(trees.feature.size), np.ones(trees.feature.size, bool)
    kept[trees.left[parents]] = kept[trees.right[parents]] = False
    heirs = np.where(keeps_right, trees.right[parents], trees.left[parents])
    for parent, heir in zip(parents[::-1], heirs[::-1], strict=True):  # an heir may be a parent
        source[parent] = source[heir]
    number, source = np.cumsum(kept, dtype=np.int32) - 1, source[kept]
    return Trees(
        number[trees.roots],
        trees.feature[source],
        trees.threshold[source],
        number[trees.left[source]],
        number[trees.right[source]],
        trees.missing_left[source],
        trees.value[source],
    )


def _leaves(trees: Trees, sample: Sample) -> Ints:
    return leaves_of(trees, np.ascontiguousarray(sample.features, np.float32))
