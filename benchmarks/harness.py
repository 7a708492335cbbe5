"""What the benchmarks share: inputs, clocks, peers' environments and the results table."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

HERE = Path(__file__).resolve().parent
# The benchmarks use the tests' simulated tables, so this module is imported before those.
sys.path.append(str(HERE.parent / "tests"))
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
# The models that cohortlens and pyDVL both take from scikit-learn.
CLASSIFIERS = {"naive_bayes": GaussianNB(), "svc": SVC(), "tree": DecisionTreeClassifier()}


# Subjects, rows per subject, features, classes, and the share of cells missing.
SHAPES = {
    "small": (100, 1, 5, 2, 0),
    "wide": (300, 1, 1000, 2, 0),
    "grouped": (1000, 4, 20, 5, 0.1),
    "tall": (50_000, 1, 20, 3, 0),
}


def shaped_table(shape):
    """Return simulated features with gaps, labels and subjects, in one of the `SHAPES`."""
    from made_up import simulated_table

    n_subjects, n_visits, n_features, n_classes, gaps = SHAPES[shape]
    X, y = simulated_table(n_subjects * n_visits, n_features, n_classes, seed=31)
    X[np.random.default_rng(0).random(X.shape) < gaps] = np.nan
    return pd.DataFrame(X.round(3)).add_prefix("x"), y, np.arange(len(y)) // n_visits


def timed(function, clock=time.process_time, repeats=1):
    """Return the function's result and its least time, in CPU seconds by default."""
    seconds = []
    for _ in range(repeats):
        start = clock()
        result = function()
        seconds.append(clock() - start)
    return result, min(seconds)


def peer_python(name, *requirements):
    """Return the interpreter of a peer's own environment, installing it on first use."""
    home = HERE / ".envs" / name
    python = home / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not (home / "ready").exists():
        base = os.environ.get(f"{name.upper()}_PYTHON", sys.executable)
        subprocess.run([base, "-m", "venv", "--clear", home], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        (home / "ready").touch()
    return python


def run_script(python, script, *arguments, timeout=None):
    """Run a script on one thread and return the JSON on its last line."""
    command = [python, "-W", "ignore", HERE / script, *map(str, arguments)]
    done = subprocess.run(
        command, env=os.environ | ONE_THREAD, stdout=subprocess.PIPE, check=True, timeout=timeout
    )
    return json.loads(done.stdout.splitlines()[-1])


def measure_process(*arguments):
    """Run Python with these arguments. Return its wall seconds and peak megabytes (POSIX only)."""
    # A child's peak starts at its parent's size, so a small process must be the parent.
    watcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", watcher, sys.executable, *map(str, arguments)]
    seconds, peak = subprocess.run(
        command, stdout=subprocess.PIPE, check=True, cwd=HERE
    ).stdout.split()
    return float(seconds), int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def measure_command(*arguments):
    return measure_process("-m", "cohortlens", *arguments)


def show(name, rows):
    """Print a table of results and keep it in `results/`."""
    table = pd.DataFrame(rows)
    (HERE / "results").mkdir(exist_ok=True)
    table.to_csv(HERE / "results" / f"{name}.csv", index=False)
    print(f"\n{name}\n{table.to_string(index=False, float_format='{:.4g}'.format)}", flush=True)
