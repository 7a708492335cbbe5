"""Boosted trees as plain arrays, which is how an export holds XGBoost's."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cohortlens.arrays import Floats
from cohortlens.kernels.cox import incidences
from cohortlens.kernels.trees import Trees, predict_trees
from cohortlens.learners.base import Parts
from cohortlens.learners.blend.links import link_for
from cohortlens.learners.parts import stored_baselines, stored_trees
from cohortlens.stats.events import CAUSES


@dataclass(frozen=True, eq=False)
class SummedTrees:
    """The leaves sum to log-odds or a number, or beside `baselines` to each cause's log hazard."""

    trees: Trees
    n_outputs: int
    baselines: Floats | None = None

    def scores(self, features: Any) -> Floats:
        return predict_trees(self.trees, np.ascontiguousarray(features, np.float32))

    def predict(self, features: Any) -> Floats:
        if self.baselines is None:
            return link_for(self.n_outputs).outputs(self.scores(features))
        return incidences(np.ascontiguousarray(self.scores(features).T), self.baselines)

    def packed(self) -> Parts:
        hazards = {} if self.baselines is None else {"baselines": self.baselines}
        return self.trees._asdict() | hazards

    @classmethod
    def unpacked(cls, parts: Parts, n_features: int, n_outputs: int, of_times: bool) -> Self:
        n_scores = len(CAUSES) if of_times else link_for(n_outputs).n_scores
        trees = stored_trees(parts, "", n_features, n_scores)
        baselines = stored_baselines(parts, "baselines", n_outputs) if of_times else None
        return cls(trees, n_outputs, baselines)
