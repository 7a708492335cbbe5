from functools import cache

import numpy as np
import pandas as pd
import pytest
import twins
from made_up import simulated_table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import cohortlens as cl
from cohortlens.learners.base import Sample, Subsets
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.forest import Forest
from cohortlens.seeds import Seed
from cohortlens.valuation import estimate
from cohortlens.valuation.methods import METHODS
from cohortlens.valuation.truncated import settled

FEATURES, LABELS = simulated_table(140, 4, seed=5, separation=2)
VALID = FEATURES[100:], LABELS[100:]
GROUPS = np.array([3, 1, 1, 0, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 5])  # ten subjects, out of order
X, y = FEATURES[:15], LABELS[:15]
PLAYER = pd.factorize(GROUPS)[0]
EMPTY = np.bincount(VALID[1]).max() / 40


@cache
def liblinear_game():
    scaler = StandardScaler().fit(X)
    train, valid = scaler.transform(X), scaler.transform(VALID[0])

    def score(players):
        rows = np.isin(PLAYER, players)
        if len(set(y[rows])) < 2:
            return EMPTY
        return (
            LogisticRegression(solver="liblinear", tol=1e-8)
            .fit(train[rows], y[rows])
            .score(valid, VALID[1])
        )

    return twins.all_scores(10, score)


def value(**options):
    return cl.value_subjects(X, y, VALID, GROUPS, **{"model": "logistic", "n_jobs": 1} | options)


@pytest.mark.parametrize("method", ["shapley", "banzhaf", "beta"])
def test_sampled_values_agree_with_enumeration(method):
    result = value(method=method, budget=200_000)
    assert result.stderr.max() < 1.5e-3
    assert np.all(
        np.abs(result.values - twins.semivalues(10, liblinear_game(), method)) < 4 * result.stderr
    )


@pytest.mark.parametrize("method", ["shapley", "banzhaf", "beta"])
def test_intervals_cover_95_percent_of_the_true_values(method):
    truth = twins.semivalues(10, liblinear_game(), method)
    results = [value(method=method, budget=600, seed=seed) for seed in range(100)]
    assert (
        0.925
        < np.mean([np.abs(each.values - truth) < 1.96 * each.stderr for each in results])
        < 0.975
    )


def test_shapley_values_sum_to_the_gain_of_everyone_over_nobody():
    assert value(budget=50).values.sum() == pytest.approx(
        liblinear_game()[frozenset(range(10))] - EMPTY, abs=1e-12
    )


def test_forest_values_agree_with_enumeration_of_the_mean_game():
    refit = Forest().refitter(Sample(X[:8], y[:8], np.ones(8), 2), VALID[0])

    def score(rows):
        if len(set(y[rows])) < 2:
            return EMPTY
        states = np.random.default_rng(rows).bit_generator.random_raw(100)
        return np.mean(refit(Subsets.of([np.array(rows)] * 100), states).argmax(axis=2) == VALID[1])

    result = cl.value_subjects(X[:8], y[:8], VALID, budget=10_000)
    assert np.all(
        np.abs(result.values - twins.semivalues(8, twins.all_scores(8, score)))
        < 4 * result.stderr + 5e-4
    )


def test_tmc_agrees_with_enumeration_and_stops_by_the_published_rule():
    result = value(method="tmc")
    assert result.stopped_by == "precision"
    assert np.all(
        np.abs(result.values - twins.semivalues(10, liblinear_game())) < 4 * result.stderr
    )
    assert settled(np.array([[1.09, 2.0], [1.0, 2.0]]))
    assert not settled(np.array([[1.21, 2.0], [1.0, 2.0]]))


def test_tmc_ends_a_permutation_after_six_scores_at_the_target():
    labels = np.arange(60) % 2
    features = labels[:, None] * 10.0
    result = cl.value_subjects(
        features, labels, (features, labels), model="logistic", method="tmc", budget=2000
    )
    assert result.values.sum() == pytest.approx(0.5)
    # A permutation takes about eight fits, not sixty, so nearly everyone gets a turn.
    assert np.mean(result.values > 0) > 0.9


def test_leave_one_out_matches_refitting():
    scores, everyone = liblinear_game(), frozenset(range(10))
    assert_allclose(
        value(method="loo").values,
        [scores[everyone] - scores[everyone - {i}] for i in range(10)],
        atol=1e-12,
    )


def test_a_forests_leave_one_out_values_admit_their_noise():
    first, second = (
        cl.value_subjects(
            FEATURES[:100], LABELS[:100], VALID, method="loo", metric="brier", seed=seed
        )
        for seed in (0, 1)
    )
    assert not first.converged
    assert 0.4 < first.stderr.mean() / np.std(first.values - second.values) < 2.5


@pytest.mark.parametrize("n_rows", [3, 15])
def test_knn_values_equal_enumeration(n_rows):
    train, labels, players = X[:n_rows].round(), np.r_[0, 1, y[2:n_rows]], PLAYER[:n_rows]
    scaler = StandardScaler().fit(train)
    distances = ((scaler.transform(VALID[0])[:, None] - scaler.transform(train)) ** 2).sum(axis=2)

    def score(members):
        votes = 0
        for order, label in zip(distances.argsort(axis=1, kind="stable"), VALID[1], strict=True):
            nearest = {}
            for row in order:
                if players[row] in members:
                    nearest.setdefault(players[row], labels[row] == label)
            votes += sum(list(nearest.values())[:5])
        return votes / 5 / 40

    n = players.max() + 1
    result = cl.value_subjects(train, labels, VALID, players, method="knn")
    assert_allclose(result.values, twins.semivalues(n, twins.all_scores(n, score)), atol=1e-12)


