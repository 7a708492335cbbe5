"""Which interactions are claimed, and how features are traced. All data is simulated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import cohortlens as cl
from cohortlens.explaining.dependence import trace, trace_by
from cohortlens.explaining.pairs import HeldOut, held_out_z, strongest_pairs


def held_out(seed, product, n_rows=600, copies=1):
    """A forest's probabilities, for log-odds that add up but for `product` times x0 x3."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5)) + 0.7 * rng.normal(size=(n_rows, 1))
    odds = 1.5 * X[:, 0] + 0.6 * X[:, 1] ** 2 + np.tanh(2 * X[:, 2]) + product * X[:, 0] * X[:, 3]
    y, folds = (rng.random(n_rows) < expit(odds - 1)) * 1, np.arange(n_rows) % 5
    pairs = np.zeros((n_rows, 5, 5))
    for held in (folds == fold for fold in range(5)):
        model = cl.ForestClassifier(10, random_state=0).fit(X[~held], y[~held])
        result = cl.explain(model, X[held], X[~held][:50], n_jobs=1, interactions=True)
        pairs[held] = result.interactions[..., 1]
    rows = np.tile(np.arange(n_rows), copies)
    table, ones = pd.DataFrame(X[rows]).add_prefix("x"), np.ones(rows.size)
    return HeldOut(table, pairs[rows], 0 * ones, np.eye(2)[y[rows]], 1, ones, rows, folds[rows])


@pytest.mark.parametrize("seed", range(6))
def test_additive_log_odds_give_stable_pairs_but_no_claim(seed):
    table = strongest_pairs(held_out(seed, 0))
    assert (table["folds"] == 5).any()
    assert not table["confirmed"].any()


@pytest.mark.parametrize("seed", range(3))
def test_a_product_is_claimed_and_nothing_else(seed):
    table = strongest_pairs(held_out(seed, 2)).query("confirmed")
    assert table[["feature", "other"]].to_numpy().tolist() == [["x0", "x3"]]


def test_repeated_visits_add_no_evidence():
    once, thrice = (held_out_z(held_out(0, 2, copies=copies), 0, 3) for copies in (1, 3))
    assert thrice == pytest.approx(once, rel=0.05)


def test_a_small_cohort_is_not_tested():
    assert strongest_pairs(held_out(0, 2, n_rows=40))["held_out_z"].isna().all()


def test_a_trace_keeps_the_features_own_units_and_counts_people():
    values = pd.Series([*range(100, 340, 10)] * 2 + [np.nan], name="tau")
    table = trace(values, values.fillna(-50).to_numpy() / 100, np.arange(49) % 24)
    assert table["level"].fillna("").tolist() == ["", "", "missing"]
    assert_allclose(table["value"], [155, 275, np.nan])
    assert_allclose(table["shap"], [1.55, 2.75, -0.5])
    assert table["people"].tolist() == [12, 12, 1]


def test_a_second_feature_with_two_values_is_split_between_them():
    dose, mostly_one = pd.Series([0, 1] * 10, name="dose"), pd.Series([0] * 4 + [1] * 16, name="b")
    table = trace_by(dose, mostly_one, (dose * mostly_one).to_numpy(float), np.arange(20))
    assert table.groupby("side")["shap"].max().to_dict() == {"higher": 1, "lower": 0}
