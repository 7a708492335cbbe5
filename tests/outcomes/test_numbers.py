"""Numbers as outcomes: metrics, values, the removal rule, and the studies."""

import numpy as np
import pandas as pd
import pytest
import twins
from made_up import number_table
from numpy.testing import assert_allclose
from sklearn import linear_model, metrics
from sklearn.preprocessing import StandardScaler

import cohortlens as cl
from cohortlens.api.inputs import training_data
from cohortlens.execution import Executor
from cohortlens.outcomes import Number
from cohortlens.seeds import Seed
from cohortlens.selection.removal_rule import RemovalRule
from cohortlens.stats.performance import Predictions, ScoredRows

QUICK = {"label": "score", "outcome": "number", "quick": True, "budget": 600, "n_jobs": 1}
THEIR_METRICS = {
    "r2": metrics.r2_score,
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
}


@pytest.mark.parametrize("name", THEIR_METRICS)
def test_metrics_match_scikit_learns_at_any_offset(name):
    rng = np.random.default_rng(0)
    truth, weights = 1e7 + rng.normal(size=50), rng.random((3, 50))
    predicted = truth + rng.normal(size=(2, 50))
    expected = [
        [THEIR_METRICS[name](truth, each, sample_weight=own) for own in weights]
        for each in predicted
    ]
    assert_allclose(Number.metrics[name].statistic(predicted[..., None], truth, weights), expected)


def test_the_calibration_slope_is_that_of_a_weighted_regression():
    rng, rows = np.random.default_rng(0), np.arange(80)
    predicted, weights = rng.normal(size=(80, 1)), rng.random(80)
    truth = 0.6 * predicted[:, 0] + rng.normal(size=80)
    table = Number(("y",)).performance(
        Predictions(predicted, predicted), ScoredRows(truth, rows, weights, (), rows), Seed(0)
    )
    line = linear_model.LinearRegression().fit(predicted, truth, weights)
    assert table.set_index("metric").loc["calibration_slope", "estimate"] == pytest.approx(
        line.coef_[0]
    )


@pytest.mark.parametrize("method", ["shapley", "banzhaf", "beta"])
def test_values_agree_with_enumeration(method):
    table = number_table(49, 3)
    X, y = table.drop(columns="score").to_numpy(), table["score"].to_numpy()
    scaled = StandardScaler().fit(X[:9]).transform(X)

    def score(players):
        if not players:
            return 0.0
        return linear_model.Ridge(alpha=3).fit(scaled[players], y[players]).score(scaled[9:], y[9:])

    exact = twins.semivalues(9, twins.all_scores(9, score), method)
    result = cl.value_subjects(
        X[:9], y[:9], (X[9:], y[9:]), outcome="number", model="ridge", method=method, budget=100_000
    )
    assert np.all(np.abs(result.values - exact) < 4 * result.stderr)
    assert result.stderr.max() < 0.05 * exact.std()


def test_neighbour_values_agree_with_enumeration():
    table = number_table(14, 2)
    X, y = table.drop(columns="score").to_numpy(), table["score"].to_numpy()
    scaled = StandardScaler().fit(X[:8]).transform(X)

    def score(players):
        total = 0.0
        for case in range(8, 14):
            near = sorted(players, key=lambda row: np.sum((scaled[row] - scaled[case]) ** 2))[:5]
            total += np.sum(np.exp(-0.5 * (y[near] - y[case]) ** 2 / y[:8].var())) / 5 / 6
        return total

    result = cl.value_subjects(X[:8], y[:8], (X[8:], y[8:]), outcome="number", method="knn")
    assert_allclose(result.values, twins.semivalues(8, twins.all_scores(8, score)), atol=1e-12)


@pytest.mark.parametrize(
    ("method", "model"),
    [
        ("shapley", "forest"),
        ("tmc", "ridge"),
        ("loo", "ridge"),
        ("knn", "forest"),
        ("oob", "forest"),
        ("oob", "xgboost"),
        ("loo", linear_model.LinearRegression()),
    ],
)
def test_a_wildly_wrong_outcome_gets_a_low_value(method, model):
    table = number_table(60, 3, noise=0.3)
    table.loc[table["score"].idxmin(), "score"] = 12
    result = cl.value_subjects(
        table.drop(columns="score"),
        table["score"],
        outcome="number",
        method=method,
        model=model,
        budget={"shapley": 5000, "tmc": 5000, "oob": 50}.get(method),
        n_jobs=1,
    )
    assert table["score"].idxmax() in np.argsort(result.values)[:3]


@pytest.mark.parametrize(("n_wrong", "n_removed"), [(0, 0), (12, 12)])
def test_the_rule_removes_slips_and_leaves_clean_data_alone(n_wrong, n_removed):
    table = number_table(300, 5, noise=0.5)
    table.loc[: n_wrong - 1, "score"] += np.resize([7, -7], n_wrong)
    data, _ = training_data(table.drop(columns="score"), table["score"], None, "number")
    with Executor(1) as executor:
        kept = RemovalRule(data)(Seed(0), executor).kept
    assert np.flatnonzero(~kept).tolist() == list(range(n_removed))


@pytest.mark.parametrize("model", ["forest", "ridge", "xgboost"])
def test_a_study_is_stored_and_its_explanations_add_up_to_the_prediction(model, tmp_path):
    table = number_table(160, 4)
    run = cl.run_selection(
        table[:120], tmp_path, model=model, method="knn", **QUICK | {"budget": None}
    )
    held_out = run.predictions
    assert run.summary["r2"] == pytest.approx(
        metrics.r2_score(held_out["label"], held_out["predicted"])
    )
    assert run.summary["r2"] > 0.35
    new = cl.predict(tmp_path, table[120:].drop(columns="score"))
    assert metrics.r2_score(table["score"][120:], new.predictions["predicted"]) > 0.3
    for each in (run, new):
        total = each.shap.loc[:, "base_value":].sum(axis=1)
        assert_allclose(total, each.predictions["predicted"], atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_outcomes_give_no_fit_and_no_gain(seed):
    table = number_table(200, 6, seed)
    table["score"] = np.random.default_rng(seed).permutation(table["score"] ** 3)
    run = cl.run_selection(table, **QUICK)
    assert abs(run.summary["r2"]) < 0.07
    assert run.summary["verdict"] != "helped"


def test_an_external_cohort_is_scored_as_numbers():
    table = number_table(200, 4)
    run = cl.run_selection(table[:120], external=table[120:], model="ridge", **QUICK)
    rows = run.tables["external_predictions"]
    scores = run.tables["performance"].query("cohort == 'external' and model == 'selected'")
    assert_allclose(rows["label"], table["score"][120:])
    assert scores.set_index("metric").loc["r2", "estimate"] == pytest.approx(
        metrics.r2_score(rows["label"], rows["predicted"])
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "auc"}, "metric must be one of 'r2'"),
        ({"model": "logistic"}, "model must be one of"),
        ({"model": linear_model.LogisticRegression()}, "scikit-learn regressor"),
        ({"classes": "1,2"}, "is for classes"),
        ({"protocol": "paper"}, "for classes"),
        ({"label": "word"}, "needs numbers"),
        ({"label": "same"}, "nothing to predict"),
        ({"outcome": "count"}, "outcome must be one of"),
    ],
)
def test_what_does_not_apply_is_refused(options, message):
    table = number_table(60, 2).assign(word=pd.Series(["a", "b"] * 30), same=3.0)
    with pytest.raises(cl.CohortError, match=message):
        cl.run_selection(table, **QUICK | options)
