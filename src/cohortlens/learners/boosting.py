"""XGBoost: with the first paper's settings for classes, and gentler ones for numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost

from cohortlens.arrays import Floats
from cohortlens.learners.base import Model, Parts, Sample
from cohortlens.learners.foreign import CheckedModel, ForeignLearner
from cohortlens.learners.summed_trees import SummedTrees

N_ROUNDS = 100
_SETTINGS = {"eta": 0.3, "max_depth": 6, "subsample": 0.6}
_REGRESSION_SETTINGS = {"eta": 0.05, "max_depth": 3, "subsample": 0.6, "min_child_weight": 5}
# Below this, exact splits (the paper's) are also faster than histograms.
_MOST_ROWS_FOR_EXACT = 1000


@dataclass(frozen=True, eq=False)
class BoostingModel:
    """A fitted booster."""

    native: xgboost.Booster

    def predict(self, features: Any) -> Floats:
        output = np.asarray(self.native.inplace_predict(features), float)
        return np.column_stack([1 - output, output]) if output.ndim == 1 else output


@dataclass(frozen=True, eq=False)
class RegressionBoostingModel:
    """A booster fitted to a number."""

    native: xgboost.Booster

    def predict(self, features: Any) -> Floats:
        return np.asarray(self.native.inplace_predict(features), float)[:, None]


class Boosting(ForeignLearner):
    """Gradient-boosted trees."""

    name = "xgboost"
    is_random = True
    fits_each_class = True

    def fit_dense(self, sample: Sample, state: int) -> Model:
        settings: dict[str, Any] = {**_SETTINGS, "objective": "binary:logistic"}
        if sample.n_outputs > 2:
            settings |= {"objective": "multi:softprob", "num_class": sample.n_outputs}
        return BoostingModel(_train(settings, sample, state))

    def pack(self, model: Any) -> Parts:
        if isinstance(model, SummedTrees):
            return model.packed()
        return {"booster.json": np.frombuffer(model.model.native.save_raw("json"), np.uint8)}

    def unpack(self, parts: Parts, n_features: int, n_outputs: int) -> Model:
        if "roots" in parts:
            return SummedTrees.unpacked(parts, n_features, n_outputs, of_times=False)
        kind = BoostingModel if self.predicts_classes else RegressionBoostingModel
        return CheckedModel(kind(_load(parts)), np.arange(n_outputs), n_outputs, self.name)

    def seconds(self, n_rows: Any, n_features: int, n_queries: int) -> Any:
        return N_ROUNDS * (1e-4 + 3e-8 * n_rows * n_features)


class RegressionBoosting(Boosting):
    """Shallow trees and small steps, since clinical scores are mostly noise."""

    predicts_classes = False

    def fit_dense(self, sample: Sample, state: int) -> Model:
        return RegressionBoostingModel(_train(_REGRESSION_SETTINGS, sample, state))


def _train(settings: dict[str, Any], sample: Sample, state: int) -> xgboost.Booster:
    method = "exact" if len(sample.targets) <= _MOST_ROWS_FOR_EXACT else "hist"
    settings = {**settings, "nthread": 1, "seed": state % 2**31, "tree_method": method}
    rows = xgboost.DMatrix(sample.features, sample.targets, weight=sample.weights, nthread=1)
    return xgboost.train(settings, rows, N_ROUNDS)


def _load(parts: Parts) -> xgboost.Booster:
    return xgboost.Booster({"nthread": 1}, model_file=bytearray(parts["booster.json"]))
