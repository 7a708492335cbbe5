"""Studies of a time to an event, from a table to predictions for new subjects."""

import numpy as np
import pandas as pd
import pytest
import survival_twins
from made_up import PUBLIC_DATA
from numpy.testing import assert_allclose
from survival_twins import simulated, true_risk

import cohortlens as cl
from cohortlens.execution import Executor
from cohortlens.learners.registry import learner_for
from cohortlens.learners.steps import NO_STEPS
from cohortlens.seeds import Seed
from cohortlens.selection import nested
from cohortlens.selection.procedure import Procedure
from cohortlens.selection.record import dataset_of
from cohortlens.stats.events import EVENT, event_times
from cohortlens.store.models import model_files, read_model

ENDS = ["alive", "dementia", "death"]
DATA = {"label": "status", "duration": "months", "event": "dementia", "competing": "death"}
DATA |= {"horizon": "6,12"}
QUICK = DATA | {"quick": True, "budget": 200, "n_jobs": 1}
PLAIN = QUICK | {"remove": "never", "method": "knn", "budget": None}


def table_of(X, labels):
    """The twins' times are years."""
    table = pd.DataFrame(X, columns=[*"abcd"])
    return table.assign(status=np.array(ENDS)[labels["status"]], months=12 * labels["time"])


def labels_of(rows):
    status = pd.Index(["censored", "event", "competing event"]).get_indexer(rows["label"])
    return event_times(rows["months"], status)


@pytest.fixture(scope="module")
def table():
    return table_of(*simulated(500))


@pytest.fixture(scope="module")
def run(table):
    return cl.run_selection(table[:300], external=table[300:], base="d", **QUICK)


def test_the_headline_is_the_concordance_of_the_stored_predictions(run):
    rows = run.predictions
    expected = survival_twins.concordance(
        rows["score"].to_numpy(), labels_of(rows), np.ones(300), 12
    )
    assert run.summary["concordance"] == pytest.approx(expected)
    assert run.summary["concordance_interval"][0] > 0.55


def test_features_add_value_to_a_base_of_noise(run):
    assert run.summary["added_concordance"] > 0.1


def test_each_member_of_the_blend_is_scored(run):
    assert run.tables["models"]["model"].tolist() == ["blend", "cox", "boosting", "forest"]


def test_an_external_cohort_is_scored_at_the_same_horizons(run):
    rows = run.tables["external_predictions"]
    scores = run.tables["performance"].query("cohort == 'external' and model == 'selected'")
    found = scores.set_index(["metric", "class"])["estimate"]
    assert found["mean_risk", "6"] == pytest.approx(rows["risk_6"].mean())
    observed = survival_twins.risk_by(labels_of(rows), np.ones(200), 12)
    assert found["observed_risk", "12"] == pytest.approx(observed)


def test_effects_over_time_find_the_true_causes_and_grow(run):
    effects = run.tables["effects_over_time"].set_index(["feature", "months"])["mean_abs_shap"]
    assert effects["a", 12] > 3 * effects["d", 12]
    assert effects["a", 12] > 2 * effects["a", 1]


def test_leaving_at_random_is_not_predicted(run):
    low, high = run.summary["drop_out_concordance_interval"]
    assert low < 0.5 < high


def test_leaving_that_follows_a_feature_is_found():
    X, labels = simulated(300, censoring=1e-6)
    leaving = np.random.default_rng(1).exponential(np.exp(-1.5 * X[:, 3]))
    labels = event_times(
        np.minimum(labels["time"], leaving), labels["status"] * (labels["time"] < leaving)
    )
    run = cl.run_selection(table_of(X, labels), model="cox", remove="never", **QUICK)
    assert run.summary["drop_out_concordance_interval"][0] > 0.7


@pytest.mark.parametrize("model", ["blend", "forest", "cox", "xgboost"])
def test_a_stored_model_gives_rising_curves_and_explanations_that_add_up(model, table, tmp_path):
    run = cl.run_selection(table[:300], model=model, **PLAIN)
    (tmp_path / "model").mkdir()
    for name, content in model_files(run.model, learner_for(model, "time")).items():
        (tmp_path / name).write_bytes(content)
    stored, features = read_model(tmp_path), table.loc[300:, [*"abcd"]]
    new = run.predict(features, n_jobs=1)
    curves = new.tables["risk_curves"]["risk"].to_numpy().reshape(200, 12)
    assert stored.outcome.horizons == (6, 12)
    assert_allclose(stored.predictor(features).risks[:, 1:], curves)
    assert_allclose(curves[:, [5, 11]], new.predictions[["risk_6", "risk_12"]])
    assert np.all(np.diff(curves) >= 0)
    assert np.abs(curves[:, -1] - true_risk(features.to_numpy(), 1)).mean() < 0.09
    scores = stored.predictor(features).outputs[:, 0]
    assert_allclose(new.shap.loc[:, "base_value":].sum(axis=1), scores, atol=1e-4)
    assert ("shap_over_time" in new.tables) == (model in ("blend", "forest"))
    if model == "forest":
        totals = new.tables["shap_over_time"].loc[:, "base_value":].sum(axis=1)
        assert_allclose(totals, stored.predictor(features).outputs[:, 1:].ravel(), atol=1e-6)


