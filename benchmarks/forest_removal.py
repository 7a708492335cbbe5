"""What each removal rule does to a 50-tree forest's test accuracy, with and without faults.

The default rule's settings were chosen on the development sets, and the docs report the others.
"""

import sys

import numpy as np
import pandas as pd
from harness import show
from joblib import Parallel, delayed
from made_up import simulated_table
from quality import dataset
from quality_sets import diabetes, public, simulated_adni
from sklearn import datasets
from sklearn.metrics import roc_auc_score

from cohortlens.execution import Executor
from cohortlens.learners.forest import Forest
from cohortlens.learners.registry import learner_for
from cohortlens.seeds import Seed
from cohortlens.selection import cutoffs, paper, removal
from cohortlens.selection.removal_rule import RemovalRule
from cohortlens.stats.metrics import CLASS_METRICS
from cohortlens.valuation.game import Problem
from cohortlens.valuation.methods import METHODS

N_TRAIN, MOST_TEST, N_FOREST_SEEDS, FAULTY = 575, 1500, 6, 0.15
CONDITIONS = ("clean", "flipped", "one way", "corrupted")
# Method, base model, metric and fits. Each removes as many as the default rule does.
RANKINGS = [
    ("shapley", "forest", "accuracy", 8000),
    ("shapley", "logistic", "brier", 40_000),
    ("beta", "forest", "accuracy", 8000),
    ("banzhaf", "forest", "accuracy", 1000),
    ("tmc", "logistic", "accuracy", 40_000),
    ("loo", "logistic", "log_loss", None),
    ("knn", "forest", "accuracy", None),
    ("oob", "forest", "accuracy", None),
]


def development_sets():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(5000, 20))
    rules = (
        ((z[:, 0] > 0.2) & (z[:, 1] < 0.5))
        | (z[:, 2] > 0.8)
        | ((z[:, 3] < -0.3) & (z[:, 4] > -0.1))
    )
    digits = datasets.load_digits()
    return {
        "paquid": public("paquid/baseline.csv", "outcome", id="ID"),
        "phoneme": public("phoneme/phoneme.csv", "column_6"),
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
        "digits": (digits.data, 1 * (digits.target > 4)),
        "wine": datasets.load_wine(return_X_y=True),
        "diabetes": diabetes(),
        "simulated severity": simulated_table(5000, 39, separation=1.6),
        "simulated rules": (z, 1 * rules),
    }


def reported_sets():
    return {
        "ad_csf": public("ad_csf/ad_data.csv", "Class"),
        "wu_neuropsych": public("wu_neuropsych/AL.csv", "group"),
        "wind": public("wind/wind.csv", "binaryClass"),
        "pol": public("pol/pol.csv", "binaryClass"),
        "simulated ADNI": simulated_adni(),
    }


def draw(features, labels, condition, seed):
    """Return a training set with planted faults, a clean test set, and the faulty rows."""
    rng, k = np.random.default_rng(seed), labels.max() + 1
    features, order = pd.DataFrame(features).rename(columns=str), rng.permutation(len(labels))
    n = min(N_TRAIN, int(0.7 * len(labels)))
    train, test = order[:n], order[n : n + MOST_TEST]
    X, y, faulty = features.take(train).copy(), labels[train].copy(), np.zeros(n, bool)
    if condition == "one way":  # late converters: 30% of the last class pass for the one before
        members = np.flatnonzero(y == k - 1)
        faulty[rng.permutation(members)[: round(2 * FAULTY * members.size)]] = True
        y[faulty] -= 1
    elif condition != "clean":
        faulty[rng.permutation(n)[: round(FAULTY * n)]] = True
    if condition == "flipped":
        y[faulty] = (y[faulty] + rng.integers(1, k, faulty.sum())) % k
    if condition == "corrupted":
        numbers = X.select_dtypes("number").astype(float)
        X[list(numbers)] = (
            numbers
            + 2 * numbers.std().to_numpy() * rng.normal(size=numbers.shape) * faulty[:, None]
        )
    return dataset(X, y, k), dataset(features.take(test), labels[test], k), faulty


