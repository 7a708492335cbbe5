"""XGBoost with the first paper's settings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost

from cohortlens.arrays import Floats
from cohortlens.learners.base import Parts, Sample
from cohortlens.learners.foreign import CheckedModel, ForeignLearner

N_ROUNDS = 100
_SETTINGS = {"eta": 0.3, "max_depth": 6, "subsample": 0.6, "nthread": 1}
# Below this, exact splits (the paper's) are also faster than histograms.
_MOST_ROWS_FOR_EXACT = 1000


@dataclass(frozen=True, eq=False)
class BoostingModel:
    """A fitted booster."""

    native: xgboost.Booster

    def predict(self, features: Any) -> Floats:
        output = np.asarray(self.native.inplace_predict(features), float)
        return np.column_stack([1 - output, output]) if output.ndim == 1 else output


class Boosting(ForeignLearner):
    """Gradient-boosted trees."""

    name = "xgboost"
    is_random = True

    def fit_dense(self, sample: Sample, state: int) -> BoostingModel:
        settings: dict[str, Any] = {
            **_SETTINGS,
            "seed": state % 2**31,
            "objective": "binary:logistic",
        }
        settings["tree_method"] = "exact" if len(sample.targets) <= _MOST_ROWS_FOR_EXACT else "hist"
        if sample.n_outputs > 2:
            settings |= {"objective": "multi:softprob", "num_class": sample.n_outputs}
        rows = xgboost.DMatrix(sample.features, sample.targets, weight=sample.weights, nthread=1)
        return BoostingModel(xgboost.train(settings, rows, N_ROUNDS))

    def pack(self, model: Any) -> Parts:
        return {"booster.json": bytes(model.model.native.save_raw("json"))}

    def unpack(self, parts: Parts, n_features: int, n_classes: int) -> CheckedModel:
        booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(parts["booster.json"]))
        return CheckedModel(BoostingModel(booster), np.arange(n_classes), n_classes, self.name)

    def seconds(self, n_rows: Any, n_features: int, n_queries: int) -> Any:
        return N_ROUNDS * (1e-4 + 3e-8 * n_rows * n_features)
