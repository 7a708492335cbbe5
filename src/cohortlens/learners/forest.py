"""Random forests, for classes and for numbers."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cohortlens.arrays import Array, Floats, Ints
from cohortlens.kernels.coalitions import sort_subsets
from cohortlens.kernels.forest import Batch, Recipe, blank_trees, grow_forests
from cohortlens.kernels.gini import Gini
from cohortlens.kernels.nodes import RankedTable, cut_space
from cohortlens.kernels.squared_error import SquaredError
from cohortlens.kernels.trees import LEAF, Trees, by_feature, predict_trees
from cohortlens.learners.base import Learner, Parts, Refitter, Sample, Subsets
from cohortlens.learners.parts import stored_trees


@dataclass(frozen=True, eq=False)
class ForestModel:
    """A fitted forest, whose leaves sum to class probabilities or to predicted numbers."""

    trees: Trees
    gives_probabilities: bool = True

    def predict(self, features: Any) -> Floats:
        return predict_trees(self.trees, np.ascontiguousarray(features, np.float32))

    def importances(self, n_features: int) -> Floats:
        """Return each feature's share of the decrease in impurity, averaged over the trees."""
        cuts = np.flatnonzero(self.trees.feature != LEAF)
        tree = np.searchsorted(self.trees.roots, cuts, "right") - 1
        gain = self.trees.value[cuts, 0]
        # Rounding can take a Gini gain to zero or below. Those of numbers may be of any scale.
        gain = gain.clip(1e-12 if self.gives_probabilities else np.finfo(float).tiny)
        shares = np.bincount(
            self.trees.feature[cuts], gain / np.bincount(tree, gain)[tree], n_features
        )
        return np.asarray(shares / max(shares.sum(), 1))


@dataclass(frozen=True)
class Forest(Learner):
    """Trees as in scikit-learn's `RandomForestClassifier`. Missing values rank above all others."""

    n_trees: int = 50
    max_features: int | None = None  # None is the square root of their number
    bootstrap: bool = True
    min_leaf: int = 1  # distinct rows, however often the bootstrap drew them

    name = "forest"
    is_random = True
    predicts_classes = True

    def fit(self, sample: Sample, state: int) -> ForestModel:
        grower = Grower(sample, self.predicts_classes)
        return grower.grow(self, np.arange(len(sample.targets)), state)

    def refitter(self, sample: Sample, queries: Any, winner_only: bool = False) -> Refitter:
        grower = Grower(sample, self.predicts_classes)
        return _ForestRefitter(self, grower, by_feature(queries), winner_only and grower.of_classes)

    def seconds(self, n_rows: Any, n_features: int, n_queries: int) -> Any:
        per_level = n_rows * (2 + self.features_per_cut(n_features)) + n_queries / 2
        return self.n_trees * 1.8e-9 * (per_level * np.log2(n_rows / self.min_leaf + 1))

    def pack(self, model: ForestModel) -> Parts:
        return model.trees._asdict()

    def unpack(self, parts: Parts, n_features: int, n_outputs: int) -> ForestModel:
        return ForestModel(stored_trees(parts, "", n_features, n_outputs), self.predicts_classes)

    def bag_member(self) -> Self:
        return replace(self, n_trees=1, bootstrap=False)

    def features_per_cut(self, n_features: int) -> int:
        return min(self.max_features or int(np.sqrt(n_features)), n_features)


@dataclass(frozen=True)
class RegressionForest(Forest):
    """Trees cut by squared error. Targets are (n_rows,), or (n_rows, n_outputs)."""

    max_features: int | None = None  # None is a third of their number
    min_leaf: int = 5

    predicts_classes = False

    def features_per_cut(self, n_features: int) -> int:
        return min(self.max_features or max(1, n_features // 3), n_features)


class Grower:
    """A sample ranked once, on whose subsets any number of forests can be grown."""

    def __init__(self, sample: Sample, of_classes: bool = True) -> None:
        self.of_classes = of_classes
        if of_classes:
            # Gini wants rows grouped by class; sorting them once makes that a matter of order.
            order = np.argsort(sample.targets, kind="stable")
            self._targets: Array = sample.targets[order].astype(np.uint32)
        else:
            order = np.arange(len(sample.targets))
            by_output = sample.targets.reshape(order.size, sample.n_outputs).T
            self._targets = np.array(by_output, float, order="C")
        self._place_of_row = np.argsort(order).astype(np.uint32)
        self._weights = sample.weights[order] if sample.weighted else np.empty(0)
        values = by_feature(np.asarray(sample.features)[order])
        values[np.isnan(values)] = np.inf
        ranks = np.empty(values.shape, np.uint32)
        levels = np.zeros_like(values)
        n_levels = np.empty(len(values), np.int64)
        for feature, column in enumerate(values):
            distinct, ranks[feature] = np.unique(column, return_inverse=True)
            levels[feature, : distinct.size], n_levels[feature] = distinct, distinct.size
        self._table = RankedTable(values, ranks, levels, n_levels, sample.n_outputs)

    def grow(self, forest: Forest, rows: Ints, state: int) -> ForestModel:
        """Grow and keep one forest on `rows`."""
        table = self._table
        room = blank_trees(forest.n_trees, forest.n_trees * 2 * len(rows), table.n_outputs)
        no_queries = np.empty((len(table.values), 0), np.float32)
        batch = self._batch(Subsets.of([rows]), np.array([state], np.uint64), no_queries)
        _, n_nodes = self._run(forest, batch, room, winner_only=False)
        trees = Trees(room.roots, *(array[:n_nodes].copy() for array in room[1:]))  # type: ignore[arg-type]
        return ForestModel(trees._replace(value=trees.value / forest.n_trees), self.of_classes)

    def vote(
        self, forest: Forest, subsets: Subsets, states: Ints, queries: Floats, winner_only: bool
    ) -> Floats:
        """Return each forest's predictions for `queries` (n_features, n_queries)."""
        no_room = blank_trees(0, 0, self._table.n_outputs)
        votes, _ = self._run(forest, self._batch(subsets, states, queries), no_room, winner_only)
        votes /= forest.n_trees
        return votes

    def _batch(self, subsets: Subsets, states: Ints, queries: Floats) -> Batch:
        rows = sort_subsets(subsets.members, subsets.offsets, self._place_of_row)
        return Batch(rows, subsets.offsets, states, self._weights, queries)

    def _run(
        self, forest: Forest, batch: Batch, room: Trees, winner_only: bool
    ) -> tuple[Floats, int]:
        n_features = len(self._table.values)
        recipe = Recipe(
            n_trees=forest.n_trees,
            max_features=forest.features_per_cut(n_features),
            bootstrap=forest.bootstrap,
            keep_trees=room.roots.size > 0,
            winner_only=winner_only,
        )
        kind = Gini if self.of_classes else SquaredError
        criterion = kind.of(self._targets, self._table.n_outputs)
        space = cut_space(self._table, criterion, int(forest.min_leaf))
        return grow_forests(self._table, recipe, batch, space, room)


@dataclass(frozen=True, eq=False)
class _ForestRefitter:
    forest: Forest
    grower: Grower
    queries: Floats
    winner_only: bool

    def __call__(self, subsets: Subsets, states: Ints) -> Floats:
        return self.grower.vote(self.forest, subsets, states, self.queries, self.winner_only)
