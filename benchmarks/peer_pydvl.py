"""Run one pyDVL valuation. This runs in pyDVL's own environment, which has NumPy 1."""

import json
import sys
import time

import numpy as np
from harness import CLASSIFIERS
from pydvl import valuation as dvl
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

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


def owen_sampler(seed):
    """Go round the subjects. By default it finishes each in turn, and a timed run reaches few."""
    return dvl.AntitheticOwenSampler(
        dvl.UniformOwenStrategy(1, seed=seed),
        n_samples_inner=1,
        index_iteration=dvl.SequentialIndexIteration,
        seed=seed,
    )


def main(path, model, method, seconds, seed):
    data = np.load(path)
    train, valid = dvl.Dataset(data["X"], data["y"]), dvl.Dataset(data["Xv"], data["yv"])
    empty = np.bincount(data["yv"]).max() / len(data["yv"])
    scorer = dvl.SupervisedScorer(
        lambda fit, X, y: np.mean(fit.predict(X) == y), valid, default=empty
    )
    utility = dvl.ModelUtility(
        TwoClassesOrNothing(clone(MODELS[model])),
        scorer,
        show_warnings=False,
        clone_before_fit=False,
    )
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
    print(json.dumps({"values": values.tolist(), "seconds": seconds, "reached": reached}))


if __name__ == "__main__":
    main(*sys.argv[1:])
