"""The rule, the nesting, and the guards against leaks."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from made_up import simulated_table
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.special import expit, softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

import cohortlens as cl
from cohortlens.execution import Executor
from cohortlens.learners.forest import Forest
from cohortlens.learners.logistic import Logistic
from cohortlens.learners.steps import Steps
from cohortlens.seeds import Seed
from cohortlens.selection import nested, paper, procedure
from cohortlens.selection.procedure import Procedure
from cohortlens.selection.record import dataset_of
from cohortlens.selection.removal import without_lowest
from cohortlens.selection.removal_rule import RemovalRule
from cohortlens.settings import SelectSettings
from cohortlens.stats.calibration import PlattScaling, calibration_slope
from cohortlens.stats.metrics import CLASS_METRICS
from cohortlens.valuation.methods import METHODS

ACCURACY = CLASS_METRICS["accuracy"]
PLAIN = Procedure(Forest(), ACCURACY, Steps(()))


def table(n=200, n_features=6, n_classes=2, separation=4, flipped=0.0, seed=0):
    X, y = simulated_table(n, n_features, n_classes, seed, separation)
    wrong = np.arange(n) < flipped * n
    return pd.DataFrame(X).add_prefix("x").assign(dx=(y + wrong) % n_classes), wrong


def data_of(frame, **options):
    return dataset_of(
        cl.load_cohort(
            frame, label="dx", features=[name for name in frame if name.startswith("x")], **options
        )
    )[0]


@pytest.fixture
def executor():
    with Executor(1) as running:
        yield running


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_rule_finds_flipped_labels(n_classes, executor):
    frame, wrong = table(300, 10, n_classes, 6, flipped=0.15)
    opinion = RemovalRule(data_of(frame))(Seed(0), executor)
    assert roc_auc_score(wrong, -opinion.agreement) > 0.95
    assert (~opinion.kept[wrong]).mean() > 0.75
    assert (~opinion.kept[~wrong]).mean() < 0.08


def select(data, chosen, seed, executor):
    return chosen.fit(data, seed, executor)


def test_nobody_is_removed_from_clean_data_or_from_a_rare_class(executor):
    assert RemovalRule(data_of(table(300, 10, separation=7)[0]))(Seed(0), executor).kept.all()
    frame = table(1600, separation=2)[0]
    rare = data_of(frame[(frame["dx"] == 0) | (frame.index < 84)])
    assert RemovalRule(rare)(Seed(0), executor).kept[rare.labels == 1].mean() > 0.85


def test_no_class_is_stripped():
    kept = without_lowest(np.array([6, 3]), np.arange(9.0), np.array([0] * 6 + [1] * 3))
    assert kept.tolist() == [False] * 3 + [True] * 3 + [False, True, True]


def test_folds_are_stratified_and_never_part_a_subject():
    data = data_of(
        table(300)[0].assign(id=np.arange(300) // 3).assign(dx=lambda rows: rows["id"] % 4 == 0),
        id="id",
    )
    folds = data.folds(5, Seed(0))
    assert_array_equal(np.sum(folds, axis=0), np.ones(100))
    assert [data.labels[data.rows_of(held)].sum() for held in folds] == [15] * 5


def test_an_outer_fold_takes_no_part_in_what_it_scores(executor):
    """Replace one fold's labels and features with junk: all that is fitted without it stays."""
    frame = table(120, 12, flipped=0.15)[0]
    frame.loc[::9, "x0"] = np.nan
    data = data_of(frame)
    held = data.folds(5, Seed(0))[0]
    junk = replace(
        data,
        labels=np.where(held, 1 - data.labels, data.labels),
        features=data.features.mask(np.tile(held[:, None], 12), 99.0),
    )
    valuing = Procedure(
        Logistic(), ACCURACY, Steps(tuple(data.features)), METHODS["shapley"], 20_000
    )
    (first,), (second,) = (
        nested.cross_validate(each, [held], valuing, Seed(0), executor) for each in (data, junk)
    )
    assert first.selected.decided_by == "shapley"
    assert not first.selected.kept.all()
    assert_array_equal(first.selected.values.values, second.selected.values.values)
    assert_array_equal(first.selected.kept, second.selected.kept)
    for name, predict in first.selected.predictors.items():
        assert_array_equal(
            predict(data.features).risks, second.selected.predictors[name](data.features).risks
        )


