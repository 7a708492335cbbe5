"""`validate`, the external check that shares its code, and the labels that `predict` keeps."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.metrics import brier_score_loss, roc_auc_score

import cohortlens as cl

OLD_RUNS = Path(__file__).parents[1] / "runs/format_1"
CHEAP = {"id": "id", "method": "random", "remove": "never", "quick": True, "n_jobs": 1, "seed": 3}
OUTCOMES = {
    "class": {"label": "dx", "model": "logistic", "threshold": 0.3},
    "number": {"label": "score", "outcome": "number", "model": "ridge"},
    "slope": {"label": "score", "outcome": "slope", "time": "month", "model": "ridge"},
    "time": {
        "label": "status",
        "duration": "months",
        "event": "ill",
        "horizon": 12,
        "model": "cox",
    },
}


def cohort(n, seed, kind="class", log_odds=0.0):
    rng = np.random.default_rng(seed)
    x, sex = rng.normal(size=n), rng.choice(["F", "M"], n)
    table = pd.DataFrame({"id": [f"s{seed}-{i}" for i in range(n)], "x": x, "sex": sex})
    if kind == "class":
        return table.assign(dx=np.where(rng.random(n) < expit(2 * x + log_odds), "AD", "CN"))
    if kind == "time":
        status = rng.choice(["ill", "ill", "censored"], n)
        return table.assign(months=rng.exponential(20 * np.exp(-x)).round(2) + 1, status=status)
    months = (0, 12, 24) if kind == "slope" else (12,)
    rows = pd.concat(
        [table.assign(month=m, score=x * m / 12 + rng.normal(size=n)) for m in months],
        ignore_index=True,
    )
    return rows if kind == "slope" else rows.drop(columns="month")


def trained(kind):
    tables = {"data": cohort(90, 0, kind), "external": cohort(80, 1, kind)}
    return cl.run_selection(**tables, features="x,sex", **CHEAP, **OUTCOMES[kind])


@pytest.fixture(scope="module")
def run():
    return trained("class")


@pytest.mark.parametrize("kind", OUTCOMES)
def test_it_gives_the_figures_of_the_external_check_and_predict_its_labels(kind, run):
    run = run if kind == "class" else trained(kind)
    checked = run.validate(cohort(80, 1, kind), n_jobs=1)
    scores = run.tables["performance"].query("cohort == 'external' and model == 'selected'")
    assert_frame_equal(checked.tables["performance"], scores.reset_index(drop=True))
    names = {"calibration", "subgroup_scores", "recalibration", "shift", "flow", "characteristics"}
    for name in names | ({"thresholds"} if kind in ("class", "time") else set()):
        assert_frame_equal(checked.tables[name], run.tables[f"external_{name}"])
    expected = run.tables["external_predictions"]
    assert_frame_equal(checked.predictions[list(expected)], expected)
    assert {"calibration", "shift"} <= set(checked.figures)
    assert {"external_calibration", "external_shift"} <= set(run.figures)
    labels = expected.columns.intersection(["label", "months"])
    assert_frame_equal(
        run.predict(cohort(80, 1, kind), n_jobs=1).predictions[labels], expected[labels]
    )


def test_scores_shift_and_recalibration_are_right(run):
    later = cohort(600, 2, log_odds=-2.5)
    later = later.assign(x=later["x"] + 1, site=np.tile(["a", "b", "c"], 200))
    checked, ill = run.validate(later, n_jobs=1), later["dx"] == "AD"
    risks, x = checked.predictions["risk_AD"], cohort(90, 0)["x"]
    assert checked.summary["auc"] == pytest.approx(roc_auc_score(ill, risks))
    within = [roc_auc_score(ill[start::3], risks[start::3]) for start in range(3)]
    assert checked.summary["within_site_auc"] == pytest.approx(np.mean(within), abs=0.01)
    shift = checked.tables["shift"].iloc[0]
    assert shift["estimate"] == pytest.approx((later["x"].mean() - x.mean()) / x.std())
    assert shift["high"] - shift["low"] == pytest.approx(
        3.92 * later["x"].sem() / x.std(), rel=0.15
    )
    again = checked.tables["recalibration"].iloc[0]
    assert again["before"] == pytest.approx(brier_score_loss(ill, risks))
    best = brier_score_loss(ill, expit(2 * (later["x"] - 1) - 2.5))
    assert again["after"] == pytest.approx(best, abs=0.01)
    assert "Recalibration would help" in checked.conclusion[2]
    assert "from the training mean: x (+" in checked.conclusion[3]


def test_training_subjects_are_refused_by_name_or_by_row(run):
    with pytest.raises(cl.CohortError, match="share 2 of their subjects"):
        run.validate(pd.concat([cohort(40, 2), cohort(90, 0)[:2]]))
    with pytest.raises(cl.CohortError, match="90 validation rows also stand in the training set"):
        run.validate(cohort(90, 0).assign(id=range(90)))


def test_options_name_other_columns_and_the_folder_reopens(run, tmp_path):
    later = cohort(80, 1).rename(columns={"id": "code", "dx": "group"})
    with pytest.raises(cl.CohortError, match="'id'"):
        run.validate(later)
    options = {"id": "code", "label": "group", "where": "x > -1", "n_jobs": 1}
    checked = run.validate(later, tmp_path, **options)
    assert len(checked.predictions) == (later["x"] > -1).sum()
    assert cl.load_run(tmp_path).findings == checked.findings
    assert "s1-" not in (tmp_path / "report.html").read_text("utf-8")
    assert run.validate(later, tmp_path, config=tmp_path / "config.toml").folder == tmp_path


def test_a_few_people_are_not_described(run):
    later = cohort(80, 1)
    few = pd.concat([later[later["dx"] == "AD"][:3], later[later["dx"] == "CN"]])
    checked = run.validate(few, n_jobs=1)
    assert "withheld" in checked.findings[0]
    assert checked.figures == ["shift"]


def test_predict_keeps_the_labels_that_it_can(run):
    new = cohort(4, 5).assign(dx=["ad", None, "CN", "FTD"])
    assert run.predict(new).predictions["label"].fillna("").tolist() == ["AD", "", "CN", ""]
    assert run.predict(new.drop(columns="dx")).predictions["label"].isna().all()


def test_released_runs_give_their_external_figures(tmp_path):
    aibl = cl.simulate(tmp_path, subjects=150, seed=2) / "aibl"
    old = cl.load_run(OLD_RUNS / "select")
    expected = old.tables["external_predictions"]
    rows = pd.read_csv(OLD_RUNS / "predict/tables/measurements.csv").merge(
        expected[["subject", "label"]]
    )
    scores = old.tables["performance"].query("cohort == 'external' and model == 'selected'")
    assert old.validate(rows, n_jobs=1).summary["auc"] == pytest.approx(scores["estimate"].iloc[0])
    each_visit = cl.validate(OLD_RUNS / "markers", aibl, n_jobs=1)
    assert each_visit.summary["n_rows"] > each_visit.summary["n_subjects"]
    assert each_visit.summary["auc"] > 0.7
    converted = cl.predict(old, aibl, n_jobs=1).predictions.dropna(subset="label")
    labelled = old.validate(aibl, n_jobs=1).predictions
    assert_frame_equal(
        converted[["subject", "label"]].reset_index(drop=True), labelled[["subject", "label"]]
    )
