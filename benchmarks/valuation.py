"""Valuation against pyDVL 0.10, on one core and simulated rows, 108 of them for validation.

A sampled method's cost is mean squared error x CPU seconds. The error is measured against a long
independent run, less that run's own variance, so it includes any bias. The product is only fair to
a run that reached every subject, so the table gives that share.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import CLASSIFIERS, measure_process, peer_python, run_script, show, timed
from made_up import simulated_table

import cohortlens as cl

N_VALID = 108
PAPER, SMALL, WIDE = (467, 39), (100, 5), (200, 1000)  # training rows and features
ALL_ESTIMATORS = ["tmc", "permutation", "stratified", "owen"]
# Shape, model, our method, fits per timed run, pyDVL's estimators, and its seconds for each.
SAMPLED = [
    (PAPER, "forest", "shapley", 20_000, ["tmc"], 180),
    (PAPER, "logistic", "shapley", 50_000, ["tmc"], 30),
    (PAPER, "naive_bayes", "shapley", 4000, ALL_ESTIMATORS, 15),
    (PAPER, "svc", "shapley", 5000, ["tmc", "permutation"], 30),
    (PAPER, "tree", "shapley", 2000, ["tmc", "permutation"], 15),
    (PAPER, "forest", "banzhaf", 1500, ["banzhaf"], 15),
    (PAPER, "logistic", "banzhaf", 20_000, ["banzhaf"], 5),
    (SMALL, "forest", "shapley", 10_000, ["tmc"], 20),
    (SMALL, "logistic", "shapley", 50_000, ["tmc"], 5),
    (WIDE, "forest", "shapley", 4000, ["tmc"], 20),
    (WIDE, "logistic", "shapley", 20_000, ["tmc"], 10),
]
FIXED = [
    ("forest", "loo", None),
    ("logistic", "loo", None),
    ("forest", "knn", None),
    ("forest", "oob", 1000),
]


def data(n_train=PAPER[0], n_features=PAPER[1]):
    X, y = simulated_table(n_train + N_VALID, n_features, seed=11)
    X = (X - X[:n_train].mean(axis=0)) / X[:n_train].std(axis=0)
    return {"X": X[:n_train], "y": y[:n_train], "Xv": X[n_train:], "yv": y[n_train:]}


def theirs(arrays, model, estimator, seconds):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "data.npz", **arrays)
        python = peer_python("pydvl", "pydvl==0.10.0")
        return run_script(python, "peer_pydvl.py", path, model, estimator, seconds, 0)


def ours(arrays, model, method, budget, seed=0, n_jobs=1):
    model = CLASSIFIERS.get(model, model)
    X, y, *valid = arrays.values()
    return cl.value_subjects(
        X, y, valid, model=model, method=method, budget=budget, seed=seed, n_jobs=n_jobs
    )


def error(values, truth):
    return np.mean((np.array(values) - truth.values) ** 2) - np.mean(truth.stderr**2)


def compare_sampled():
    for shape, model, method, budget, estimators, seconds in SAMPLED:
        arrays = data(*shape)
        truth = ours(arrays, model, method, 6 * budget, seed=99, n_jobs=-1)
        runs = [timed(partial(ours, arrays, model, method, budget, seed)) for seed in range(3)]
        our_cost = np.mean([error(result.values, truth) * taken for result, taken in runs])
        for estimator in estimators:
            peer = theirs(arrays, model, estimator, seconds)
            its_cost = error(peer["values"], truth) * peer["seconds"]
            yield {
                "rows x features": "{} x {}".format(*shape),
                "model": model,
                "pyDVL": estimator,
                "reached": peer["reached"],
                "our cost": our_cost,
                "its cost": its_cost,
                "ratio": its_cost / our_cost,
            }


def compare_fixed():
    arrays = data()
    for model, method, budget in FIXED:
        _, own = timed(partial(ours, arrays, model, method, budget), repeats=3)
        peer = theirs(arrays, model, method, 1)["seconds"]
        yield {
            "model": model,
            "method": method,
            "our seconds": own,
            "its seconds": peer,
            "ratio": peer / own,
        }


def memory():
    for model, budget in (
        ("forest", 2000),
        ("forest", 20_000),
        ("logistic", 20_000),
        ("logistic", 500_000),
    ):
        call = f"import valuation as v; v.ours(v.data(), {model!r}, 'shapley', {budget})"
        yield {"model": model, "budget": budget, "peak MB": measure_process("-c", call)[1]}


def main():
    show("valuation_sampled", compare_sampled())
    show("valuation_fixed", compare_fixed())
    show("valuation_memory", memory())