def test_cross_fitted_values_choose_features_without_their_validation_fold():
    data, seen = data_of(table(50)[0]), []

    def choose(part, seed):
        seen.append(set(part.features.index))
        return part.with_columns(["x0"])

    splits = replace(PLAIN.problem(data, Seed(0)), steps=SimpleNamespace(fitted_on=choose)).splits
    assert [
        rows & set(split.valid.features.index) for rows, split in zip(seen, splits, strict=True)
    ] == [set()] * 5


def test_noisy_values_never_decide(executor):
    data = data_of(table(flipped=0.15)[0])
    result = select(data, replace(PLAIN, method=METHODS["shapley"], budget=100), Seed(0), executor)
    assert result.values.noise_share > 0.5
    assert result.decided_by == "screen"
    assert_array_equal(result.kept, result.judgement.kept)


def test_risks_stay_calibrated_after_removal(executor):
    frame = table(4500, separation=2.5)[0]
    train, fresh = data_of(frame[:500]), data_of(frame[500:])
    result = select(train, replace(PLAIN, learner=Logistic()), Seed(0), executor)
    predictions = result.predictors["selected"](fresh.features)
    raw, risk = (
        calibration_slope(each[:, 1], fresh.labels == 1, fresh.weights[None])[0]
        for each in (predictions.outputs, predictions.risks)
    )
    assert not result.kept.all()
    assert raw < 0.65
    assert 0.8 < risk < 1.25


def test_risks_stay_calibrated_when_other_values_choose(executor):
    frame = table(4500, separation=2.5)[0]
    train, fresh = data_of(frame[:500]), data_of(frame[500:])
    result = select(
        train, replace(PLAIN, learner=Logistic(), method=METHODS["random"]), Seed(0), executor
    )
    risks = result.predictors["selected"](fresh.features).risks[:, 1]
    assert result.decided_by == "random"
    assert not result.kept.all()
    assert 0.75 < calibration_slope(risks, fresh.labels == 1, fresh.weights[None])[0] < 1.3


def test_risks_are_flat_where_labels_mean_nothing(executor):
    """With so many features, any fit would look sure of the rows that it had seen."""
    frame = table(400, 300, separation=0)[0]
    train, fresh = data_of(frame[:200]), data_of(frame[200:])
    for predict in select(train, PLAIN, Seed(0), executor).predictors.values():
        assert predict(fresh.features).risks[:, 1].std() < 0.08


def test_calibration_uses_held_out_rows_and_only_as_many_as_it_needs(executor, monkeypatch):
    data = data_of(table(200)[0].assign(dx=np.arange(200) % 2))
    filtered, scored, fitted = [], [], []

    def choose(part, seed):
        filtered.append(set(part.features.index))
        return part.with_columns(["x0"])

    def refit(train, test, *rest):
        assert set(train.features.index) == filtered[-1]
        scored.append(set(test.features.index))
        return np.eye(2)[test.labels]

    monkeypatch.setattr(procedure, "_ENOUGH_TO_CALIBRATE", 40)
    monkeypatch.setattr(procedure, "refit_without", refit)
    monkeypatch.setattr(PlattScaling, "fit", lambda *given: fitted.append(given))
    replace(PLAIN, steps=SimpleNamespace(fitted_on=choose))._calibrators(
        data, [], Seed(0), executor
    )
    assert [seen & held for seen, held in zip(filtered, scored, strict=True)] == [set()] * 2
    ((probabilities, labels, _),) = fitted
    assert np.bincount(labels).tolist() == [40, 40]
    assert_array_equal(probabilities, np.eye(2)[labels])


