"""One estimate and one kind of interval behind the verdict, the tables and the curve."""

import numpy as np
import pandas as pd
import pytest
from made_up import simulated_table
from scipy import stats
from sklearn.metrics import roc_auc_score

import cohortlens as cl
from cohortlens.outcomes import Classes
from cohortlens.seeds import Seed
from cohortlens.selection.evaluation import Criterion
from cohortlens.stats.gains import Gains
from cohortlens.stats.intervals import Interval
from cohortlens.stats.performance import Predictions, ScoredRows

OUTCOME = Classes(("no", "yes"))
ACCURACY = OUTCOME.metrics["accuracy"]
CLEAR, UNCLEAR, LOSS = Interval(3, 1, 5), Interval(3, -1, 7), Interval(-3, -5, -1)


@pytest.mark.parametrize(
    ("chosen", "gain", "lowest_auc", "brier_gain", "verdict"),
    [
        (None, CLEAR, 0.6, 0.01, "helped"),
        (None, CLEAR, 0.6, -0.001, "no detectable difference"),
        (ACCURACY, CLEAR, 0.6, -0.001, "helped"),
        (ACCURACY, CLEAR, 0.45, 0.01, "no detectable difference"),
        (None, UNCLEAR, 0.6, 0.01, "no detectable difference"),
        (None, LOSS, 0.6, 0.01, "harmed"),
    ],
)
def test_the_verdict_follows_the_interval(chosen, gain, lowest_auc, brier_gain, verdict):
    assert Criterion(OUTCOME, chosen).verdict(gain, lowest_auc, brier_gain, True) == verdict


def test_the_gain_is_paired_and_widens_when_folds_disagree():
    rows = np.arange(200)
    scored = ScoredRows(rows // 5 % 2, rows, np.ones(200), OUTCOME.names, rows)
    right = np.eye(2)[scored.labels]
    worse = np.where(rows[:, None] < 20, 1 - right, right)
    even, uneven = (
        Gains(scored, fold_of, Seed(0)).between(
            ACCURACY, Predictions(right, right), Predictions(worse, worse)
        )
        for fold_of in (rows % 5, rows // 40)
    )
    assert even.estimate == uneven.estimate == pytest.approx(0.1)
    assert uneven.low < 0 < 0.05 < even.low < even.high < 0.16
    # The folds gain 0.5, 0, 0, 0 and 0, and each tests a quarter as many as it trains on.
    assert uneven.high == pytest.approx(
        0.1 + stats.t.ppf(0.975, 4) * (0.05 * (1 / 5 + 1 / 4)) ** 0.5
    )


@pytest.fixture(scope="module")
def noisy():
    X, y = simulated_table(200, 4, separation=4)
    table = pd.DataFrame(X).add_prefix("x")
    return table.assign(dx=np.where(y ^ (np.arange(200) % 7 == 0), "yes", "no"))


@pytest.fixture(scope="module")
def run(noisy):
    return cl.run_selection(noisy, label="dx", quick=True, budget=300, threshold=0.3)


def held_out(run, model, metric):
    table = run.tables["performance"].query("model == @model and metric == @metric")
    return table["estimate"].item()


def test_the_verdicts_gain_is_the_tables_own(run):
    summary = run.summary
    assert (summary["model"], summary["metric"]) == ("blend", "auc")
    assert min(summary["removed_per_fold"]) > 0
    difference = held_out(run, "selected", "auc") - held_out(run, "everyone", "auc")
    assert summary["gain"] == pytest.approx(difference)
    row = run.tables["removals"].query("removal == 'selected' and metric == 'auc'").iloc[0]
    assert [row["gain"], row["low"], row["high"]] == pytest.approx(
        [summary["gain"], *summary["gain_interval"]]
    )
    start = run.tables["removal_curve"].query("share_removed == 0")["score"]
    assert start.tolist() == pytest.approx([held_out(run, "everyone", "auc")] * 2)


def test_shapley_values_and_chance_are_tested_beside_the_rule(run):
    removals = run.tables["removals"].query("metric == 'auc'").set_index("removal")
    assert list(removals.index) == ["selected", "shapley", "random"]
    assert removals.loc["shapley", "share_removed"] > 0.1
    assert removals.loc["random", "gain"] == pytest.approx(
        run.tables["random_removals"]["gain"].mean()
    )


def test_the_members_are_scored_on_the_same_rows(run):
    models, rows = run.tables["models"].set_index("model"), run.predictions
    assert {"blend", "linear", "boosting", "forest"} <= set(models.index)
    assert models.loc["blend", "auc"] == pytest.approx(
        roc_auc_score(rows["label"] == "yes", rows["risk_yes"])
    )
    members = models.drop("blend")
    assert members["lead"].tolist() == pytest.approx(models.loc["blend", "auc"] - members["auc"])


def test_the_predicted_class_and_the_accuracy_follow_the_one_risk(run):
    rows = run.predictions
    assert rows["p_yes"].equals(rows["risk_yes"])
    assert (rows["predicted"] == "yes").equals(rows["risk_yes"] >= 0.3)
    assert held_out(run, "selected", "accuracy") == pytest.approx(
        np.mean(rows["predicted"] == rows["label"])
    )
    assert held_out(run, "selected", "commonest_class") == pytest.approx(
        rows["label"].value_counts(normalize=True).max()
    )


def test_explanations_add_up_to_the_risks_log_odds(run):
    total = run.shap.query("`class` == 'yes'").loc[:, "base_value":].sum(axis=1)
    risks = run.predictions["risk_yes"]
    np.testing.assert_allclose(total, np.log(risks / (1 - risks)), atol=1e-4)


def test_the_values_belong_to_the_linear_model(run, noisy):
    alone = cl.run_valuation(noisy, label="dx", budget=300, model="logistic")
    assert run.summary["valuation_model"] == "logistic"
    assert run.values["value"].equals(alone.values["value"])


def test_never_removing_gives_the_model_on_everyone(run, noisy):
    plain = cl.run_selection(noisy, label="dx", quick=True, budget=300, remove="never")
    assert plain.values["kept"].all()
    assert plain.summary["auc"] == pytest.approx(held_out(run, "everyone", "auc"))
    assert "removals" not in plain.tables


def gain_among(people, weights):
    """The gain in accuracy of a model that is always right over one that errs on the first 40."""
    scored = ScoredRows(people % 2, people, weights, OUTCOME.names, people)
    right = np.eye(2)[scored.labels]
    worse = np.where(people[:, None] < 40, 1 - right, right)
    gains = Gains(scored, None, Seed(0))
    return gains.between(ACCURACY, Predictions(right, right), Predictions(worse, worse))


def test_copies_of_a_subjects_row_do_not_narrow_a_gains_interval():
    once, often = (gain_among(np.arange(100).repeat(n), np.ones(100 * n)) for n in (1, 4))
    assert often == pytest.approx(once)


def test_a_gain_follows_the_subjects_weights():
    assert gain_among(np.arange(100), np.repeat([3.0, 1], [40, 60])).estimate == pytest.approx(
        2 / 3
    )


def test_no_changed_prediction_is_no_proof_of_no_gain():
    assert gain_among(40 + np.arange(100), np.ones(100)) == pytest.approx((0, -0.02, 0.02))
