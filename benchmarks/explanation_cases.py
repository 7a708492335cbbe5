"""The tables, models and shapes on which explanations are timed. Fitted models are cached."""

import pickle
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import HERE
from made_up import PUBLIC_DATA, simulated_table

REAL = {"wind": "wind/wind.csv", "pol": "pol/pol.csv", "ad_csf": "ad_csf/ad_data.csv"}
BOOSTERS = ("xgboost", "lightgbm", "catboost", "gradient boosting", "histogram boosting")


class Case(NamedTuple):
    """A simulated table is named by its kind, training rows, features and classes."""

    model: str
    table: str
    trees: int = 100
    rows: int = 300
    background: int = 100
    depth: int | None = None  # the library's default


PARTS = {
    "boosting": [Case(model, table) for model in BOOSTERS for table in (*REAL, "sim 5000x20x2")],
    "forests": [
        Case("forest", table)
        for table in ("ad_csf", "wind", "sim 1500x10x3", "sim 575x39x2", "sim 575x130x2")
    ],
    "deep": [
        Case("forest", "pol", 10, 1000),
        Case("regression forest", "curved 20000x20", 5, 1000),
        Case("regression forest", "one-hot 20000x55", 5, 1000),
        Case("forest", "sim 20000x20x2", 10, 1000),
        Case("regression forest", "curved 200000x20", 1, 1000),
        Case("forest", "sim 200000x20x2", 2, 1000),
    ],
    "prepared": [
        *(Case(model, table, rows=1) for model in BOOSTERS for table in ("wind", "sim 5000x20x2")),
        Case("xgboost", "ad_csf", rows=1),
        Case("forest", "ad_csf", rows=1),
        Case("forest", "wind", rows=1),
        Case("forest", "sim 1500x10x3", rows=1),
        Case("regression forest", "curved 20000x20", 5, 1),
    ],
    "interactions": [
        *(Case(model, "wind") for model in BOOSTERS),
        Case("xgboost", "ad_csf"),
        Case("lightgbm", "pol"),
        Case("xgboost", "sim 5000x20x2"),
        Case("forest", "ad_csf"),
        Case("forest", "sim 1500x10x3"),
        Case("regression forest", "curved 20000x20", 5),
    ],
    "shapes": [
        Case("lightgbm", "sim 300x5000x2", 20),
        Case("forest", "sim 300x5000x2"),
        Case("xgboost", "wind", rows=100_000),
        Case("xgboost", "sim 2000x20x30", 10),
        Case("forest", "sim 2000x20x30", 20),
        Case("xgboost", "wind", depth=1),
        Case("xgboost", "wind", rows=100_000, background=100_000, depth=1),
        Case("xgboost", "wind", background=1),
        Case("xgboost", "wind", rows=1),
        Case("xgboost", "wind", rows=1, background=1),
        Case("xgboost", "wind", background=100_000),
        Case("xgboost", "wind", rows=1, background=100_000),
        Case("forest", "sim 1500x10x3", rows=1),
        Case("forest", "wind", 1, 1, 1, 3),
        Case("forest", "wind", 1, 100_000, 1, 3),
        Case("regression forest", "curved 20000x20", 5, 1, 1),
        Case("regression forest", "curved 20000x20", 5, 10_000, 1),
        Case("regression forest", "curved 20000x20", 5, 1, 10_000),
        Case("regression forest", "sparse 3000x500", 3),
    ],
}
_NEW_ROWS = 1000


def _simulated(kind, n_rows, n_features, n_classes=0):
    if kind == "sim":
        return simulated_table(n_rows, n_features, n_classes, seed=21, separation=2.2)
    rng = np.random.default_rng(21)
    if kind == "sparse":  # which grows paths of some 200 features
        X = (rng.random((n_rows, n_features)) < 0.02) * 1.0
        return X, X @ rng.normal(size=n_features)
    X = rng.normal(size=(n_rows, n_features))
    y = 2 * X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] + rng.normal(size=n_rows)
    if kind == "one-hot":
        X[:, 5:] = np.eye(10)[rng.integers(10, size=(n_rows, n_features // 10))].reshape(n_rows, -1)
        y += X[:, 5:] @ rng.normal(size=n_features - 5)
    return X, y


@cache
def table(name):
    """Return training rows, their labels, and other rows."""
    if name in REAL:
        cells = pd.read_csv(PUBLIC_DATA / REAL[name]).sample(frac=1, random_state=0)
        y = pd.factorize(cells.pop(cells.columns[-1]), sort=True)[0]
        X = pd.get_dummies(cells).to_numpy(float)
    else:
        kind, shape = name.split()
        n_rows, *sizes = map(int, shape.split("x"))
        X, y = _simulated(kind, n_rows + _NEW_ROWS, *sizes)
    n_new = _NEW_ROWS if len(X) > _NEW_ROWS else len(X) // 5
    return X[n_new:], y[n_new:], X[:n_new]


def _unfitted(case):
    depth = {} if case.depth is None else {"max_depth": case.depth}
    options = {"random_state": 0, **depth}
    if case.model == "xgboost":
        from xgboost import XGBClassifier

        return XGBClassifier(n_estimators=case.trees, n_jobs=1, **options)
    if case.model == "lightgbm":
        from lightgbm import LGBMClassifier

        return LGBMClassifier(n_estimators=case.trees, n_jobs=1, verbose=-1, **options)
    if case.model == "catboost":
        from catboost import CatBoostClassifier

        quiet = {"verbose": False, "allow_writing_files": False}
        return CatBoostClassifier(iterations=case.trees, thread_count=1, **quiet, **options)
    from sklearn import ensemble

    if case.model == "histogram boosting":
        options |= {"max_iter": case.trees, "early_stopping": False}
        return ensemble.HistGradientBoostingClassifier(**options)
    kind = {
        "gradient boosting": ensemble.GradientBoostingClassifier,
        "forest": ensemble.RandomForestClassifier,
        "regression forest": ensemble.RandomForestRegressor,
    }[case.model]
    return kind(n_estimators=case.trees, **options)


def model_file(case):
    """Return the path of the pickled model, which both environments load."""
    name = f"{case.model} {case.table} {case.trees} {case.depth}.pickle".replace(" ", "_")
    path = HERE / ".envs" / "shap" / "models" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(_unfitted(case).fit(*table(case.table)[:2])))
    return path


def inputs(case):
    """Return the rows and the background. A table's rows are repeated if it has too few."""
    train, _, new = table(case.table)
    return tuple(
        np.resize(rows, (count, rows.shape[1]))
        for rows, count in ((new, case.rows), (train, case.background))
    )
