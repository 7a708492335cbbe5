"""Run one pyDVL valuation. This runs in pyDVL's own environment, which has NumPy 1."""

import json
import sys
import time

import numpy as np
from harness import CLASSIFIERS
from pydvl import valuation as dvl
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsClassifier
from sksurv.ensemble import RandomSurvivalForest
from sksurv.metrics import concordance_index_ipcw
from sksurv.util import Surv

MODELS = {
    "forest": RandomForestClassifier(50),
    "logistic": LogisticRegression(solver="liblinear"),
    **CLASSIFIERS,
}


class TwoClassesOrNothing(ClassifierMixin, BaseEstimator):
    """Fails on one class, so that pyDVL gives the empty score there and plays our game."""

    def __init__(self, model):
        self.model = model

    def fit(self, X, y):
        if y.min() == y.max():
            raise ValueError("one class")
        self.model.fit(X, y)
        return self

    def predict(self, X):
        return self.model.predict(X)


class SurvivalForest(BaseEstimator):
    """scikit-survival's forest. pyDVL takes only plain labels, so a censored time is negative."""

    def fit(self, X, y):
        self.model_ = RandomSurvivalForest(50, min_samples_leaf=10, low_memory=True)
        self.model_.fit(X, Surv.from_arrays(y > 0, np.abs(y)))
        return self

    def predict(self, X):
        return self.model_.predict(X)


def game(outcome, model, valid_labels):
    """Return the model, its score, and the score of a coalition that cannot be fitted."""
    if outcome == "number":
        forest = RandomForestRegressor(50, max_features=1 / 3, min_samples_leaf=5)
        return forest, r2_score, 0.0
    if outcome == "time":
        labels = Surv.from_arrays(valid_labels > 0, np.abs(valid_labels))
        until = np.quantile(np.abs(valid_labels), 0.9)
        return (
            SurvivalForest(),
            lambda _, scores: concordance_index_ipcw(labels, labels, scores, until)[0],
            0.5,
        )
    empty = np.bincount(valid_labels).max() / len(valid_labels)
    return TwoClassesOrNothing(clone(MODELS[model])), lambda y, told: np.mean(told == y), empty


def owen_sampler(seed):
    """Go round the subjects. By default it finishes each in turn, and a timed run reaches few."""
    return dvl.AntitheticOwenSampler(
        dvl.UniformOwenStrategy(1, seed=seed),
        n_samples_inner=1,
        index_iteration=dvl.SequentialIndexIteration,
        seed=seed,
    )


def main(path, outcome, model, method, seconds, seed):
    data = np.load(path)
    train, valid = dvl.Dataset(data["X"], data["y"]), dvl.Dataset(data["Xv"], data["yv"])
    estimator, score, empty = game(outcome, model, data["yv"])
    scorer = dvl.SupervisedScorer(lambda fit, X, y: score(y, fit.predict(X)), valid, default=empty)
    utility = dvl.ModelUtility(estimator, scorer, show_warnings=False, clone_before_fit=False)
    dvl.stopping.time = time.process_time  # so that its limit is in CPU seconds too
    start = time.process_time()
    limit = {"is_done": dvl.MaxTime(float(seconds)), "seed": int(seed)}
    valuations = {
        "tmc": lambda: dvl.TMCShapleyValuation(utility, **limit),
        "permutation": lambda: dvl.TMCShapleyValuation(utility, dvl.NoTruncation(), **limit),
        "stratified": lambda: dvl.StratifiedShapleyValuation(utility, **limit),
        "owen": lambda: dvl.ShapleyValuation(utility, owen_sampler(int(seed)), limit["is_done"]),
        "banzhaf": lambda: dvl.MSRBanzhafValuation(utility, batch_size=16, **limit),
        "loo": lambda: dvl.LOOValuation(utility),
        "knn": lambda: dvl.KNNShapleyValuation(KNeighborsClassifier(5), valid, progress=False),
        "oob": lambda: dvl.DataOOBValuation(RandomForestClassifier(1000).fit(data["X"], data["y"])),
    }
    result = valuations[method]().fit(train).result
    values = np.zeros(len(train))
    values[result.indices] = result.values
    seconds, reached = time.process_time() - start, np.sum(result.counts > 0) / len(train)
    variance = float(np.mean(result.variances / np.maximum(result.counts, 1)))
    found = {"seconds": seconds, "reached": reached, "variance": variance}
    print(json.dumps(found | {"values": values.tolist(), "updates": int(result.counts.min())}))


if __name__ == "__main__":
    main(*sys.argv[1:])
