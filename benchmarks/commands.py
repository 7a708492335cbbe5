"""Whole commands on two cores, start-up and pages included, and Python calls on unusual shapes."""

import os
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from harness import PUBLIC_DATA, measure_process, show, simulated_table, timed

import cohortlens as cl

PAQUID = [PUBLIC_DATA / "paquid/baseline.csv", "--id", "ID", "--label", "outcome"]
# Subjects, rows per subject, features, classes, and the share of cells missing.
SHAPES = [(100, 1, 5, 2, 0), (300, 1, 1000, 2, 0), (1000, 4, 20, 5, 0.1), (50_000, 1, 20, 3, 0)]


def commands(folder):
    adni, aibl = folder / "sim/adni", folder / "sim/aibl"
    yield "--help", ["--help"]
    yield "simulate", ["simulate", folder / "sim"]
    yield "inspect, simulated ADNI", ["inspect", adni]
    yield "value, PAQUID", ["value", *PAQUID, "--out", folder / "value"]
    yield "select, PAQUID", ["select", *PAQUID, "--out", folder / "paquid"]
    yield (
        "select, simulated ADNI and AIBL",
        ["select", adni, "--external", aibl, "--out", folder / "select"],
    )
    yield "markers, simulated ADNI", ["markers", adni, "--out", folder / "markers"]
    yield (
        "predict, simulated AIBL",
        ["predict", folder / "select", aibl, "--out", folder / "predict"],
    )
    yield "report, of that select", ["report", folder / "select"]


def command_rows(folder):
    for name, arguments in commands(folder):
        yield {"command": name} | dict(
            zip(
                ("seconds", "peak MB"), measure_process("-m", "cohortlens", *arguments), strict=True
            )
        )
    with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(folder / "cold")):
        seconds, peak = measure_process(
            "-m", "cohortlens", "select", *PAQUID, "--out", folder / "first"
        )
    yield {"command": "select, PAQUID, first run (compiles)", "seconds": seconds, "peak MB": peak}


def shape_rows():
    """Wall seconds for 300 fits by each sampled method, and for the whole of the others."""
    for n_subjects, n_visits, n_features, n_classes, gaps in SHAPES:
        X, y = simulated_table(n_subjects * n_visits, n_features, n_classes, seed=31)
        X[np.random.default_rng(0).random(X.shape) < gaps] = np.nan
        table, groups = pd.DataFrame(X), np.arange(len(y)) // n_visits
        calls = {
            "shapley": {},
            "beta, AUC": {"method": "beta", "metric": "auc"},
            "logistic, Brier": {"model": "logistic", "metric": "brier"},
            "oob": {"method": "oob"},
        }
        calls |= {"knn": {"method": "knn"}} if n_subjects < 10_000 else {}
        row = {"subjects": n_subjects, "rows": len(y), "features": n_features, "classes": n_classes}
        for name, options in calls.items():
            row[name] = timed(
                partial(cl.value_subjects, table, y, groups=groups, budget=300, **options),
                time.perf_counter,
            )[1]
        model = cl.ForestClassifier().fit(table, y)
        yield row | {
            "explain 100 rows": timed(
                partial(cl.explain, model, table[:100], table[:100]), time.perf_counter
            )[1]
        }


def main():
    with tempfile.TemporaryDirectory() as folder:
        show("commands", command_rows(Path(folder)))
    next(shape_rows())  # loads the kernels
    show("shapes", shape_rows())
