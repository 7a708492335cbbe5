"""Each step of a study beside the usual library call, then every method, model and metric.

Times are CPU time on one core, for simulated tables of four shapes. A slow peer's loop is timed
for a few turns and scaled up.
"""

from functools import partial

import numpy as np
import pandas as pd
import shap
from harness import SHAPES, shaped_table, show, timed
from scipy.spatial.distance import pdist
from sklearn import metrics as scores
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB

import cohortlens as cl
from cohortlens.api.inputs import training_data
from cohortlens.execution import Executor
from cohortlens.learners.forest import Forest
from cohortlens.learners.logistic import Logistic
from cohortlens.seeds import Seed
from cohortlens.selection.removal import refit_without
from cohortlens.stats import cosine, intervals
from cohortlens.stats.metrics import CLASS_METRICS
from cohortlens.valuation.methods import METHODS

N_SETS, MOST_PAIRED, BUDGET = 20, 4000, 100
N_EXPLAINED, N_PEER_EXPLAINED = 100, 2


def peer_metric(name, y, chances, **options):
    two = chances.shape[1] == 2
    if name == "auc":
        return scores.roc_auc_score(
            y, chances[:, 1] if two else chances, multi_class="ovr", **options
        )
    if name in ("brier", "log_loss"):
        return (scores.brier_score_loss if name == "brier" else scores.log_loss)(y, chances)
    extra = {"average": "binary" if two else "macro"} if name == "f1" else {}
    return getattr(scores, f"{name}_score")(y, chances.argmax(axis=1), **extra)


def pairs(shape, executor):
    """Yield each step's name, our call, the peer's, and the factor that scales the peer's up."""
    data = training_data(*shaped_table(shape))[0]
    sample, y, weights = data.prepare(Logistic())[0], data.labels, data.weights
    X, generator = sample.features, np.random.default_rng(0)
    ours, theirs = cl.ForestClassifier(50), RandomForestClassifier(50, random_state=0)
    yield "forest, fit", partial(ours.fit, X, y), partial(theirs.fit, X, y), 1
    yield "forest, predict", partial(ours.predict_proba, X), partial(theirs.predict_proba, X), 1
    some = X[:N_EXPLAINED]  # also the background
    explainer = shap.TreeExplainer(theirs, some, feature_perturbation="interventional")
    yield (
        "forest, explain",
        partial(cl.explain, theirs, some, some, n_jobs=1),
        partial(explainer.shap_values, some[:N_PEER_EXPLAINED], check_additivity=False),
        N_EXPLAINED / N_PEER_EXPLAINED,
    )
    liblinear = OneVsRestClassifier(LogisticRegression(solver="liblinear"))
    yield "logistic, fit", partial(Logistic().fit, sample, 0), partial(liblinear.fit, X, y), 1

    held = data.folds(5, Seed(0))[0]
    masks = [generator.random(np.sum(~held)) >= share for share in (0, 0.1, 0.2, 0.3)]
    train, test = data.of_subjects(~held), data.of_subjects(held)
    rows = data.rows_of(~held)[train.rows_of(masks[2])]
    yield (
        "removal curve",
        partial(refit_without, train, test, Forest(), masks, Seed(0), executor),
        lambda: theirs.fit(X[rows], y[rows]).predict_proba(X[data.rows_of(held)]),
        len(masks),
    )

    sets = generator.dirichlet(np.ones(sample.n_outputs), (N_SETS, len(y)))
    for name, metric in CLASS_METRICS.items():
        yield (
            name,
            partial(metric, sets, y, weights[None]),
            partial(peer_metric, name, y, sets[0]),
            N_SETS,
        )
    auc = partial(CLASS_METRICS["auc"], sets[:1], y)
    yield (
        "AUC interval",
        partial(intervals.resample_subjects, lambda w: auc(w)[0], data.subjects, weights, Seed(0)),
        partial(peer_metric, "auc", y, sets[0], sample_weight=weights),
        intervals.N_RESAMPLES,
    )
    yield (
        "mean cosine distance",
        partial(cosine.mean_distance, X, data.subjects, data.n_subjects),
        lambda: pdist(X[:MOST_PAIRED], "cosine").mean(),
        max(1, len(X) / MOST_PAIRED) ** 2,
    )


def speed_ups(shape):
    with Executor(1) as executor:
        return {
            name: scale * timed(theirs, repeats=3)[1] / timed(ours, repeats=3)[1]
            for name, ours, theirs, scale in pairs(shape, executor)
        }


def valuations(shape):
    """Sampled methods get `BUDGET` fits. What would take many minutes is left out."""
    X, y, groups = shaped_table(shape)
    calls = {name: {"method": name} for name in METHODS}
    calls["tmc"]["budget"] = METHODS["tmc"].least_budget(groups.max() + 1)
    calls["loo"]["budget"] = None
    for name in ("tmc", "loo"):
        calls[f"{name}, logistic"] = calls.pop(name) | {"model": "logistic"}
    calls |= {f"shapley, {name}": {"metric": name} for name in ("auc", "log_loss")}
    for model in ("logistic", "xgboost", GaussianNB()):
        calls[f"shapley, {model}"] = {"model": model}
    if shape == "tall":
        del calls["tmc, logistic"], calls["loo, logistic"]
    value = partial(cl.value_subjects, X, y, groups=groups, budget=BUDGET, n_jobs=1)
    return {name: timed(partial(value, **options))[1] for name, options in calls.items()}


def regression_forest(n_rows=575, n_features=39):
    """Both forests have scikit-learn's defaults: all features at each cut, and leaves of one."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(n_rows, n_features))
    y = X[:, :8].sum(axis=1) + 2 * generator.normal(size=n_rows)
    ours, theirs = (
        timed(partial(forest.fit, X, y), repeats=5)[1]
        for forest in (cl.ForestRegressor(50), RandomForestRegressor(50, random_state=0))
    )
    shape = f"{n_rows} x {n_features}"
    return {"shape": shape, "ours, s": ours, "scikit-learn, s": theirs, "speed-up": theirs / ours}


def main():
    show("steps_regression_forest", [regression_forest()])
    for name, measure in (("steps_speed_up", speed_ups), ("steps_valuation_seconds", valuations)):
        measure("small")  # loads the kernels and the libraries
        table = pd.DataFrame({shape: measure(shape) for shape in SHAPES})
        show(name, table.rename_axis("step").reset_index())
