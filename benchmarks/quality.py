"""The blend against its peers, and what removal does to it, with clean and with flipped labels.

`python quality.py development` uses the sets on which the design was chosen, and the docs report
the others. Each repeat draws up to 720 rows and splits them five ways, the same for every model.
The peers' predictions are kept in the folder that `COHORTLENS_PEER_CACHE` names, if any.
"""

import os
import sys

import numpy as np
import pandas as pd
from harness import show
from joblib import Memory
from quality_peers import PEERS, peer_risks
from quality_sets import DEVELOPMENT, REPORTED
from sklearn.metrics import roc_auc_score

from cohortlens.execution import Executor
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.registry import learner_for
from cohortlens.outcomes import Classes
from cohortlens.seeds import Seed
from cohortlens.selection.removal_rule import rule_for
from cohortlens.stats.calibration import calibration_slope

MOST_ROWS, N_FOLDS, FLIPPED = 720, 5, 0.15
BLEND, FOREST = learner_for("blend"), learner_for("forest")
cached_peer_risks = Memory(os.environ.get("COHORTLENS_PEER_CACHE"), verbose=0).cache(peer_risks)


def dataset(features, labels, n_classes):
    return Dataset(
        features,
        labels,
        np.arange(len(labels)),
        np.ones(len(labels)),
        Classes(tuple(map(str, range(n_classes)))),
    )


def splits(load, n_repeats):
    """Yield each repeat's number, and a seed, training set and test set for each of its folds."""
    features, labels = load()
    features = pd.DataFrame(features).rename(columns=str)
    for repeat in range(n_repeats):
        rows = Seed(repeat).generator().permutation(len(labels))[:MOST_ROWS]
        data = dataset(features.take(rows), labels[rows], 2)
        for fold, held in enumerate(data.folds(N_FOLDS, Seed(repeat) / "folds")):
            yield repeat, Seed(repeat) / fold, data.of_subjects(~held), data.of_subjects(held)


def peers(train, test):
    sample, transform = train.prepare(learner_for("logistic"))
    arrays = sample.features, sample.targets, transform(test.features)
    return {name: cached_peer_risks(name, *arrays) for name in PEERS}


def with_and_without(learner, train, test, seed, executor):
    """Return the test risks of a fit on everyone and of one after removal, and the judgement."""
    judgement = rule_for(learner, train)(seed / "rule", executor)
    sample, transform = train.prepare(learner)
    everyone, selected = (
        learner.fit_on(sample, train.rows_of(kept), seed.state()).predict(transform(test.features))
        for kept in (np.ones_like(judgement.kept), judgement.kept)
    )
    return everyone[:, 1], selected[:, 1], judgement


def trial(train, test, seed, executor):
    """Return each model's test risks, and the fold's other figures."""
    risks = peers(train, test)
    risks["0.2.0"] = with_and_without(FOREST, train, test, seed, executor)[1]
    risks["blend"], risks["removal"], clean = with_and_without(BLEND, train, test, seed, executor)
    n = train.n_subjects
    flipped = (seed / "flips").generator().permutation(n) < FLIPPED * n
    noisy = dataset(train.features, train.labels ^ flipped, 2)
    risks["flipped blend"], risks["flipped removal"], judgement = with_and_without(
        BLEND, noisy, test, seed, executor
    )
    knowing = np.where(flipped, 1 - clean.agreement, clean.agreement)
    return risks, {
        "finding": 100 * roc_auc_score(flipped, -judgement.agreement),
        "finding, true labels": 100 * roc_auc_score(flipped, -knowing),
        "removed": 100 * np.mean(~clean.kept),
        "flipped removed": 100 * np.mean(~judgement.kept),
    }


def measure(name, load, n_repeats, executor):
    """Return a row per fold, and the calibration slopes of all held-out risks together."""
    rows, pooled = [], []
    for repeat, seed, train, test in splits(load, n_repeats):
        risks, figures = trial(train, test, seed, executor)
        aucs = {model: 100 * roc_auc_score(test.labels, own) for model, own in risks.items()}
        rows.append({"set": name, "repeat": repeat} | aucs | figures)
        pooled.append((risks["blend"], risks["removal"], test.labels))
    *risks, labels = map(np.concatenate, zip(*pooled, strict=True))
    blend, removal = (
        calibration_slope(own, labels == 1, np.ones((1, labels.size)))[0] for own in risks
    )
    return pd.DataFrame(rows).assign(**{"blend slope": blend, "removal slope": removal})


def contrasts(results):
    """Each set counts the same. Standard errors are over the repeats, for these sets."""
    best = results[list(PEERS)].mean().idxmax()
    by_repeat = results.groupby(["set", "repeat"]).mean()
    for model, against in (
        ("blend", best),
        ("removal", best),
        ("blend", "0.2.0"),
        ("removal", "0.2.0"),
        ("removal", "blend"),
        ("flipped removal", "flipped blend"),
        ("finding", "finding, true labels"),
    ):
        gains = (by_repeat[model] - by_repeat[against]).groupby("set")
        error = np.linalg.norm(gains.sem()) / gains.ngroups
        yield {"model": model, "against": against, "points": gains.mean().mean(), "error": error}


def main(sets=REPORTED, n_repeats=2):
    with Executor(1) as executor:
        results = pd.concat(measure(*each, n_repeats, executor) for each in sets.items())
    by_set = results.drop(columns="repeat").groupby("set", sort=False).mean()
    for model in ("blend", "removal"):
        by_set[f"{model} less best peer"] = by_set[model] - by_set[list(PEERS)].max(axis=1)
    by_set.loc["mean"] = by_set.mean()
    show("quality_by_set", by_set.T.rename_axis("figure").reset_index())
    show("quality_contrasts", contrasts(results))


if __name__ == "__main__":
    main(DEVELOPMENT if "development" in sys.argv else REPORTED)
