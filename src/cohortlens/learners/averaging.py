"""A forest that averages over what a row lacks."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cohortlens.arrays import Floats
from cohortlens.kernels.gaps import predict_over_gaps
from cohortlens.kernels.trees import by_feature
from cohortlens.learners.forest import ForestModel


@dataclass(frozen=True, eq=False)
class AveragingForest(ForestModel):
    """Predicts a row with gaps by its mean over the `background` rows, each filling all of them."""

    background: Floats = field(kw_only=True)  # which has no gaps

    def predict(self, features: Any) -> Floats:
        rows = np.ascontiguousarray(features, np.float32)
        outputs, incomplete = super().predict(rows), np.isnan(rows).any(axis=1)
        if incomplete.any():
            outputs[incomplete] = predict_over_gaps(
                self.trees, rows[incomplete], by_feature(self.background)
            )
        return outputs
