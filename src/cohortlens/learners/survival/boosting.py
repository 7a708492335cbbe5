"""XGBoost on Cox's partial likelihood, once for the event and once for its competitor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost

from cohortlens.arrays import Floats
from cohortlens.kernels.cox import Cause, baseline_at, incidences, partial_likelihood
from cohortlens.learners.base import Learner, Parts, Refitter, Sample
from cohortlens.learners.foreign import ForeignRefitter
from cohortlens.learners.parts import stored_baselines
from cohortlens.learners.summed_trees import SummedTrees
from cohortlens.learners.survival.follow_up import InTimeOrder, times_of
from cohortlens.stats.privacy import LEAST_PEOPLE

N_ROUNDS = 100
_SETTINGS = {
    "eta": 0.05,
    "max_depth": 2,
    "lambda": 70,  # in subjects; without it, a few hundred give risks that are too extreme
    "subsample": 0.6,
    "colsample_bynode": 0.5,
    "min_child_weight": LEAST_PEOPLE - 0.01,  # a sum of shares, which are rounded
    "base_score": 0.0,
    "max_bin": 64,
    "nthread": 1,
}
_FILES = ("event.json", "competing.json")


@dataclass(frozen=True, eq=False)
class BoostedCoxModel:
    """Per cause: a booster of log hazards, and cumulative hazards (2, n_times) where it gives 0."""

    boosters: list[xgboost.Booster]
    baselines: Floats

    @property
    def event_booster(self) -> xgboost.Booster:
        return self.boosters[0]

    def predict(self, features: Any) -> Floats:
        log_hazards = np.stack([_log_hazards(booster, features) for booster in self.boosters])
        return incidences(log_hazards, self.baselines)


class BoostedCox(Learner):
    """Shallow trees and small steps. XGBoost's own Cox loss leaves weights out of its risk sets."""

    name = "xgboost"
    is_random = True

    def fit(self, sample: Sample, state: int) -> BoostedCoxModel:
        data = InTimeOrder.of(sample)
        features, groups = data.sample.features, data.sample.groups
        shares = np.ones(len(features))
        if groups is not None:
            _, subjects, sizes = np.unique(groups, return_inverse=True, return_counts=True)
            shares = 1 / sizes[subjects]
        rows = xgboost.DMatrix(features, nthread=1)
        boosters = [_boost(rows, cause, shares, int(state)) for cause in data.causes]
        baselines = [
            baseline_at(times_of(sample), _log_hazards(booster, features), cause)
            for booster, cause in zip(boosters, data.causes, strict=True)
        ]
        return BoostedCoxModel(boosters, np.array(baselines))

    def refitter(self, sample: Sample, queries: Any, winner_only: bool = False) -> Refitter:
        return ForeignRefitter(self.fit, sample, queries)

    def seconds(self, n_rows: Any, n_features: int, n_queries: int) -> Any:
        return N_ROUNDS * (4e-4 + 1e-8 * n_rows * n_features)

    def pack(self, model: BoostedCoxModel | SummedTrees) -> Parts:
        if isinstance(model, SummedTrees):
            return model.packed()
        files = (np.frombuffer(booster.save_raw("json"), np.uint8) for booster in model.boosters)
        return {"baselines": model.baselines, **dict(zip(_FILES, files, strict=True))}

    def unpack(
        self, parts: Parts, n_features: int, n_outputs: int
    ) -> BoostedCoxModel | SummedTrees:
        if "roots" in parts:
            return SummedTrees.unpacked(parts, n_features, n_outputs, of_times=True)
        boosters = [
            xgboost.Booster({"nthread": 1}, model_file=bytearray(parts[name])) for name in _FILES
        ]
        if any(booster.num_features() != n_features for booster in boosters):
            raise ValueError("its trees are for other features")
        return BoostedCoxModel(boosters, stored_baselines(parts, "baselines", n_outputs))


def _boost(rows: xgboost.DMatrix, cause: Cause, shares: Floats, state: int) -> xgboost.Booster:
    """A row's curvature is given as its share of a subject, so that XGBoost counts subjects.

    The gradients are scaled to match, which makes a step Newton's for a leaf of average hazard.
    """
    events = cause.weights @ cause.happened
    scale = shares.sum() / events if events else 0.0
    booster = xgboost.Booster({**_SETTINGS, "seed": state % 2**31}, [rows])
    for step in range(N_ROUNDS if events else 1):
        scores = booster.predict(rows, output_margin=True, training=True).astype(float)
        expected = partial_likelihood(scores, cause)[1]
        gradients = scale * cause.weights * (expected - cause.happened)
        booster.boost(rows, step, grad=gradients, hess=shares)
    return booster.reset()


def _log_hazards(booster: xgboost.Booster, features: Any) -> Floats:
    return np.asarray(booster.inplace_predict(features, predict_type="margin"), float)
