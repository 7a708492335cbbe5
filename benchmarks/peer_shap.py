"""Time the peers' interventional Tree SHAP. This runs in the peers' own environment.

Slow peers are timed on some of the rows, or Woodelf on some of the trees, and scaled up. shapiq
and Woodelf explain one class only. shap has no interventional interactions.
"""

import json
import multiprocessing
import pickle
import resource
import signal
import sys
import time
from pathlib import Path

import catboost
import lightgbm  # noqa: F401 - imported before any clock starts
import numpy as np
import pandas as pd
import shap
import shapiq
import xgboost
from sklearn.ensemble import RandomForestClassifier
from woodelf import WoodelfExplainer

SAMPLE_SECONDS, MOST_SECONDS, MOST_BYTES = 0.25, 5, 8 * 2**30


def seconds(function, *arguments, **options):
    """Peers have one thread. Under a limit on CPU time, the process's clock is coarse."""
    start = time.thread_time()
    return function(*arguments, **options), time.thread_time() - start


def by_rows(explain, rows):
    """Return the time of a call on all rows, from a line through two smaller calls."""
    one = seconds(explain, rows[:1])[1]
    if len(rows) == 1:
        return one
    one, count = min(one, seconds(explain, rows[:1])[1]), 1
    while True:
        count = min(len(rows), 4 * count)
        some = seconds(explain, rows[:count])[1]
        if count == len(rows) or some > max(SAMPLE_SECONDS / 2, 2 * one):
            return one + (some - one) * (len(rows) - 1) / (count - 1)


def with_shap(model, rows, background, part):
    def prepare():
        masker = shap.maskers.Independent(background, max_samples=len(background))
        return shap.TreeExplainer(model, masker, feature_perturbation="interventional")

    tree, set_up = seconds(prepare)
    first = tree.shap_values(rows[:1], check_additivity=False).reshape(rows.shape[1], -1)[:, -1]
    result = {"first": first.tolist()}
    if part != "prepared":
        total = by_rows(lambda some: tree.shap_values(some, check_additivity=False), rows)
        return result | {"seconds": set_up + total}
    for key, check in (("seconds", False), ("checked", True)):
        calls = [
            seconds(tree.shap_values, row[None], check_additivity=check)[1] for row in rows[:8]
        ]
        result[key] = np.mean(calls)
    return result


def with_shapiq(model, rows, background, part):
    options = {"mode": "interventional", "reference_dataset": background, "backend": "shapiq"}
    options |= {"index": "SII", "max_order": 2} if part == "interactions" else {}
    tree, set_up = seconds(shapiq.TreeExplainer, model, **options)
    set_up += seconds(tree.explain_X, rows[:1])[1]  # which finishes the set-up
    return {"seconds": set_up + (by_rows(tree.explain_X, rows[1:]) if len(rows) > 1 else 0)}


def with_woodelf(model, rows, background, part):
    tree, set_up = seconds(WoodelfExplainer, model, pd.DataFrame(background))
    explain = tree.shap_interaction_values if part == "interactions" else tree.shap_values
    n_trees, table = len(tree.model.trees), pd.DataFrame(rows)
    one = some = seconds(explain, table, tree_limit=1, verbose=False)[1]
    count = 1
    while count < n_trees and (count == 1 or some < 4 * SAMPLE_SECONDS):
        # The line must rise well above the fixed cost, or noise would set its slope.
        count = min(n_trees, max(2 * count, int(6 * SAMPLE_SECONDS * count / some)))
        some = seconds(explain, table, tree_limit=count, verbose=False)[1]
    rest = max(0, some - one) * (n_trees - count) / max(1, count - 1)
    return {"seconds": set_up + some + rest}


def with_own(model, rows, background, part):
    """Of the libraries, only CatBoost has interventional values."""

    def explain(some):
        # It demands labels, which do not enter the values.
        own, others = (catboost.Pool(each, np.arange(len(each)) % 2) for each in (some, background))
        options = {"type": "ShapValues", "reference_data": others, "thread_count": 1}
        return model.get_feature_importance(own, **options)

    return {"seconds": seconds(explain, rows)[1]}


PEERS = {"shap": with_shap, "shapiq": with_shapiq, "woodelf": with_woodelf, "own": with_own}


def child(job, answer):
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS + 1))
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    model, data = pickle.loads(Path(job["model"]).read_bytes()), np.load(job["data"])
    try:
        result = PEERS[job["peer"]](model, data["rows"], data["background"], job["part"])
    except Exception as error:
        result = {"failure": type(error).__name__}
    answer.write_text(json.dumps(result))


def apart(job):
    """Run a job in a copy of this process, since a peer may crash or never end."""
    answer = Path(job["data"]).with_suffix(f".{job['peer']}")
    process = multiprocessing.get_context("fork").Process(target=child, args=(job, answer))
    process.start()
    process.join()
    if answer.exists():
        return json.loads(answer.read_text())
    out_of_time = process.exitcode == -signal.SIGXCPU
    return {"failure": f"stopped at {MOST_SECONDS} s" if out_of_time else "crashed"}


def main(path):
    X = np.random.default_rng(0).normal(size=(20, 3))
    for model in (RandomForestClassifier(2), xgboost.XGBClassifier(n_estimators=2, n_jobs=1)):
        for peer in (with_shap, with_shapiq, with_woodelf):  # so that lazy imports are not timed
            peer(model.fit(X, X[:, 0] > 0), X[:3], X, "interactions")
    print(json.dumps([apart(job) for job in json.loads(Path(path).read_text())]))


if __name__ == "__main__":
    main(*sys.argv[1:])
