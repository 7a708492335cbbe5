"""Whether the verdict of `select` and the limits of its risks are honest, on simulated cohorts."""

import sys
from functools import cache

import numpy as np
import pandas as pd
from harness import show
from joblib import Parallel, delayed
from made_up import simulated_table
from scipy.special import expit

from cohortlens.api.inputs import training_data
from cohortlens.execution import Executor
from cohortlens.learners.registry import learner_for
from cohortlens.learners.steps import NO_STEPS
from cohortlens.seeds import Seed
from cohortlens.selection import nested
from cohortlens.selection.evaluation import Criterion, headline, score_models
from cohortlens.selection.procedure import Procedure
from cohortlens.selection.stability import MOST_REPLICATES, with_replicates
from cohortlens.stats import metrics
from cohortlens.stats.gains import Gains

N_FRESH = 4000
DEFAULT = Procedure(learner_for("blend"), metrics.CLASS_METRICS["accuracy"], NO_STEPS)
TRUE_LOG_ODDS = {
    "linear": lambda X: X[:, :4] @ [1, 0.7, -0.5, 0.3] - 0.5,
    "a step and a product": lambda X: 1.5 * (X[:, 0] > 0.5) + X[:, 1] + 0.7 * X[:, 2] * X[:, 3] - 1,
}
# Subjects, the classes' separation, the rare class's share, and the share of flipped labels.
SCENARIOS = {
    "no signal": (240, 0, 0.3, 0),
    "clean, separable": (240, 4, 0.5, 0),
    "clean, overlapping": (240, 1.5, 0.5, 0),
    "15% flipped": (240, 4, 0.5, 0.15),
    "5% prevalence": (500, 3, 0.05, 0),
}


@cache
def population(separation, prevalence, flipped):
    features, labels = simulated_table(60_000, 8, seed=3, separation=separation)
    rng = np.random.default_rng(3)
    rows = np.flatnonzero((labels == 0) | (rng.random(labels.size) < prevalence / (1 - prevalence)))
    return pd.DataFrame(features[rows]).rename(columns=str), labels[rows] ^ (
        rng.random(rows.size) < flipped
    )


def trial(scenario, number):
    """Run the outer folds on one cohort, and score the same models on fresh subjects."""
    n, *shape = SCENARIOS[scenario]
    (features, labels), seed = population(*shape), Seed(number)
    rows = seed.generator().permutation(labels.size)
    data, fresh = (
        training_data(features.take(part), labels[part], None)[0]
        for part in (rows[:n], rows[n : n + N_FRESH])
    )
    criterion = Criterion(data.outcome, None)
    with Executor(1) as executor:
        folds = nested.cross_validate(data, data.folds(5, seed), DEFAULT, seed, executor)
    gains = Gains(data.scored, nested.fold_numbers(folds), seed)
    tables = score_models(nested.held_out_predictions(folds), gains, criterion, "held_out")
    removed = any(not fold.selected.kept.all() for fold in folds)
    found = headline(tables, criterion, removed)

    def on_fresh(model):
        risks = np.stack([fold.selected.predictors[model](fresh.features).risks for fold in folds])
        scoring = (risks, fresh.labels, fresh.weights[None])
        return np.array([metrics.auc(*scoring).mean(), metrics.brier(*scoring).mean()])

    true, brier = on_fresh("selected") - on_fresh("everyone")
    low, high = found["gain_interval"]
    helped = found["verdict"] == "helped"
    return {
        "removed": removed,
        "helped": helped,
        "low": low,
        "high": high,
        "true": true,
        "brier": brier,
    }


def coverage(shape, n, number):
    """Return the share of fresh subjects whose limits hold their true risk, and the mean width."""
    seed = Seed(number)
    rng = seed.generator()
    X = rng.normal(size=(n + 500, 8))
    risks = expit(TRUE_LOG_ODDS[shape](X))
    data = training_data(X[:n], rng.random(n) < risks[:n], None)[0]
    with Executor(1) as executor:
        fit = DEFAULT.fit(data, seed, executor)
        predictor = with_replicates(
            fit.predictors["selected"],
            data,
            fit.kept,
            DEFAULT.learner,
            MOST_REPLICATES,
            seed,
            executor,
        )
    low, high = (
        each[:, 1] for each in predictor.risk_limits(pd.DataFrame(X[n:]).rename(columns=str))
    )
    return np.mean((low <= risks[n:]) & (risks[n:] <= high)), np.mean(high - low)


def risk_limits(n_cohorts):
    rows = []
    for shape in TRUE_LOG_ODDS:
        for n in (200, 700):
            found = Parallel(-1)(delayed(coverage)(shape, n, number) for number in range(n_cohorts))
            covered, width = np.mean(found, axis=0)
            rows.append({"true risk": shape, "subjects": n, "covered": covered, "width": width})
    show("risk_limits", rows)


def main(n_cohorts=40):
    rows = []
    for scenario in SCENARIOS:
        found = pd.DataFrame(
            Parallel(-1)(delayed(trial)(scenario, number) for number in range(n_cohorts))
        )
        true = found["true"].mean()
        rows.append(
            {
                "scenario": scenario,
                "true gain, points": 100 * true,
                "removes anyone": found["removed"].mean(),
                "says helped": found["helped"].mean(),
                "covers the mean gain": ((found["low"] <= true) & (true <= found["high"])).mean(),
                "change in Brier": found["brier"].mean(),
            }
        )
    show("verdicts", rows)
    risk_limits(n_cohorts // 5)


if __name__ == "__main__":
    main(int(sys.argv[1]))
