"""Valuation against pyDVL 0.10, on one core: 467 + 108 simulated rows, 39 features.

A sampled method's cost is mean squared error x CPU seconds. The error is measured against a long
independent run, less that run's own variance, so it includes any bias.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import measure_process, peer_python, run_script, show, simulated_table, timed
from sklearn.naive_bayes import GaussianNB

import cohortlens as cl

N_TRAIN, N_VALID, N_FEATURES = 467, 108, 39
# Model, our method, fits per timed run, pyDVL's estimators, and its seconds for each.
SAMPLED = [
    ("forest", "shapley", 10_000, ["tmc"], 45),
    ("logistic", "shapley", 50_000, ["tmc"], 20),
    ("naive_bayes", "shapley", 3000, ["tmc", "permutation", "stratified", "owen"], 15),
    ("forest", "banzhaf", 1500, ["banzhaf"], 15),
    ("logistic", "banzhaf", 20_000, ["banzhaf"], 5),
]
FIXED = [
    ("forest", "loo", None),
    ("logistic", "loo", None),
    ("forest", "knn", None),
    ("forest", "oob", 1000),
]


def data():
    X, y = simulated_table(N_TRAIN + N_VALID, N_FEATURES, seed=11)
    X = (X - X[:N_TRAIN].mean(axis=0)) / X[:N_TRAIN].std(axis=0)
    return {"X": X[:N_TRAIN], "y": y[:N_TRAIN], "Xv": X[N_TRAIN:], "yv": y[N_TRAIN:]}


def ours(arrays, model, method, budget, seed=0, n_jobs=1):
    model = GaussianNB() if model == "naive_bayes" else model
    X, y, *valid = arrays.values()
    return cl.value_subjects(
        X, y, valid, model=model, method=method, budget=budget, seed=seed, n_jobs=n_jobs
    )


def compare_sampled(arrays, peer):
    for model, method, budget, estimators, seconds in SAMPLED:
        truth = ours(arrays, model, method, 8 * budget, seed=99, n_jobs=-1)

        def cost(values, seconds, truth=truth):
            return (np.mean((values - truth.values) ** 2) - np.mean(truth.stderr**2)) * seconds

        runs = [timed(partial(ours, arrays, model, method, budget, seed)) for seed in range(3)]
        our_cost = np.mean([cost(result.values, taken) for result, taken in runs])
        for estimator in estimators:
            theirs = cost(**peer(model, estimator, seconds, 0))
            yield {
                "model": model,
                "ours": method,
                "pyDVL": estimator,
                "our cost": our_cost,
                "its cost": theirs,
                "ratio": theirs / our_cost,
            }


def compare_fixed(arrays, peer):
    for model, method, budget in FIXED:
        _, seconds = timed(partial(ours, arrays, model, method, budget), repeats=3)
        theirs = peer(model, method, 1, 0)["seconds"]
        yield {
            "model": model,
            "method": method,
            "our seconds": seconds,
            "its seconds": theirs,
            "ratio": theirs / seconds,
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
    arrays = data()
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "data.npz", **arrays)
        peer = partial(run_script, peer_python("pydvl", "pydvl==0.10.0"), "peer_pydvl.py", path)
        show("valuation_sampled", compare_sampled(arrays, peer))
        show("valuation_fixed", compare_fixed(arrays, peer))
    show("valuation_memory", memory())