def test_a_thinned_fold_still_knows_its_rows():
    data = data_of(table(120)[0].assign(id=np.arange(120) % 60), id="id")
    held = data.folds(2, Seed(0))[0]
    fold = nested.Fold(None, data.of_subjects(held), data.rows_of(held)).thinned(10)
    assert fold.test.n_subjects == 10
    assert_frame_equal(fold.test.features, data.features.take(fold.rows))


def test_importances_match_scikit_learn():
    data = data_of(table(300, 12, separation=2)[0])
    ours = (
        Steps(tuple(data.features))
        .importances(data, Seed(0))
        .set_index("feature")
        .loc[list(data.features)]
    )
    assert_allclose(
        ours["importance"],
        RandomForestClassifier(300, random_state=0)
        .fit(data.features, data.labels)
        .feature_importances_,
        atol=0.02,
    )
    assert_array_equal(ours["selected"], ours["importance"] >= 1 / 12)


@pytest.mark.parametrize("seed", range(2))
def test_shuffled_labels_give_chance_a_flat_curve_and_no_gain(seed):
    frame = table(300, seed=seed)[0].assign(dx=np.random.default_rng(seed + 9).random(300) < 0.3)
    run = cl.run_selection(frame, label="dx", quick=True, budget=100, seed=seed)
    assert abs(run.summary["auc"] - 0.5) < 0.1
    assert run.summary["verdict"] in ("nobody removed", "no detectable difference")
    assert run.tables["removal_curve"]["change"].abs().max() < 0.06


def test_a_subject_with_repeated_rows_cannot_be_recognised_across_folds():
    frame = table(80)[0].assign(id=np.arange(80), dx=np.random.default_rng(1).integers(2, size=80))
    run = cl.run_selection(
        frame.loc[frame.index.repeat(4)], label="dx", id="id", quick=True, budget=100
    )
    assert run.summary["auc"] < 0.65
    assert len(run.values) == 80


def test_training_weights_ignore_the_held_out_subjects_follow_up(simulated, executor):
    data = dataset_of(cl.load_cohort(simulated / "adni", horizon=36))[0]
    held = data.folds(5, Seed(0))[0]
    months = np.where(held, 1.0, data.weighting.months)
    other = replace(
        data, weighting=replace(data.weighting, months=months), weights=np.ones(len(months))
    )
    logistic = replace(PLAIN, learner=Logistic())
    weights = [
        nested.cross_validate(each, [held], logistic, Seed(0), executor)[0].selected.train.weights
        for each in (data, other)
    ]
    assert np.ptp(weights[0]) > 0.2
    assert_array_equal(*weights)


def test_the_papers_split_has_its_sizes():
    data = data_of(table(719)[0].assign(dx=np.arange(719) < 319))
    assert [mask.sum() for mask in paper.split(data, Seed(0)).values()] == [467, 108, 144]


def test_test_and_external_labels_change_nothing_that_is_fitted(simulated):
    options = {"features": ["MMSE", "LDELTOTAL", *cl.load_cohort(simulated / "aibl").volumes[:12]]}
    cohort, external = (cl.load_cohort(simulated / name, **options) for name in ("adni", "aibl"))
    data, _ = dataset_of(cohort)
    parts, settings = (
        paper.split(data, Seed(0)),
        SelectSettings(protocol="paper", metric="accuracy", quick=True, budget=600),
    )
    changed = (
        replace(cohort, labels=np.where(parts["test"], 1 - cohort.labels, cohort.labels)),
        replace(external, labels=1 - external.labels),
    )
    with Executor() as executor:
        studies = [
            paper.PaperStudy(own, parts, outside, settings, executor)
            for own, outside in ((cohort, external), changed)
        ]
        model, other = (study.run("forest") for study in studies)
    first, second = (study.outputs for study in studies)
    for name in ("values", "all_values", "importance", "shap"):
        assert_frame_equal(first.tables[name], second.tables[name])
    honest = [
        each.tables["cutoffs"].query("cutoff in ('zero', 'max valid')") for each in (first, second)
    ]
    assert_array_equal(honest[0]["removed"], honest[1]["removed"])
    assert_allclose(honest[0]["accuracy"], 1 - honest[1]["accuracy"])
    assert_array_equal(model(data.features).risks, other(data.features).risks)


