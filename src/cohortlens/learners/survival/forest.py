"""A survival forest: regression trees on log-rank scores, whose leaves hold risks."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cohortlens.arrays import Ints
from cohortlens.kernels.trees import Trees
from cohortlens.learners.base import OneByOne, Parts, Refitter, Sample
from cohortlens.learners.forest import Forest, Grower
from cohortlens.learners.survival.follow_up import InTimeOrder, time_order
from cohortlens.learners.survival.leaves import (
    SurvivalForestModel,
    has_sound_risks,
    with_risks,
    without_small_leaves,
)
from cohortlens.stats.events import COMPETING
from cohortlens.stats.incidence import log_rank_scores
from cohortlens.stats.privacy import LEAST_PEOPLE


@dataclass(frozen=True)
class SurvivalForest(Forest):
    """Trees are cut by the squared error of both causes' log-rank scores."""

    min_leaf: int = 10

    predicts_classes = False

    def fit(self, sample: Sample, state: int) -> SurvivalForestModel:
        sample = InTimeOrder.of(sample).sample
        trees = _ScoreGrower(sample).trees(self, np.arange(len(sample.targets)), state)
        if sample.groups is not None and np.unique(sample.groups).size < sample.groups.size:
            trees = without_small_leaves(trees, sample)
        return with_risks(trees, sample)

    def refitter(self, sample: Sample, queries: Any, winner_only: bool = False) -> Refitter:
        order = time_order(sample.targets)
        rows = replace(sample, features=np.asarray(sample.features, np.float32)).take(order)
        queries = np.ascontiguousarray(queries, np.float32)
        return OneByOne(partial(self._refit, _ScoreGrower(rows), np.argsort(order)), queries)

    def _refit(
        self, grower: "_ScoreGrower", place_of_row: Ints, rows: Ints, state: int
    ) -> SurvivalForestModel:
        rows = np.sort(place_of_row[rows])
        return with_risks(grower.trees(self, rows, state), grower.sample.take(rows))

    def seconds(self, n_rows: Any, n_features: int, n_queries: int) -> Any:
        per_tree = 6e-8 * n_rows + 2e-8 * n_queries
        return 2e-4 + self.n_trees * per_tree + super().seconds(n_rows, n_features, n_queries)

    def unpack(self, parts: Parts, n_features: int, n_outputs: int) -> SurvivalForestModel:
        trees = super().unpack(parts, n_features, n_outputs).trees
        if not has_sound_risks(trees):
            raise ValueError("its risks are not sound")
        return SurvivalForestModel(trees)


class _ScoreGrower(Grower):
    """Grows on a sample in order of time. A subset's scores come from that subset alone."""

    def __init__(self, sample: Sample) -> None:
        n_causes = 2 if np.any(sample.targets["status"] == COMPETING) else 1
        blank = np.zeros((len(sample.targets), n_causes))
        super().__init__(replace(sample, targets=blank, n_outputs=n_causes), of_classes=False)
        self.sample = sample

    def trees(self, forest: Forest, rows: Ints, state: int) -> Trees:
        scores = log_rank_scores(self.sample.targets[rows], self.sample.weights[rows])
        own = copy(self)  # threads share the grower
        own._targets = np.zeros_like(self._targets)
        own._targets[:, rows] = scores.T[: len(self._targets)]
        forest = replace(forest, min_leaf=max(forest.min_leaf, LEAST_PEOPLE))
        return own.grow(forest, rows, state).trees
