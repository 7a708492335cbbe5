from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from made_up import CLASSES, cohort, with_gaps
from numpy.testing import assert_allclose
from scipy.spatial.distance import cosine
from sklearn.metrics import roc_auc_score
from stated_numbers import misstated

import cohortlens as cl
from cohortlens.execution import Executor
from cohortlens.learners.base import Sample
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.forest import ForestModel
from cohortlens.learners.registry import learner_for
from cohortlens.markers import change, forecast, forests, reference, subgroups
from cohortlens.markers.explained import Explained
from cohortlens.markers.gaps import Views, comparable
from cohortlens.markers.groups import compare_groups
from cohortlens.markers.protocols import PROTOCOLS
from cohortlens.outcomes import Classes
from cohortlens.report.document import Grid
from cohortlens.seeds import Seed
from cohortlens.stats.survival import Censoring
from cohortlens.store.models import model_files, read_model

OPTIONS = {"id": "id", "time": "month", "label": "dx", "classes": list(CLASSES)}
SCORES = [f"score{number}" for number in range(6)]
RNG = np.random.default_rng
N_STEADY = 20


@pytest.fixture(scope="module")
def visits():
    """The first subjects' scores never change. Sex and age are recorded once."""
    table = cohort("continuum", 0)
    steady = table["id"] < N_STEADY
    table.loc[steady, SCORES] = table.groupby("id")[SCORES].transform("first")
    table["sex"] = RNG(0).choice(["f", "m"], len(table))
    table[["age", "sex"]] = table[["age", "sex"]].where(table["month"] == 0)
    return with_gaps(table, "time", 0)


@pytest.fixture(scope="module")
def run(visits):
    return cl.run_markers(visits, covariates="age", quick=True, budget=20, **OPTIONS)


def encoded(table):
    labels, subjects = np.searchsorted(CLASSES, table["dx"]), table["id"].to_numpy()
    sample = Sample(table[SCORES].to_numpy(copy=True), labels, np.ones(len(table)), 3)
    return forests.Visits(sample, subjects, np.arange(6), subjects)


def test_a_missing_score_gets_no_credit_and_the_rest_add_up(run):
    gaps = run.tables["measurements"][SCORES].isna().to_numpy().repeat(3, axis=0)
    assert 0.1 < gaps.mean() < 0.2
    assert (run.shap[SCORES].to_numpy()[gaps] == 0).all()
    assert_allclose(
        run.shap.iloc[:, 3:].sum(axis=1), run.predictions.filter(regex="^p_").stack(), atol=1e-6
    )


def test_gaps_alone_are_no_change(run):
    rows = run.tables["visits"]
    steady = rows["subject"].astype(int) < N_STEADY
    patterns = run.tables["measurements"][SCORES].isna().assign(subject=rows["subject"])
    assert len(patterns[steady].drop_duplicates()) > 2 * N_STEADY
    assert rows["distance_from_first"][steady].max() < 1e-6
    assert rows["distance_from_first"][~steady].mean() > 0.1


def test_planted_change_is_found_through_gaps(run):
    assert run.tables["course_tests"]["p_adjusted"].iloc[0] < 0.01
    assert any("moderate to severe is tracked by score" in finding for finding in run.findings)


def test_every_test_states_its_subjects_and_every_tracking_score_is_listed(run):
    parts = [part for section in run._document.sections for part in section.parts]
    grids = {part.source: part.cells for part in parts if isinstance(part, Grid)}
    changes, courses = run.tables["score_changes"], run.tables["courses"].set_index("course")
    found = changes[changes["p_adjusted"] < 0.05]
    assert grids["score_changes"]["Score"].tolist() == found["feature"].tolist()
    assert grids["score_changes"]["Subjects"].tolist() == found["subjects"].astype(str).tolist()
    pair = run.tables["course_tests"].iloc[1]
    sizes = courses["tested_subjects"][[pair["first"], pair["second"]]]
    assert grids["course_tests"]["Subjects"][1] == " and ".join(map(str, sizes))
    for course in courses.index.difference(changes["course"]):
        assert not any(course in finding for finding in run.findings)


def test_the_findings_and_methods_are_those_of_the_tables(run):
    assert misstated(run) == []


def test_an_export_averages_over_its_own_background(run, visits, tmp_path):
    folder = cl.export(run, tmp_path)
    shared, some = read_model(folder).predictor, visits[-40:]
    assert not np.isin(shared.model.background[:, :6], visits[SCORES]).any()
    before, after = (cl.predict(each, some) for each in (run, folder))
    assert (after.shap[SCORES].eq(0) == before.shap[SCORES].eq(0)).all(axis=None)
    assert_allclose(*(each.predictions.filter(regex="^p_") for each in (before, after)), atol=0.2)


def test_a_scores_change_is_taken_in_those_who_have_it_twice(run, visits):
    ends = visits[SCORES].notna().groupby(visits["id"]).agg(lambda has: has.iloc[[0, -1]].all())
    subjects = run.tables["subjects"].query("course == 'moderate to severe'")["subject"]
    rows = run.tables["score_changes"].query("course == 'moderate to severe'")
    assert rows["subjects"].tolist()[:6] == ends.loc[subjects.astype(int)].sum().tolist()