def test_the_external_cohort_changes_nothing_and_its_differences_are_named():
    frame = table(160, separation=3)[0].assign(id=np.arange(160))
    options = {"label": "dx", "id": "id", "quick": True, "budget": 100, "model": "logistic"}
    outside = (
        frame[100:]
        .drop(columns="x1")
        .assign(x2=lambda rows: 1000 * rows["x2"])
        .rename(columns=str.upper)
    )
    alone = cl.run_selection(frame[:100], **options)
    checked = cl.run_selection(frame[:100], external=outside, **options)
    for name in ("values", "predictions", "shap"):
        assert_frame_equal(alone.tables[name], checked.tables[name])
    assert checked.tables["external_features"].set_index("feature")[
        "problem"
    ].dropna().to_dict() == {"x1": "absent", "x2": "units"}
    with pytest.raises(cl.CohortError, match="share 5 of their subjects"):
        cl.run_selection(
            frame[:100],
            external=frame[95:].assign(id=lambda rows: rows["id"].map("sub-{:04d}".format)),
            **options,
        )


def test_sites_are_left_out_whole_and_audited():
    frame, wrong = table(240, separation=6, flipped=0.15)
    frame["clinic"] = np.where(
        np.arange(240) < 60, "careless", np.array(["b", "c", "d"])[np.arange(240) % 3]
    )
    frame.loc[100, "x3"] = 40
    run = cl.run_selection(frame, label="dx", site="clinic", quick=True, model="logistic")
    sites = run.tables["audit"].query("variable == 'site'").set_index("group")
    assert sites["share"].idxmax() == "careless"
    assert sites["p"].max() < 0.001
    assert "new_sites" in set(run.tables["performance"]["cohort"])
    assert (
        run.tables["subjects"]["removal_rate"][wrong].mean()
        > 0.7
        > 0.15
        > run.tables["subjects"]["removal_rate"][~wrong].mean()
    )
    assert run.tables["review"]["label_disagrees"].mean() > 0.8
    masks = nested.site_folds(codes := pd.factorize(frame["clinic"])[0])
    assert sorted(np.unique(codes[mask]).tolist() for mask in masks) == [[0], [1], [2], [3]]


def test_tables_too_large_for_shapley_get_out_of_bag_values_and_say_so():
    run = cl.run_valuation(table(4000, 20)[0], label="dx")
    assert run.summary["valuation"]["method"] == "oob"
    assert "too large" in run.findings[0]


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("paquid/baseline.csv", {"id": "ID", "label": "outcome", "positive": "dementia"}),
        ("ad_csf/ad_data.csv", {"label": "Class"}),
        ("wu_neuropsych/AL.csv", {"label": "group"}),
    ],
)
def test_public_tables(public, path, options):
    run = cl.run_selection(public / path, quick=True, budget=200, **options)
    labels, probabilities = run.predictions["label"], run.predictions.filter(regex="^p_")
    expected = np.mean(
        [roc_auc_score(labels == name[2:], column) for name, column in probabilities.items()]
    )
    assert 0.75 < run.summary["auc"] == pytest.approx(expected)
    totals = run.shap.iloc[:, 2:].sum(axis=1).to_numpy().reshape(probabilities.shape)
    risks = expit(totals) if totals.shape[1] == 2 else softmax(totals, axis=1)
    assert_allclose(risks, run.predictions.filter(regex="^risk_(?!low|high)"), atol=1e-9)
