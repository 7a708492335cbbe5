"""An option is applied or refused, never ignored, and a cohort keeps those that defined it."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cohortlens as cl
from cohortlens.api.resolving import settings_for
from cohortlens.settings import SETTINGS_OF, Definition

RELEASED = Path(__file__).parents[1] / "runs/format_1"
VISITS = {"id": "id", "time": "months", "label": "dx"}
CONVERSION = VISITS | {"from_": "MCI", "to": "Dementia", "horizon": 36}
QUICK = {"model": "logistic", "method": "knn", "quick": True, "n_jobs": 1}


def visits(prefix, seed):
    """Return five years of visits, and the month in which each subject converts."""
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=90).round(3)
    onset = np.clip(45 - 15 * risk + rng.normal(0, 15, 90), 1, None)
    rows = [
        (f"{prefix}{i}", month, "Dementia" if month >= onset[i] else "MCI", risk[i], age)
        for i, age in enumerate(rng.integers(55, 90, 90))
        for month in range(0, 61, 12)
    ]
    return pd.DataFrame(rows, columns=["id", "months", "dx", "x", "age"]), onset


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("visits") / "visits.csv"
    visits("A", 0)[0].to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def cohort(path):
    return cl.load_cohort(path, **CONVERSION)


@pytest.fixture(scope="module")
def run(cohort):
    return cl.run_selection(cohort, external=visits("B", 1)[0], **QUICK)


def test_the_external_cohort_is_read_by_the_loaded_cohorts_rules(run):
    converted = int((visits("B", 1)[1] <= 36).sum())
    assert run.summary["external"]["class_rows"] == [90 - converted, converted]


def test_a_run_that_was_not_stored_predicts_as_a_stored_one(run, cohort, tmp_path):
    new = visits("C", 2)[0]
    cl.run_selection(cohort, tmp_path / "run", **QUICK)
    predictions = run.predict(new).predictions
    assert predictions["subject"].tolist() == new["id"].unique().tolist()
    assert_frame_equal(predictions, cl.load_run(tmp_path / "run").predict(new).predictions)


def test_the_config_of_a_run_on_a_loaded_cohort_repeats_it(cohort, tmp_path):
    first = cl.run_valuation(cohort, tmp_path / "run", **QUICK)
    config = tmp_path / "run/config.toml"
    assert_frame_equal(cl.run_valuation(config=config).values, first.values)
    assert_frame_equal(cl.run_valuation(cohort, config=config).values, first.values)


@pytest.mark.parametrize(
    ("name", "value"),
    [("where", "age < 70"), ("drop", "x"), ("horizon", 24), ("site", "age"), ("outcome", "slope")],
)
def test_another_data_option_beside_a_cohort_is_refused(cohort, name, value):
    with pytest.raises(cl.CohortError, match=f"{name}= is .* but this cohort was loaded"):
        cl.run_valuation(cohort, **QUICK, **{name: value})


def test_the_same_data_options_may_be_given_again(cohort):
    assert cl.run_valuation(cohort, **QUICK, **CONVERSION).settings.horizon == 36


def test_markers_takes_the_horizon_of_its_forecast_beside_a_cohort(path):
    cohort = cl.load_cohort(path, "markers", **VISITS)
    assert settings_for(SETTINGS_OF["markers"], cohort, {"horizon": 24}).horizon == 24


def test_a_cohort_for_the_other_study_is_refused_if_it_differs(cohort, simulated):
    with pytest.raises(cl.CohortError, match="purpose='markers'"):
        cl.run_markers(cohort)
    with pytest.raises(cl.CohortError, match="purpose='select'"):
        cl.run_valuation(cl.load_cohort(simulated / "adni", "markers"))


def test_a_cohort_that_both_studies_read_alike_serves_both(path):
    run = cl.run_valuation(cl.load_cohort(path, "markers", **VISITS), **QUICK)
    assert_frame_equal(run.values, cl.run_valuation(path, **VISITS, **QUICK).values)


@pytest.mark.parametrize(
    ("study", "options", "refused"),
    [
        (cl.run_valuation, {"external": "other.csv"}, "external"),
        (cl.run_valuation, {"protocol": "paper"}, "protocol"),
        (cl.run_selection, {"landmark": 12}, "landmark"),
        (cl.run_markers, {"metric": "auc"}, "metric"),
        (cl.run_markers, {"outcome": "number"}, "outcome"),
        (cl.load_cohort, {"seed": 3}, "seed"),
        (cl.run_selection, {"protocol": "paper", "site": "age"}, "site"),
        (cl.run_valuation, {"method": "knn", "metric": "auc"}, "metric"),
        (cl.run_valuation, {"time_unit": "days"}, "time_unit"),
        (cl.run_markers, {"landmark": 12}, "landmark"),
    ],
)
def test_an_option_without_effect_is_refused(path, study, options, refused):
    with pytest.raises(cl.CohortError, match=f"{refused}= would have no effect"):
        study(path, id="id", label="dx", **options)


def test_an_option_without_effect_in_a_config_is_noted(path, write):
    config = write("config.toml", 'method = "knn" | metric = "auc"')
    run = cl.run_valuation(path, **VISITS, model="logistic", config=config)
    assert run.summary["notes"][-1].startswith("--metric had no effect")


@pytest.mark.parametrize("study", ["value", "select", "markers", "predict"])
def test_released_configs_give_their_own_settings_and_define_a_cohort(study):
    config = RELEASED / study / "config.toml"
    written = tomllib.loads(config.read_text("utf-8"))
    settings = settings_for(SETTINGS_OF[study], None, {"config": config})
    assert settings.budget == written.get("budget")
    assert list(settings_for(Definition, None, {"config": config}).features) == written["features"]


def test_f1_needs_to_know_the_positive_class():
    table = visits("A", 0)[0].replace({"MCI": "red", "Dementia": "blue"})
    with pytest.raises(cl.CohortError, match="order of the classes"):
        cl.run_valuation(table, id="id", label="dx", metric="f1")
