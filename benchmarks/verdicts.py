"""Whether the verdict of `select` is honest, on simulated cohorts with a known true gain."""

import sys
from functools import cache

import numpy as np
import pandas as pd
from harness import show
from joblib import Parallel, delayed
from made_up import simulated_table
from quality import dataset

from cohortlens.execution import Executor
from cohortlens.learners.forest import Forest
from cohortlens.learners.steps import Steps
from cohortlens.seeds import Seed
from cohortlens.selection import nested
from cohortlens.selection.evaluation import procedure_gain, verdict_of
from cohortlens.selection.procedure import Procedure
from cohortlens.stats import metrics
from cohortlens.stats.performance import performance

N_FRESH = 4000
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
        dataset(features.take(part), labels[part], 2) for part in (rows[:n], rows[n : n + N_FRESH])
    )
    procedure = Procedure(Forest(), metrics.CLASS_METRICS["accuracy"], Steps(()))
    with Executor(1) as executor:
        folds = nested.cross_validate(data, data.folds(5, seed), procedure, seed, executor)
        refits = nested.seeded_refits(folds, procedure, seed / "seeds", executor)
    held_out = nested.held_out_predictions(folds)
    gain = procedure_gain(
        refits, data.scored, procedure.metric, [fold.rows for fold in folds], seed
    )
    removed = any(not fold.selected.kept.all() for fold in folds)
    verdict = verdict_of(
        gain, performance(held_out["selected"], data.scored, seed)["low"][0], removed
    )

    def on_fresh(model):
        each = [fold.selected.predictors[model](fresh.features) for fold in folds]
        own = np.stack([p.probabilities for p in each])
        risks = np.stack([p.risks for p in each])
        scoring = (fresh.labels, fresh.weights[None])
        return np.array(
            [
                metrics.accuracy(own, *scoring).mean(),
                metrics.brier(risks, *scoring).mean(),
                metrics.recalls(own, *scoring)[..., 1].mean(),
            ]
        )

    true, brier, recall = on_fresh("selected") - on_fresh("everyone")
    return {
        "removed": removed,
        "helped": verdict == "helped",
        "low": gain.low,
        "high": gain.high,
        "true": true,
        "brier": brier,
        "recall": recall,
    }


def main(n_cohorts=50):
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
                "change in recall": found["recall"].mean(),
            }
        )
    show("verdicts", rows)


if __name__ == "__main__":
    main(int(sys.argv[1]))