def papers_rules(train, seed, executor):
    """Value four fifths on the other fifth, and cut at zero or at the best validation score."""
    valid = paper.split(train, seed)["test"]
    part, scored = train.of_subjects(~valid), {"validation": train.of_subjects(valid)}
    values = METHODS["shapley"](
        Problem(part, scored["validation"], Forest(), CLASS_METRICS["accuracy"], seed),
        8000,
        executor,
    ).values
    curve = cutoffs.removal_curve(
        part, values, scored, Forest(), (max(1, part.n_subjects // 47), 3), seed, executor
    )
    for name, count in (
        ("paper: zero", curve.zero_count),
        ("paper: max valid", curve.best_count("validation", scored["validation"])),
    ):
        kept, scores = ~valid, np.full(train.n_subjects, np.nan)
        kept[~valid], scores[~valid] = curve.kept(count), values
        yield name, kept, scores


def cleanlab_rule(train, seed, executor):
    from cleanlab.filter import find_label_issues

    held_out = np.empty((train.n_subjects, len(train.classes)))
    for fold, held in enumerate(train.folds(5, seed)):
        everyone = [np.ones((~held).sum(), bool)]
        held_out[held] = removal.refit_without(
            train.of_subjects(~held),
            train.of_subjects(held),
            Forest(100),
            everyone,
            seed / fold,
            executor,
        )[0]
    return (
        "cleanlab",
        ~find_label_issues(train.labels, held_out, n_jobs=1),
        held_out[np.arange(len(held_out)), train.labels],
    )


def trial(name, features, labels, condition, number, with_values):
    (train, test, faulty), seed = draw(features, labels, condition, number), Seed(number)
    with Executor(1) as executor:
        opinion = RemovalRule(train)(seed, executor)
        rules = [
            ("everyone", np.ones_like(faulty), None),
            ("oracle", ~faulty, None),
            ("default", opinion.kept, opinion.agreement),
            ("random", removal.random_like(opinion.kept, train.strata, seed, 1)[0], None),
            cleanlab_rule(train, seed, executor),
        ]
        if with_values:
            rules += papers_rules(train, seed, executor)
            for method, model, metric, budget in RANKINGS:
                values = METHODS[method](
                    Problem(train, None, learner_for(model), CLASS_METRICS[metric], seed),
                    budget,
                    executor,
                ).values
                rules.append(
                    (
                        f"{method} ({model}, {metric})",
                        removal.as_many_by(values, opinion.kept, train.strata),
                        values,
                    )
                )
        masks = [kept for _, kept, _ in rules for _ in range(N_FOREST_SEEDS)]
        predicted = removal.refit_without(
            train,
            test,
            Forest(),
            masks,
            seed,
            executor,
            np.tile(seed.states(N_FOREST_SEEDS), len(rules)),
        ).argmax(axis=2)
    accuracy = 100 * (predicted == test.labels).reshape(len(rules), -1).mean(axis=1)
    return [
        {
            "set": name,
            "condition": condition,
            "draw": number,
            "rule": rule,
            "points": own - accuracy[0],
            "removed": 100 * np.mean(~kept),
        }
        | {
            "auc": np.nan
            if scores is None or not faulty.any()
            else roc_auc_score(faulty[~np.isnan(scores)], -scores[~np.isnan(scores)])
        }
        for (rule, kept, scores), own in zip(rules, accuracy, strict=True)
    ]


def tabulate(results, rows):
    """Average over draws, then over sets, so that each set counts the same."""
    results = (
        results.groupby(["rule", "set", "condition"], sort=False)[["points", "auc"]]
        .mean()
        .reset_index()
    )
    points = results.pivot_table("points", rows, "condition", sort=False)[list(CONDITIONS)]
    return (
        points.join(results[results["condition"] == "flipped"].groupby(rows)["auc"].mean())
        .round(3)
        .reset_index()
    )


def main(sets=reported_sets, n_draws=10, n_valued_draws=1):
    trials = Parallel(-1)(
        delayed(trial)(name, *data, condition, number, number < n_valued_draws)
        for name, data in sets().items()
        for condition in CONDITIONS
        for number in range(
            n_draws if len(data[1]) > 1000 else 4 * n_draws
        )  # few test rows need more
    )
    results = pd.DataFrame([row for rows in trials for row in rows]).query("rule != 'everyone'")
    cheap = results[results["rule"].isin(["default", "oracle", "random", "cleanlab"])]
    show("forest_removal_all_draws", tabulate(cheap, ["rule"]))
    show("forest_removal_by_set", tabulate(cheap.query("rule != 'random'"), ["rule", "set"]))
    per_set = cheap.query("rule == 'default'").groupby(["condition", "set"])["points"].sem()
    errors = per_set.groupby("condition").agg(lambda each: np.linalg.norm(each) / len(each))
    show("forest_removal_standard_errors", errors.reset_index())
    if n_valued_draws:
        show(
            "forest_removal_valued_draws",
            tabulate(results[results["draw"] < n_valued_draws], ["rule"]),
        )


if __name__ == "__main__":
    main(development_sets, n_valued_draws=0) if "development" in sys.argv else main()
