import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from made_up_sites import MEASURES, at_sites
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit

import cohortlens as cl
from cohortlens.execution import Executor
from cohortlens.learners.registry import learner_for
from cohortlens.learners.steps import Steps
from cohortlens.seeds import Seed
from cohortlens.selection import nested
from cohortlens.selection.harmonising import harmonising_for
from cohortlens.selection.procedure import Procedure
from cohortlens.selection.record import dataset_of
from cohortlens.selection.removal import refit_without
from cohortlens.selection.sufficiency import Sufficiency
from cohortlens.store.models import read_model
from cohortlens.valuation.methods import METHODS

WHOLE = at_sites((80, 70, 60, 50)).rename(columns={"site": "scanner"})
TRAIN, LATER = WHOLE[WHOLE.index % 4 > 0], WHOLE[WHOLE.index % 4 == 0]
KEYS = {"label": "ill", "id": "id", "site": "scanner"}
CHEAP = {"model": "logistic", "method": "knn", "quick": True, "n_jobs": 1, "harmonise": True}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("harmonised") / "run"
    return cl.run_selection(TRAIN, out, external=LATER, remove="never", **KEYS, **CHEAP)


@pytest.fixture(scope="module")
def later(run):
    return run.predict(LATER)


def procedure_for(cohort, model, base=()):
    outcome = cohort.outcome
    steps = Steps(harmonising=harmonising_for(cohort))
    learner = learner_for(model, outcome.task)
    return Procedure(learner, outcome.headline, steps, removes=False, base=base)


def one_fold(data, procedure):
    held = np.arange(data.n_subjects) % 3 == 0
    with Executor(1) as executor:
        return nested.cross_validate(data, [held], procedure, Seed(0), executor)[0]


def test_predict_gives_the_external_checks_risks(run, later):
    assert_allclose(later.predictions["risk_yes"], run.tables["external_predictions"]["risk_yes"])
    assert set(later.predictions["harmonised"]) == {"by site"}


def test_an_export_harmonises_as_its_run_does(run, later, tmp_path):
    cl.export(run, tmp_path / "shared")
    validated = cl.validate(tmp_path / "shared", LATER)
    card = (tmp_path / "shared/model_card.html").read_text(encoding="utf-8")
    assert_allclose(validated.predictions["risk_yes"], later.predictions["risk_yes"])
    assert "removes the effects of its training sites" in card


def test_a_shifted_site_no_longer_shifts_the_risks(run, later):
    def spread(predicted):
        return predicted.predictions["risk_yes"].groupby(LATER["scanner"].to_numpy()).mean().std()

    assert spread(later) < spread(run.predict(LATER.assign(scanner="elsewhere"))) / 2


def test_explanations_add_up_to_the_harmonised_output(later):
    shap = later.shap.query("`class` == 'yes'")
    total = shap[["base_value", "age", "sex", *MEASURES]].sum(axis=1)
    assert_allclose(total, logit(later.predictions["p_yes"]), atol=1e-6)


@pytest.mark.parametrize(
    "rows",
    [
        LATER.assign(scanner="elsewhere"),
        LATER.drop(columns="scanner"),
        LATER.rename(columns={"scanner": "site"}),
    ],
)
def test_rows_without_a_known_site_are_predicted_with_a_caution(run, rows):
    predicted = run.predict(rows)
    assert set(predicted.predictions["harmonised"]) == {"no"}
    assert "site's effect remains" in predicted.findings[1]


def test_predict_can_be_told_the_column_of_sites(run, later):
    renamed = run.predict(LATER.rename(columns={"scanner": "where"}), site="where")
    assert_array_equal(renamed.predictions["risk_yes"], later.predictions["risk_yes"])


def test_another_cohorts_sites_are_new_whatever_their_names(run):
    predictor, cohort = read_model(run.folder).predictor, cl.load_cohort(LATER, **KEYS)
    assert not predictor.inputs(cohort).equals(cohort.features)
    assert predictor.inputs(replace(cohort, name="AIBL")).equals(cohort.features)


def test_a_model_without_its_site_effects_is_damaged(run, tmp_path):
    shutil.copytree(run.folder / "model", tmp_path / "model")
    arrays = dict(np.load(path := tmp_path / "model/arrays.npz"))
    del arrays["harmoniser_shift"]
    np.savez(path, **arrays)
    with pytest.raises(cl.CohortError, match="damaged"):
        read_model(tmp_path)


