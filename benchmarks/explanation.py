"""Exact Tree SHAP against shap, shapiq and Woodelf, on one core and simulated data."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from harness import measure_process, peer_python, run_script, show, timed
from made_up import simulated_table
from peer_shap import fitted

import cohortlens as cl

PEERS = ("shap", "shapiq", "woodelf")
# Model, features, classes, training rows, rows explained, background rows. Each has 100 trees.
CASES = [
    ("forest", 10, 3, 1500, 300, 100),
    ("forest", 10, 3, 1500, 1, 100),
    ("forest", 10, 3, 1500, 300, 1500),
    ("forest", 39, 2, 575, 300, 100),
    ("forest", 130, 2, 575, 300, 100),
    ("xgboost", 39, 2, 575, 300, 100),
    ("xgboost", 20, 2, 5000, 1000, 100),
]


def inputs(kind, n_features, n_classes, n_train, n_rows, n_background):
    X, y = simulated_table(n_train + n_rows, n_features, n_classes, seed=21, separation=2.2)
    return {"X": X[:n_train], "y": y[:n_train], "rows": X[n_train:], "background": X[:n_background]}


def ours(case, repeats=5):
    data = inputs(*case)
    model = fitted(case[0], data["X"], data["y"])
    return timed(
        lambda: cl.explain(model, data["rows"], data["background"], n_jobs=1), repeats=repeats
    )[1]


def theirs(python, path, kind, peer):
    try:
        return run_script(python, "peer_shap.py", path, kind, peer, timeout=30)["seconds"]
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        print(f"{peer} gave no result: {type(error).__name__}")
        return np.nan


def main():
    python = peer_python("shap", "shap", "shapiq", "woodelf-explainer", "xgboost", "scikit-learn")
    rows = []
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder) / "data.npz", **inputs(*case))
            seconds = {"ours": ours(case)} | {
                peer: theirs(python, path, case[0], peer) for peer in PEERS
            }
        fastest = np.nanmin([seconds[peer] for peer in PEERS])
        rows.append(
            dict(
                zip(
                    ("model", "features", "classes", "train", "rows", "background"),
                    case,
                    strict=True,
                )
            )
            | {name: 1000 * value / case[4] for name, value in seconds.items()}
            | {"x shap": seconds["shap"] / seconds["ours"], "x fastest": fastest / seconds["ours"]}
            | {
                "peak MB": measure_process(
                    "-c", f"import explanation; explanation.ours({case}, 1)"
                )[1]
            }
        )
    show("explanation_ms_per_row", rows)