def test_out_of_bag_values_match_scikit_learn_for_text_labels():
    forest = RandomForestClassifier(600, oob_score=True, random_state=0).fit(FEATURES, LABELS)
    result = cl.value_subjects(FEATURES, np.array(["a", "b"])[LABELS], method="oob", budget=4000)
    difference = result.values - forest.oob_decision_function_[np.arange(140), LABELS]
    assert np.abs(difference).mean() < 0.025
    assert abs(difference.mean()) < 0.006


def test_out_of_bag_leaves_out_whole_subjects():
    rng = np.random.default_rng(0)
    features, labels, groups = (
        np.repeat(each, 4, axis=0)
        for each in (rng.random((90, 3)), rng.integers(2, size=90), np.arange(90))
    )
    assert cl.value_subjects(features, labels, groups=groups, method="oob").values.mean() < 0.58


def test_cross_fitting_values_everyone_and_finds_flipped_labels():
    features, labels = simulated_table(120, 8, seed=1, separation=5)
    flipped = np.arange(120) < 12
    result = cl.value_subjects(features, labels ^ flipped, model="logistic")
    assert result.converged
    assert result.stopped_by == "precision"
    assert result.noise_share <= 0.1
    assert np.all(result.stderr > 0)
    assert roc_auc_score(flipped, -result.values) > 0.9


def test_the_cap_ends_a_run_and_says_so(monkeypatch):
    monkeypatch.setattr(estimate, "CAP_FITS", 300)
    result = cl.value_subjects(FEATURES, LABELS)
    assert (result.stopped_by, result.converged, result.evaluations) == ("cap", False, 300)


@pytest.mark.parametrize("method", METHODS)
def test_the_same_seed_gives_the_same_bits_on_any_number_of_workers(method):
    one, three, other = (
        cl.value_subjects(
            FEATURES[:50],
            LABELS[:50],
            method=method,
            metric="brier",
            budget=1500,
            n_jobs=jobs,
            seed=seed,
        )
        for jobs, seed in ((1, 0), (3, 0), (1, 1))
    )
    assert one.to_frame().equals(three.to_frame())
    assert not np.array_equal(one.values, other.values)
    assert one.evaluations <= 1500


@pytest.mark.parametrize(
    "model", ["xgboost", DecisionTreeClassifier(max_features=1)], ids=["xgboost", "tree"]
)
def test_other_libraries_repeat_too_with_three_classes(model):
    features, labels = simulated_table(60, 3, 3, separation=3)
    one, two = (
        cl.value_subjects(
            features[:30],
            labels[:30],
            (features[30:], labels[30:]),
            model=model,
            budget=40,
            n_jobs=jobs,
        )
        for jobs in (1, 2)
    )
    assert_array_equal(one.values, two.values)
    assert one.values.sum() > 0.1


def test_a_scikit_learn_classifier_plays_the_same_game():
    result = value(model=make_pipeline(GaussianNB()), method="loo")

    def score(rows):
        return GaussianNB().fit(X[rows], y[rows]).score(*VALID)

    assert_allclose(
        result.values,
        [score(PLAYER >= 0) - score(player != PLAYER) for player in range(10)],
        atol=1e-12,
    )
    assert result.subjects.tolist() == [3, 1, 0, 2, 4, 5, 6, 7, 8, 9]


def test_frames_may_hold_text_and_gaps_and_match_by_name():
    frame = pd.DataFrame(FEATURES, columns=list("abcd")).assign(
        kind=np.array(["x", "y", None])[np.arange(140) % 3]
    )
    frame.loc[::7, "a"] = np.nan
    pipeline = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["kind"]), ("passthrough", ["b"])), GaussianNB()
    )
    for model in ("logistic", pipeline):
        straight, reversed_ = (
            cl.value_subjects(
                frame[:30],
                LABELS[:30],
                (valid, LABELS[100:]),
                model=model,
                method="loo",
                metric="brier",
                n_jobs=1,
            )
            for valid in (frame[100:], frame[100:].iloc[:, ::-1])
        )
        assert_array_equal(straight.values, reversed_.values)
        assert straight.values.std() > 0


class Broken(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        raise RuntimeError("singular")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.zeros(15)}, "only one class"),
        ({"y": np.r_[np.nan, y[1:]]}, "y is missing in 1 rows"),
        ({"y": y[:9]}, "one entry for each of 15 rows"),
        ({"X": np.where(X > 1, np.inf, X)}, "infinite"),
        ({"y": np.arange(15) < 2, "valid": None}, "too few to split"),
        ({"valid": (FEATURES[10:30], LABELS[10:30])}, "share subjects"),
        ({"groups": GROUPS, "valid": (*VALID, np.arange(9, 49))}, "share 1 of their subjects"),
        ({"valid": (VALID[0][:, :3], VALID[1])}, "has 3 features"),
        ({"valid": (VALID[0], VALID[1] + 1)}, "y_valid holds '2'"),
        ({"model": Broken()}, "Broken failed on 15 training rows: singular"),
        ({"model": "svm"}, "model must be one of"),
        ({"method": "exact"}, "method must be one of"),
        ({"budget": 3}, "needs at least 10"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(cl.CohortError, match=message):
        cl.value_subjects(**{"X": X, "y": y, "valid": VALID, "budget": 100, "n_jobs": 1} | change)


def test_cross_fitted_errors_match_the_spread_between_samplings(monkeypatch):
    deal = Dataset.folds
    monkeypatch.setattr(Dataset, "folds", lambda self, n, seed: deal(self, n, Seed(0)))
    first, second = (
        cl.value_subjects(FEATURES, LABELS, model="logistic", budget=5000, seed=seed)
        for seed in (0, 1)
    )
    assert np.var(first.values - second.values) == pytest.approx(
        2 * np.mean(first.stderr**2), rel=0.35
    )