def test_neither_held_out_rows_nor_any_label_change_a_parameter():
    cohort = cl.load_cohort(TRAIN, **KEYS)
    data, procedure = dataset_of(cohort)[0], procedure_for(cohort, "logistic")
    features, context = data.features.copy(), data.context.copy()
    features.loc[::3, MEASURES] *= 3
    context.loc[::3, ["age", "site"]] = 20.0, "clinic 0"
    moved = replace(data, features=features, context=context)
    first, *others = (
        one_fold(each, procedure).selected.predictors["selected"]
        for each in (data, moved, replace(data, labels=data.labels[::-1]))
    )
    assert_array_equal(first(data.features).risks, others[0](data.features).risks)
    for other in others:
        assert first.harmoniser.layout == other.harmoniser.layout
        assert_array_equal(np.vstack(first.harmoniser.combat), np.vstack(other.harmoniser.combat))


@pytest.mark.parametrize(
    "outcome",
    [
        {"label": "ill"},
        {"label": "score", "outcome": "number"},
        {"label": "ill", "duration": "months", "event": "yes", "horizon": 40},
    ],
)
def test_the_blend_and_its_base_model_see_harmonised_rows(outcome):
    rng = np.random.default_rng(0)
    table = TRAIN.assign(score=rng.normal(size=len(TRAIN)), months=rng.uniform(1, 60, len(TRAIN)))
    cohort = cl.load_cohort(table, **KEYS | outcome, features=["age", *MEASURES])
    fold = one_fold(dataset_of(cohort)[0], procedure_for(cohort, "blend", ("age", "m0")))
    for predictor in fold.selected.predictors.values():
        assert predictor.inputs(cohort).take(fold.rows).equals(fold.test.features)
    assert fold.test.features["m0"].std() < 0.8 * cohort.features["m0"].std()
    assert np.ptp(fold.selected.predictors["clinical"].background[:, 1]) == pytest.approx(
        np.ptp(fold.selected.train.features["m0"])
    )


def test_each_valuation_fold_fits_its_own_step():
    cohort = cl.load_cohort(TRAIN, **KEYS)
    data = dataset_of(cohort)[0]
    split = procedure_for(cohort, "logistic").problem(data, Seed(0)).splits[0]
    players = np.isin(np.arange(data.n_subjects), split.players)
    own = Steps(harmonising=harmonising_for(cohort)).harmonised(data.of_subjects(players))
    assert split.valid.features.equals(data.of_subjects(~players).through(own.harmoniser).features)


def test_value_scores_better_without_site_effects():
    plain, harmonised = (
        cl.run_valuation(TRAIN, **KEYS, **CHEAP | {"harmonise": flag}, features="m0").summary["auc"]
        for flag in (False, True)
    )
    assert harmonised > plain + 0.05


def test_demographics_scores_and_covariates_are_left_alone():
    table = TRAIN.assign(MMSE=TRAIN["m1"].round(1), weight=TRAIN["m2"] + 60)
    cohort = cl.load_cohort(table, **KEYS, covariates="weight", keep="weight")
    assert harmonising_for(cohort).measures(cohort.features) == tuple(MEASURES)


def test_an_age_that_is_the_outcome_or_tells_it_is_no_covariate():
    brain_age = cl.load_cohort(TRAIN, **KEYS | {"label": "age"}, outcome="number")
    onset = TRAIN.assign(age=TRAIN["age"].where(TRAIN["ill"] == "yes"))
    telling = cl.load_cohort(onset.rename(columns={"age": "age_at_onset"}), **KEYS)
    assert harmonising_for(brain_age).covariates == ("sex",)
    assert harmonising_for(telling).covariates == ("sex",)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TRAIN.drop(columns="scanner"), {"site": None}, "Name the column with"),
        (TRAIN, {"features": "age,sex"}, "nothing to adjust"),
        (TRAIN.assign(scanner=np.arange(len(TRAIN)) // 4), {}, "five or more people"),
        (TRAIN, {"protocol": "paper", "site": None, "method": None}, "no part of"),
    ],
)
def test_harmonising_that_cannot_work_is_refused(table, options, message):
    with pytest.raises(cl.CohortError, match=message):
        cl.run_selection(pd.DataFrame(table), **KEYS | CHEAP | options)


