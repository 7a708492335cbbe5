"""Models of a time to an event against their peers: agreement, quality, speed and memory.

`python survival.py speed` runs one part. The models were designed on the development sets alone.
The peers' scores are kept in the folder that `COHORTLENS_PEER_CACHE` names, if any.
"""

import os
import sys
from functools import partial

import harness
import numpy as np
import pandas as pd
import survival_twins
from harness import show, timed
from joblib import Memory
from made_up import PUBLIC_DATA
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits

import cohortlens as cl
from cohortlens.learners.encoding import Encoder
from cohortlens.learners.registry import MODELS, learner_for
from cohortlens.learners.survival.cox import Cox
from cohortlens.learners.survival.follow_up import on_grid
from cohortlens.stats.events import EVENT, event_times
from cohortlens.stats.incidence import aalen_johansen
from cohortlens.stats.time_metrics import auc_at, concordance, integrated_brier

DEVELOPMENT = ("flchain", "nki70", "trace", "veteran", "wpbc")
REPORTED = ("dataovarian1", "framingham", "leuksurv", "nwtco", "uis")
MOST_ROWS, N_FOLDS = 720, 5


def cohort(name):
    table = pd.read_csv(PUBLIC_DATA / "survival" / f"{name}.csv")
    if name != "mgus2":
        return table.drop(columns=["time", "event"]), event_times(table["time"], table["event"])
    status = table["status"].map({"censored": 0, "PCM": 1, "death": 2})
    return table.drop(columns=["id", "months", "status"]), event_times(table["months"], status)


def splits(name, n_repeats, most_rows=MOST_ROWS):
    """Yield a training sample, test features and test labels. Each repeat draws its own rows."""
    table, labels = cohort(name)
    for repeat in range(n_repeats):
        rows = np.random.default_rng(repeat).permutation(len(labels))[:most_rows]
        for parts in StratifiedKFold(N_FOLDS).split(rows, labels["status"][rows]):
            train, test = (rows[part] for part in parts)
            encode = Encoder.fit(table.take(train), True)
            times = np.linspace(0, np.quantile(labels["time"][train], 0.9), 13)[1:]
            sample = survival_twins.sample_of(encode(table.take(train)), labels[train], times=times)
            yield sample, encode(table.take(test)), labels[test]


def peer_labels(labels):
    """scikit-survival knows no competing event, so a death is censored."""
    from sksurv.util import Surv

    return Surv.from_arrays(labels["status"] == EVENT, labels["time"])


def peer_forest(n_trees=50, **options):
    from sksurv.ensemble import RandomSurvivalForest

    return RandomSurvivalForest(n_trees, min_samples_leaf=10, random_state=0, **options)


@Memory(os.environ.get("COHORTLENS_PEER_CACHE"), verbose=0).cache
def peer_scores(features, labels, queries):
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    peers = {"peer forest": peer_forest(low_memory=True), "peer cox": CoxPHSurvivalAnalysis(1.0)}
    y = peer_labels(labels)
    return {name: peer.fit(features, y).predict(queries) for name, peer in peers.items()}


def concordances(n_repeats=3):
    """Uno's, in points, up to the time by which 90% of the training follow-ups have ended."""
    means = {}
    for name in (*DEVELOPMENT, *REPORTED, "mgus2"):
        folds = []
        for state, (sample, queries, labels) in enumerate(splits(name, n_repeats)):
            scores = peer_scores(sample.features, sample.targets, queries) | {
                model: learner_for(model, "time").fit(sample, state).predict(queries)[:, 0]
                for model in MODELS["time"]
            }
            everyone, until = np.ones((1, len(labels))), sample.times[-1]
            found = concordance(np.array(list(scores.values())), labels, everyone, until)
            folds.append(dict(zip(scores, 100 * found[:, 0], strict=True)))
        means[name] = pd.DataFrame(folds).mean()
    table = pd.DataFrame(means)
    groups = {"development": DEVELOPMENT, "reported": REPORTED, "ten": DEVELOPMENT + REPORTED}
    for group, names in groups.items():
        table[f"mean of {group}"] = table[list(names)].mean(axis=1)
    show("survival_concordance", table.T.reset_index(names="cohort"))


def calibration():
    """Mean risks by fifth against the truth, simulated with 60% censored, and mgus2's mean risk."""
    times, rows = np.linspace(0.1, 1, 10), []
    queries = survival_twins.simulated(20_000, seed=100)[0]
    truth = survival_twins.true_risk(queries, times[-1])
    for model in MODELS["time"]:
        fit = partial(learner_for(model, "time").fit, state=0)
        gaps = {}
        for n_rows, n_cohorts in (600, 16), (6000, 5):
            errors = []
            for seed in range(n_cohorts):
                data = survival_twins.simulated(n_rows, seed, censoring=1.7)
                risks = fit(survival_twins.sample_of(*data, times=times)).predict(queries)[:, -1]
                errors.append((risks - truth)[risks.argsort().reshape(5, -1)].mean(axis=1))
            gaps[f"worst fifth, {n_rows} rows"] = max(np.mean(errors, axis=0), key=abs)
        held_out = [
            fit(on_grid(sample, np.linspace(20, 240, 12))).predict(test)[:, -1]
            for sample, test, _ in splits("mgus2", 1, None)
        ]
        rows.append({"model": model, **gaps, "mgus2 at 240": np.concatenate(held_out).mean()})
    show("survival_calibration", rows)