def test_predict_averages_over_gaps_and_carries_traits(run, visits, tmp_path):

    new = visits[visits["id"] == 100].reset_index(drop=True).fillna(dict.fromkeys(SCORES, 0.5))
    new.loc[1, SCORES[:3]] = new.loc[3, SCORES[:4]] = np.nan
    predicted = cl.predict(run, new)
    assert len(predicted.predictions) == 3
    assert predicted.predictions["imputed"].fillna("").tolist() == ["", "; ".join(SCORES[:3]), ""]
    assert (predicted.shap[SCORES[:3]][3:6] == 0).all(axis=None)
    (tmp_path / "model").mkdir()
    for name, content in model_files(run.model, learner_for("forest")).items():
        (tmp_path / name).write_bytes(content)
    stored, features = read_model(tmp_path).predictor, predicted.tables["measurements"]
    row = stored.transform(features)[1]
    each = ForestModel(stored.model.trees).predict(np.where(np.isnan(row), stored.background, row))
    assert_allclose(predicted.predictions.filter(regex="^p_").iloc[1], each.mean(axis=0))
    assert_allclose(stored(features).outputs[1], each.mean(axis=0))


def test_forests_do_not_learn_who_has_gaps():
    """With the median in each gap, this AUC is about 0.65."""
    areas = []
    for seed in range(6):
        train, test = (
            encoded(with_gaps(cohort("unrelated", each), "class", each))
            for each in (seed, 9 + seed)
        )
        model, _ = forests.tuned_forest(train, np.ones(240, bool), Seed(seed))
        risks = model.predict(test.sample.features)[:, 2]
        areas.append(roc_auc_score(test.sample.targets == 2, risks))
    assert np.mean(areas) < 0.54


def test_no_scored_visit_helps_to_fill_a_gap(visits):
    given, allowed = encoded(visits), np.arange(240) >= 40
    before, _ = forests.tuned_forest(given, allowed, Seed(0))
    fold_of = given.subjects // 40
    tuned_on = forests._with_folds_filled(given.sample, fold_of, Seed(0)).features
    given.sample.features[fold_of == 0] += 0.3
    after, _ = forests.tuned_forest(given, allowed, Seed(0))
    assert np.array_equal(before.background, after.background)
    assert np.array_equal(before.trees.threshold, after.trees.threshold)
    again = forests._with_folds_filled(given.sample, fold_of, Seed(0)).features
    assert np.array_equal(tuned_on[fold_of > 0], again[fold_of > 0])


def made_up_explanations(seed, n=240, effect=0.0):
    """All are predicted alike. One class has more gaps, which lower the score and move vectors."""
    rng, labels = RNG(seed), np.arange(n) % 2
    lacks = rng.random(n) < 0.2 + 0.5 * labels
    shap = 1 + rng.normal(size=(n, 3, 2)) * (1 + effect * labels + lacks)[:, None, None]
    shap[lacks, 0] = 0
    score = 0.8 - 0.1 * lacks - 0.05 * effect * labels + 0.03 * rng.normal(size=n)
    features = pd.DataFrame(rng.normal(size=(n, 3)))
    features.loc[lacks, 0] = np.nan
    probabilities, everyone = np.column_stack([score, 1 - score]), np.arange(n)
    parts = (features, features.fillna(0).to_numpy(), probabilities, shap, np.zeros(n))
    return Explained(everyone, everyone, labels, ("a", "b"), *parts, PROTOCOLS["default"])


def pair_tests(explained):
    return compare_groups(explained, Seed(0))["group_tests"].dropna().set_index("measure")


def test_gaps_make_no_difference_between_groups_and_hide_none():
    def rejections(effect, count):
        found = [
            pair_tests(made_up_explanations(seed, effect=effect))["p"] for seed in range(count)
        ]
        return (pd.DataFrame(found) < 0.05).mean()

    assert rejections(0, 20).max() <= 0.05
    assert rejections(3, 3).min() == 1


def test_the_difference_at_equal_gaps_matches_statsmodels():
    explained = made_up_explanations(0, effect=1)
    rows = {"score": explained.probabilities[:, 0], "a": 1 - explained.labels}
    fit = smf.ols("score ~ a + gap", pd.DataFrame(rows | {"gap": explained.gaps[:, 0]})).fit(
        cov_type="HC3"
    )
    pair = pair_tests(explained).loc["probability"]
    assert pair["difference"] == pytest.approx(fit.params["a"])
    margin = pair["high"] - pair["difference"]
    assert margin == pytest.approx(2**0.5 * 2 * fit.bse["a"], rel=0.05)