def test_the_report_shows_site_effects_before_and_after(run):
    about, shares = run.summary["harmonising"], run.tables["harmonising"]
    page = (run.folder / "report.html").read_text(encoding="utf-8")
    assert about["site_auc_before"] > 0.9
    assert about["site_auc_after"] < 0.65
    assert shares["before"].median() > 0.5
    assert shares["after"].max() < 0.1
    assert "Site effects before and after harmonising" in page
    assert "harmonised by site with ComBat" in page
    assert "removes real signal" not in page


def test_sites_left_out_are_scored_within_them_too(run):
    estimate, low, high = run.summary["within_new_sites"]
    assert 0.5 < low < estimate < high
    assert f"; within them, {estimate:.2f}" in run.findings[0]


def test_out_of_bag_values_are_those_of_the_harmonised_rows():
    cohort = cl.load_cohort(TRAIN, **KEYS)
    data, procedure = dataset_of(cohort)[0], procedure_for(cohort, "logistic")
    problem = procedure.problem(data, Seed(0))
    by_hand = replace(problem, train=procedure.steps.harmonised(data), steps=Steps())
    with Executor(1) as executor:
        found, expected = (METHODS["oob"](each, 50, executor) for each in (problem, by_hand))
    assert_array_equal(found.values, expected.values)


def test_each_calibration_fold_fits_its_own_step(monkeypatch):
    cohort, pairs = cl.load_cohort(TRAIN, **KEYS), []
    data = dataset_of(cohort)[0]

    def watched(train, test, *rest):
        pairs.append((train, test))
        return refit_without(train, test, *rest)

    monkeypatch.setattr("cohortlens.selection.procedure.refit_without", watched)
    one_fold(data, procedure_for(cohort, "logistic"))
    train, test = pairs[0]
    seen, held = (
        data.of_subjects(data.features.index.isin(each.features.index)) for each in pairs[0]
    )
    own = Steps(harmonising=harmonising_for(cohort)).harmonised(seen)
    assert train.features.equals(own.features)
    assert test.features.equals(held.through(own.harmoniser).features)


def test_refits_on_fewer_subjects_score_harmonised_rows():
    cohort = cl.load_cohort(TRAIN, **KEYS)
    data, procedure = dataset_of(cohort)[0], procedure_for(cohort, "logistic")
    fold = one_fold(data, procedure)
    with Executor(1) as executor:
        refits = Sufficiency(data, [fold], procedure, None, executor)
        again = refits._refitted([np.arange(data.n_subjects) % 3 > 0], Seed(0))
    assert_allclose(again.risks, nested.held_out_predictions([fold])["everyone"].risks)


def test_thickness_from_freesurfer_is_harmonised_and_then_filtered(tmp_path):
    names = ("cuneus", "entorhinal", "fusiform", "insula", "lingual", "precuneus")
    regions = [f"{side}_{name}_thickness" for side in ("lh", "rh") for name in names]
    sides = (TRAIN, at_sites((80, 70, 60, 50), seed=1).loc[TRAIN.index])
    for side, table, own in zip(("lh", "rh"), sides, (regions[:6], regions[6:]), strict=True):
        people = TRAIN["id"].rename(f"{side}.aparc.thickness")
        pd.DataFrame(table[MEASURES].to_numpy() / 8, people, own).to_csv(tmp_path / f"{side}.csv")
    cohort = cl.load_cohort(
        TRAIN.drop(columns=MEASURES), **KEYS, volumes=tmp_path, measures="thickness"
    )
    steps = Steps(cohort.brain_measures, harmonising_for(cohort))
    fold = one_fold(dataset_of(cohort)[0], replace(procedure_for(cohort, "logistic"), steps=steps))
    predictor = fold.selected.predictors["selected"]
    before, after = (
        each[regions].groupby(TRAIN["scanner"].to_numpy()).mean().std().mean()
        for each in (cohort.features, predictor.inputs(cohort))
    )
    assert after < before / 4
    assert "lh_cuneus_thickness" in predictor.columns  # illness shows only there
    assert not set(regions) <= set(predictor.columns)
