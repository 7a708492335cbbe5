"""The opening of a `select` report, its tables and the terminal tell one story."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reading_pages import changed, grid, report
from sklearn.metrics import roc_auc_score
from stated_numbers import misstated

import cohortlens as cl
from cohortlens.report import words
from cohortlens.report.subjects import page_data

QUICK = {"id": "id", "label": "dx", "positive": "ill", "quick": True, "budget": 200}


def people(n=150):
    rng = np.random.default_rng(0)
    marker, other, noise = rng.normal(size=(3, n))
    ill = marker + 0.3 * noise > 0.4
    ill[np.argsort(marker)[:9]] = True  # for the removal rule to find
    table = {"id": range(n), "age": rng.normal(70, 5, n), "marker": marker, "other": other}
    return pd.DataFrame(table).assign(dx=np.where(ill, "ill", "well"))


def numbers(text):
    return [float(n) for n in re.findall(r"[+-]?\d+\.\d+", text.replace("\u2212", "-"))]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return cl.run_selection(people(), tmp_path_factory.mktemp("story"), **QUICK)


@pytest.fixture(scope="module")
def plain():
    table = people().drop(columns="age")
    return cl.run_selection(table, model="logistic", remove="never", threshold=0.3, **QUICK)


def test_the_page_and_the_terminal_answer_in_the_same_order(run, command):
    questions = ["Who was studied", "How good is the model", "What does it add", "Did removing"]
    for text in (report(run).partition("Quick run")[2], command("report", run.folder)[1]):
        assert re.findall("|".join(questions), text) == questions


def test_every_number_stated_is_a_stored_one(run, plain):
    assert misstated(run) == []
    assert misstated(plain) == []


def test_the_figures_at_the_threshold_are_those_of_the_predicted_classes(plain):
    rows = plain.predictions
    ill, positive = rows["label"] == "ill", rows["predicted"] == "ill"
    cells = grid(plain, "Figures by threshold").set_index("Threshold").loc["30%"]
    assert cells["Sensitivity"].startswith(f"{positive[ill].mean():.0%} (")
    assert cells["NPV"].startswith(f"{1 - ill[~positive].mean():.0%} (")
    assert f"the logistic model has sensitivity {positive[ill].mean():.0%}" in report(plain)


def test_the_sample_is_judged_by_its_events(plain):
    events = plain.predictions["label"].value_counts().min()
    assert f"for 2 parameters: {events / 2:.1f} events per parameter" in report(plain)
    assert "so the sample of 150 falls short" in report(plain)
    assert plain.plot("learning_curve").axes[0].get_xticks().tolist() == [30, 60, 90, 120]


def test_the_first_finding_is_still_the_verdict(run):
    assert run.findings[0].startswith("Removing subjects")


def test_the_scores_are_those_of_the_predictions(run):
    rows = run.predictions
    auc = roc_auc_score(rows["label"] == "ill", rows["risk_ill"])
    right, guessed = (rows["label"] == rows["predicted"]).mean(), (rows["label"] == "well").mean()
    assert f"AUC is {auc:.2f}" in run.conclusion[1]
    assert f"Accuracy is {right:.0%}" in run.conclusion[1]
    assert f"commonest class gives {guessed:.0%}" in run.conclusion[1]


def test_the_verdict_and_the_table_give_one_gain_in_points(run):
    gain = 100 * np.array([run.summary["gain"], *run.summary["gain_interval"]])
    cell = grid(run, "Ways to remove subjects").loc["The removal rule", "Gain in AUC (points)"]
    assert numbers(cell) == pytest.approx(gain, abs=0.05)
    assert numbers(run.findings[0])[:3] == numbers(cell)


def test_the_curve_is_in_points(run):
    curve = run.tables["removal_curve"].query("order == 'value' and metric == 'auc'")
    axes = run.plot("removal_curve").axes[0]
    assert axes.get_ylabel() == "Gain in AUC (points)"
    assert axes.lines[0].get_ydata() == pytest.approx(100 * curve["change"].to_numpy())


def test_added_value_names_the_base_features(run):
    assert "uses only Age" in run.conclusion[2]
    assert numbers(run.conclusion[2])[1] == pytest.approx(100 * run.summary["added_auc"], abs=0.05)


def test_the_members_and_the_valued_model_are_named(run):
    assert len(grid(run, "The blend and its members")) == len(run.tables["models"])
    assert "The values belong to the logistic model, not to the blend." in report(run)
    assert "Platt" not in report(run)


@pytest.mark.parametrize(
    ("lowest_auc", "reason"),
    [(0.6, "Brier score got worse by 0.4 points, which vetoes"), (0.45, "no better than chance")],
)
def test_a_gain_that_does_not_count_is_explained(run, lowest_auc, reason):
    found = changed(
        run,
        {"comparisons": run.tables["comparisons"].assign(estimate=-0.004)},
        verdict="no detectable difference",
        gain=0.02,
        gain_interval=[0.01, 0.03],
        auc_interval=[lowest_auc, 0.9],
    )
    assert reason in found.findings[0]


def test_a_study_without_removal_never_speaks_of_it(plain):
    assert not re.findall(r"[Rr]emov|[Kk]eeping everyone|→", report(plain))
    assert "AUC is" in plain.findings[0]
    assert "status" not in page_data(plain.results)["subjects"]


def test_no_comparison_is_claimed_without_base_features(plain):
    assert "No base model was fitted" in plain.conclusion[2]
    assert "Base model" not in report(plain)


def test_the_threshold_is_stated(plain):
    assert "threshold for predicting ill is a risk of 30%" in plain.conclusion[1]
    assert "is a risk of 30%" in report(plain.predict(people(20).drop(columns="dx")))


@pytest.mark.parametrize(
    ("gain", "metric", "text"),
    [
        ((0.013, -0.0002, 0.026), "auc", "+1.3 (-0.02 to +2.6)"),
        ((0.013, -2e-8, 0.026), "brier", "+1.3 (-0.000 to +2.6)"),
        ((-1e-17, -0.01, 0.01), "accuracy", "0.0 (-1.0 to +1.0)"),
        ((1.5, -0.002, 3), "mae", "+1.5 (-0.002 to +3.0)"),
    ],
)
def test_signs_are_true(gain, metric, text):
    assert words.change(gain, metric, "").replace("\u2212", "-") == text


def test_a_released_run_gains_the_commonest_class():
    released = cl.load_run(Path(__file__).parents[1] / "runs/format_1/select")
    row = "Accuracy of guessing the commonest class"
    assert grid(released, "Held-out performance").loc[row].iloc[0] == f"{27 / 48:.0%}"
    assert grid(released, "External performance").loc[row].iloc[0] == f"{16 / 28:.0%}"
    assert "is a logistic model that uses only MMSE" in released.conclusion[2]