def agreement():
    """The largest gaps to scikit-survival on a real cohort, whose event times tie.

    Where censoring ties with an event, it weights that event as if the censoring came first, and
    we do not. So the gaps are also given with the censored moved half a month later.
    """
    from sksurv import metrics, nonparametric
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    table, competing = cohort("mgus2")
    censored = competing["status"] == 0  # for the metrics, the event is the first of either cause
    X, times, rows = Encoder.fit(table, True)(table), np.array([60.25, 120.25, 240.25]), []
    everyone = np.ones((1, len(X)))
    months, curves = nonparametric.cumulative_incidence_competing_risks(
        competing["status"].astype(int), competing["time"]
    )
    for shift in (0.5, 0):
        labels = event_times(competing["time"] + shift * censored, ~censored)
        y, model = (
            peer_labels(labels),
            Cox(5).fit(survival_twins.sample_of(X, labels, times=times), 0),
        )
        risks = model.predict(X)[:, 1:].round(2)  # so that they tie too
        own, last = risks[None, :, -1], times[-1]
        pairs = {
            "concordance": (
                concordance(own, labels, everyone, last),
                metrics.concordance_index_ipcw(y, y, own[0], last)[0],
            ),
            "AUC": (
                auc_at(own, labels, everyone, last),
                metrics.cumulative_dynamic_auc(y, y, own[0], last)[0],
            ),
            "integrated Brier": (
                integrated_brier(risks[None], labels, everyone, times),
                metrics.integrated_brier_score(y, y, 1 - risks, times),
            ),
            "Cox slopes": (model.slopes[0], CoxPHSurvivalAnalysis(5, ties="efron").fit(X, y).coef_),
            "Aalen-Johansen": (
                aalen_johansen(competing, np.ones(len(competing)), months).risk,
                curves[EVENT],
            ),
        }
        rows.append(
            {"shift": shift} | {name: np.abs(a - b).max() for name, (a, b) in pairs.items()}
        )
    show("survival_agreement", rows)


def simulated(n_rows, n_features):
    """Times are all distinct, about half end in the event, and deaths count as censored."""
    X, labels = survival_twins.simulated(n_rows, censoring=0.01, n_features=n_features)
    return X, peer_labels(labels)


def speed():
    """CPU seconds on one core, once compiled."""
    rows = []
    for n_rows, n_features, n_peer_trees in (575, 39, 50), (5000, 27, 5):
        X, y = simulated(n_rows, n_features)
        ours = timed(partial(cl.SurvivalForest().fit, X, y), repeats=10)[1]
        peer = timed(partial(peer_forest(n_peer_trees).fit, X, y))[1] * 50 / n_peer_trees
        against = "scikit-survival" + (
            f", scaled from {n_peer_trees} trees" if n_rows > 575 else ""
        )
        rows.append((f"Fit 50 trees, {n_rows} x {n_features}", against, ours, peer))
    rows += shap_speeds()
    table = pd.DataFrame(rows, columns=["task", "against", "ours", "peer"])
    show("survival_speed", table.assign(ratio=table["peer"] / table["ours"]))


def shap_speeds():
    """Per row, for 100 trees on 575 x 12, 100 background rows and 10 times. We explain all rows."""
    import shap
    from survshap import PredictSurvSHAP, SurvivalModelExplainer

    X, y = simulated(575, 12)
    X = pd.DataFrame(X).add_prefix("x")
    times, background = np.quantile(y["time"], np.linspace(0.1, 0.9, 10)), X[:100]
    model, peer = cl.SurvivalForest(100).fit(X, y), peer_forest(100).fit(X, y)
    ours = timed(partial(cl.explain, model, X, background, n_jobs=1, times=times), repeats=5)[1]
    places = np.searchsorted(peer.unique_times_, times, "right") - 1
    permutation = shap.PermutationExplainer(
        lambda rows: peer.predict_survival_function(rows, return_array=True)[:, places], background
    )
    on_ours = shap.PermutationExplainer(model.explained_at(times).predict, background)
    on_ours(X[100:101], silent=True)  # shap compiles on first use
    wrapped = SurvivalModelExplainer(peer, background, y[:100])
    sampler = PredictSurvSHAP(calculation_method="sampling")  # its tree route fails with shap 0.51
    peers = {
        "shap's permutation explainer": timed(lambda: permutation(X[101:103], silent=True))[1] / 2,
        "the same, on our forest": timed(lambda: on_ours(X[101:103], silent=True))[1] / 2,
        "survshap's sampler": timed(lambda: sampler.fit(wrapped, X[101:102], times))[1],
    }
    return [("SHAP, per row", name, ours / len(X), seconds) for name, seconds in peers.items()]


def memory():
    """A whole process that fits on 100,000 x 27, and predicts and scores those rows."""
    script = (
        "import harness, numpy as np, survival_twins as twins;"
        "from cohortlens.learners.registry import learner_for;"
        "from cohortlens.stats.time_metrics import concordance;"
        "X, y = twins.simulated(100_000, n_features=27);"
        "sample = twins.sample_of(X, y, times=np.linspace(0.1, 2, 12));"
        "outputs = learner_for({!r}, 'time').fit(sample, 0).predict(X);"
        "concordance(outputs[None, :, 0], y, sample.weights[None], 2)"
    )
    rows = [(name, *harness.measure_process("-c", script.format(name))) for name in MODELS["time"]]
    show("survival_memory", pd.DataFrame(rows, columns=["model", "seconds", "megabytes"]))


PARTS = {part.__name__: part for part in (agreement, concordances, calibration, speed, memory)}


def main(names=PARTS):
    with threadpool_limits(1):
        for name in names:
            PARTS[name]()


if __name__ == "__main__":
    main(sys.argv[1:] or PARTS)
