"""Valuation against pyDVL 0.10, on one core, with 108 rows for validation.

A sampled method's cost is mean squared error x CPU seconds. The error is measured against a long
independent run, less that run's own variance, so it includes any bias. The product is only fair to
a run that reached every subject, so the table gives that share. `python valuation.py real` runs the
public tables alone.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import CLASSIFIERS, measure_process, peer_python, run_script, show, timed
from made_up import PUBLIC_DATA, simulated_table
from sklearn.datasets import load_diabetes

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


def standardised(X, y, n_train):
    X = (X - X[:n_train].mean(axis=0)) / X[:n_train].std(axis=0)
    return {"X": X[:n_train], "y": y[:n_train], "Xv": X[n_train:], "yv": y[n_train:]}


def data(n_train=PAPER[0], n_features=PAPER[1]):
    return standardised(*simulated_table(n_train + N_VALID, n_features, seed=11), n_train)


def real_tables():
    """Yield a name, its outcome, and arrays. A censored time is negative."""

    def drawn(features, labels, n_train):
        rows = np.random.default_rng(0).permutation(len(labels))[: n_train + N_VALID]
        X = pd.get_dummies(pd.DataFrame(features), drop_first=True).astype(float)
        X = X.fillna(X.median()).to_numpy()[rows]
        return standardised(X[:, X[:n_train].std(axis=0) > 0], np.asarray(labels)[rows], n_train)

    wind = pd.read_csv(PUBLIC_DATA / "wind/wind.csv")
    yield "wind", "class", drawn(wind.iloc[:, :-1], pd.factorize(wind.iloc[:, -1])[0], 467)
    csf = pd.read_csv(PUBLIC_DATA / "ad_csf/ad_data.csv")
    yield "ad_csf", "class", drawn(csf.drop(columns="Class"), pd.factorize(csf["Class"])[0], 225)
    yield "diabetes", "number", drawn(*load_diabetes(return_X_y=True), 334)
    table = pd.read_csv(PUBLIC_DATA / "survival/leuksurv.csv")
    signed = table.pop("time") * (2.0 * table.pop("event") - 1)
    yield "leuksurv", "time", drawn(table, signed, 150)


def theirs(arrays, model, estimator, seconds, outcome="class"):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "data.npz", **arrays)
        python = peer_python("pydvl", "pydvl==0.10.0", "scikit-survival")
        return run_script(python, "peer_pydvl.py", path, outcome, model, estimator, seconds, 0)


def ours(arrays, model, method, budget, seed=0, n_jobs=1, outcome="class"):
    (X, y, Xv, yv), options = arrays.values(), {"outcome": outcome}
    if outcome == "time":
        options = {"horizon": float(np.quantile(np.abs(yv), 0.9))}
        y, yv = (cl.TimeToEvent(np.abs(each), each > 0) for each in (y, yv))
    options |= {"method": method, "budget": budget, "seed": seed, "n_jobs": n_jobs}
    return cl.value_subjects(
        X, y, (Xv, yv), model=CLASSIFIERS.get(model, model), progress=False, **options
    )


def error(values, truth):
    return np.mean((np.array(values) - truth.values) ** 2) - np.mean(truth.stderr**2)


def our_cost_and_truth(arrays, model, method, budget, outcome="class"):
    run = partial(ours, arrays, model, method, outcome=outcome)
    truth = run(6 * budget, seed=99, n_jobs=-1)
    runs = [timed(partial(run, budget, seed)) for seed in range(3)]
    return np.mean([error(result.values, truth) * taken for result, taken in runs]), truth


def compare_real():
    """The two survival forests play different games, so there the peer's bias is not counted."""
    for name, outcome, arrays in real_tables():
        our_cost, truth = our_cost_and_truth(arrays, "forest", "shapley", 6000, outcome)
        peer = theirs(arrays, "forest", "tmc", 80, outcome)
        its_error = peer["variance"] if outcome == "time" else error(peer["values"], truth)
        yield {
            "table": name,
            "outcome": outcome,
            "rows x features": "{} x {}".format(*arrays["X"].shape),
            "its permutations": peer["updates"],
            "ratio": its_error * peer["seconds"] / our_cost,
        }


def compare_sampled():
    for shape, model, method, budget, estimators, seconds in SAMPLED:
        arrays = data(*shape)
        our_cost, truth = our_cost_and_truth(arrays, model, method, budget)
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


PARTS = {"sampled": compare_sampled, "real": compare_real, "fixed": compare_fixed, "memory": memory}


def main(names=PARTS):
    for name in names:
        show(f"valuation_{name}", PARTS[name]())


if __name__ == "__main__":
    main(sys.argv[1:] or PARTS)