def test_groups_that_hardly_share_their_gaps_are_not_tested():
    groups, everyone = np.arange(200) // 100, np.arange(200)
    assert comparable(groups, groups, everyone, 3)[1] == {}
    assert comparable(groups, groups ^ (everyone % 100 < 4), everyone, 3)[1] == {}
    assert comparable(groups, groups ^ (everyone % 100 < 8), everyone, 3)[1] == {0: 16, 1: 16}
    assert comparable(everyone // 50, groups, everyone, 3)[1] == {0: 50, 1: 50}


def test_visits_that_all_have_their_own_gaps_have_no_distance_and_no_test():
    explained = made_up_explanations(0, 60)
    own_gaps = np.arange(60)[:, None] >> np.arange(6) & 1
    features = pd.DataFrame(np.where(own_gaps, np.nan, 1))
    tables = compare_groups(
        replace(explained, features=features, shap=explained.shap.repeat(2, 1)), Seed(0)
    )
    assert tables["groups"]["mean"].isna().tolist() == [False, False, True, True]
    assert "group_tests" not in tables


def copied(explained, rows):
    """Give each subject a relative with the same visits."""
    names = ("labels", "standardised", "probabilities", "shap", "noise")
    twice = {name: getattr(explained, name)[rows] for name in names}
    subjects = explained.subjects[rows] + (np.arange(len(rows)) >= len(rows) / 2) * len(rows)
    features = explained.features.take(rows)
    return replace(
        explained, subjects=subjects, families=explained.families[rows], features=features, **twice
    )


def test_copies_within_families_leave_the_group_tests_as_they_were():
    alone = made_up_explanations(0, effect=0.3)
    columns = ["difference", "low", "high", "p"]
    twice = copied(alone, np.tile(np.arange(240), 2))
    assert_allclose(pair_tests(twice)[columns], pair_tests(alone)[columns])


def test_copies_within_families_leave_the_tests_of_change_as_they_were():
    subjects = np.arange(240) // 3
    labels = np.where(np.arange(240) % 3 == 2, subjects % 2, 0)
    alone = replace(made_up_explanations(0), subjects=subjects, families=subjects, labels=labels)

    def tests(explained):
        rows = np.arange(len(explained.labels))
        views = Views.of_pairs(np.zeros((len(rows), 3), bool), rows - rows % 3, rows)
        table = change.courses(explained, views, (rows % 3) * (1.0 + explained.families % 5))
        return change.change_over_time(explained, table, pd.DataFrame(index=rows), Seed(0))

    once, twice = tests(alone), tests(copied(alone, np.tile(np.arange(240), 2)))
    for name in ("course_tests", "score_changes"):
        assert_allclose(twice[name][["low", "high", "p"]], once[name][["low", "high", "p"]])


def test_clusters_see_only_what_both_visits_have_and_twins_have_the_same_gaps(visits):
    rows = visits[SCORES].to_numpy()[-200:]
    some = rows[:12]
    expected = [[cosine(*np.array([a, b])[:, ~np.isnan(a + b)]) for b in some] for a in some]
    assert_allclose(subgroups._distances(some, some), expected, atol=1e-9)
    twins = reference.twins(rows, np.searchsorted(CLASSES, visits["dx"][-200:]), Seed(0))
    assert (np.isnan(twins) == np.isnan(rows)).all()


def test_a_few_outliers_are_no_subgroup():
    explained = made_up_explanations(0, 80)
    shap = 1 + 0.01 * explained.shap
    shap[:6] *= -1  # three of each class
    explained = replace(explained, shap=shap, features=explained.features.fillna(0))
    with Executor(1) as executor:
        tables, membership = subgroups.find_subgroups(
            explained, np.arange(80), None, 10, Seed(0), executor
        )
    assert (tables["subgroups"]["least_jaccard"] > 0.9).all()
    assert (tables["subgroups"]["k"] == 1).all()
    assert np.isnan(membership).all()


def test_every_forecast_knows_the_traits_and_the_gaps(run, monkeypatch):
    assert run.summary["forecast"]["traits"] == ["age"]  # sex is a feature
    rng, everyone = RNG(0), np.arange(200)
    events, none = everyone < 100, pd.DataFrame(index=everyone)
    people = forecast.AtRisk(
        0, everyone, everyone, everyone, Censoring(20, 20.0 - events, events, np.empty(0))
    )
    noise = dict.fromkeys(("scores", "shap", "change"), rng.normal(size=(200, 1)))
    monkeypatch.setattr(forecast, "_predictors", lambda *_: noise)

    def areas(features, traits):
        data = Dataset(features, 0 * everyone, everyone, np.ones(200), Classes(("a", "b")))
        with Executor(1) as executor:
            return forecast.forecast(None, data, people, traits, 1, Seed(0), executor)["auc"]

    assert areas(none, none.assign(age=rng.normal(3 * events))).min() > 0.9
    assert areas(none.assign(score=np.where(events, np.nan, 1)), none).min() > 0.9
    assert areas(none, none).max() < 0.65


def test_tuning_fills_each_fold_apart(visits, monkeypatch):
    given, sizes, fill = encoded(visits[:120]), [], forests.filled
    monkeypatch.setattr(
        forests, "filled", lambda rows, *rest: sizes.append(len(rows)) or fill(rows, *rest)
    )
    forests.tune(given.sample, given.subjects, [2], Seed(0))
    assert sizes == [40, 40, 40]