@pytest.mark.parametrize("model", ["blend", "forest"])
def test_held_out_outcomes_never_reach_a_fit(model, table):
    held = np.arange(200) < 50
    changed = table[:200].copy()
    changed.loc[held, ["status", "months"]] = "alive", 0.5

    def risks(rows):
        data = dataset_of(cl.load_cohort(rows, **DATA))[0]
        procedure = Procedure(learner_for(model, "time"), data.outcome.headline, NO_STEPS)
        with Executor(1) as executor:
            folds = nested.cross_validate(data, [held], procedure, Seed(0), executor)
        return nested.held_out_predictions(folds)["selected"].risks

    assert_allclose(risks(changed), risks(table[:200]), rtol=0)


@pytest.mark.parametrize("seed", range(2))
def test_shuffled_outcomes_give_chance_and_no_gain(seed):
    X, labels = simulated(300, seed)
    shuffled = np.random.default_rng(seed).permutation(labels)
    summary = cl.run_selection(table_of(X, shuffled), base="a", **QUICK).summary
    assert abs(summary["concordance"] - 0.5) < 0.08
    assert summary["added_concordance_interval"][0] < 0
    assert summary["verdict"] != "helped"


@pytest.mark.parametrize("model", ["blend", "forest"])
def test_risks_are_calibrated_under_heavy_censoring_and_many_deaths(model):
    X, labels = simulated(3000, censoring=1.8)
    rows = cl.run_selection(table_of(X, labels), model=model, **PLAIN).predictions
    truth = pd.Series(true_risk(X, 1)).groupby(thirds := pd.qcut(rows["risk_12"], 3)).mean()
    assert np.mean(labels["status"] == 0) > 0.6
    assert_allclose(rows["risk_12"].groupby(thirds).mean(), truth, atol=0.04)


def test_removal_leaves_the_mean_risk_that_of_everyone():
    X, labels = simulated(400, censoring=1e-6)
    X[:, 0] = X[:, 0] > -0.3
    early = (X[:, 0] == 1) | (np.arange(400) % 12 == 0)
    labels = event_times(np.where(early, 0.1 + 0.3 * X[:, 3] ** 2 % 0.8, 2), EVENT * early)
    table = table_of(X, labels).drop(columns="d")
    run = cl.run_selection(table, model="cox", keep="a", **QUICK | {"competing": ()})
    assert min(run.summary["removed_per_fold"]) > 0
    assert run.predictions["risk_12"].mean() == pytest.approx(early.mean(), abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"explainer": "kernel"}, "has exact SHAP values"), ({"protocol": "paper"}, "is for classes")],
)
def test_what_does_not_apply_is_refused(options, message, table):
    with pytest.raises(cl.CohortError, match=message):
        cl.run_selection(table, **QUICK | options)


def test_sites_are_left_out_and_groups_are_audited(table):
    rows = table.assign(centre=np.arange(500) % 3, sex=np.arange(500) % 2)
    tables = cl.run_selection(rows, model="cox", site="centre", **PLAIN).tables
    scores = tables["performance"].query("cohort == 'new_sites' and metric == 'concordance'")
    assert scores["estimate"].iloc[0] > 0.6
    assert {"site", "sex"} <= set(tables["subgroups"]["variable"])
    assert tables["audit"].query("variable == 'class'")["subjects"].sum() == 500


def test_deaths_keep_the_risk_of_myeloma_near_a_tenth():
    if not (path := PUBLIC_DATA / "survival/mgus2.csv").exists():
        pytest.skip("needs the public data")
    options = {"id": "id", "event": "PCM", "horizon": "120,240"}
    run = cl.run_selection(path, **PLAIN | options)
    assert run.predictions["risk_240"].mean() == pytest.approx(0.10, abs=0.01)
