from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from made_up import CLASSES, cohort
from null_claims import claims
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from sklearn import metrics
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.multitest import multipletests

import cohortlens as cl
from cohortlens.execution import Executor
from cohortlens.learners.base import Sample
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.forest import Grower
from cohortlens.markers import change, forecast, forests, subgroups
from cohortlens.markers.classification import with_risks
from cohortlens.markers.ensemble import Averages, noise_floor
from cohortlens.markers.reference import single_peaked
from cohortlens.markers.study import MarkerStudy
from cohortlens.outcomes import Classes
from cohortlens.seeds import Seed
from cohortlens.settings import MarkerSettings
from cohortlens.stats import contrasts, cosine
from cohortlens.stats.survival import Censoring

OPTIONS = {
    "id": "id",
    "time": "month",
    "label": "dx",
    "classes": list(CLASSES),
    "covariates": "age",
}
RNG = np.random.default_rng


@pytest.fixture(scope="module")
def run():
    return cl.run_markers(cohort("continuum", 0), quick=True, budget=20, **OPTIONS)


def test_shap_values_sum_to_each_visits_probability(run):
    assert_allclose(
        run.shap.iloc[:, 3:].sum(axis=1),
        run.predictions.filter(regex="^p_").to_numpy().ravel(),
        atol=1e-6,
    )
    assert run.shap["time"][::3].tolist() == run.predictions["time"].tolist()


def test_per_class_metrics_match_scikit_learn(run):
    table = run.tables["per_class"].set_index(["class", "metric"])["estimate"]
    rows = run.predictions
    for name in CLASSES:
        actual, called = rows["label"] == name, rows["predicted"] == name
        expected = [
            metrics.accuracy_score(actual, called),
            metrics.recall_score(actual, called),
            metrics.recall_score(~actual, ~called),
            metrics.precision_score(actual, called),
            metrics.roc_auc_score(actual, rows[f"p_{name}"]),
        ]
        assert_allclose(table[name], expected)
    assert_allclose(
        rows.filter(like="risk_").mean(),
        rows["label"].value_counts(normalize=True)[CLASSES],
        atol=0.01,
    )


def test_planted_change_is_found(run):
    courses = run.tables["courses"].set_index("course")
    assert (
        courses.loc["mild to moderate", "mean"]
        > 2 * courses.loc["stable mild", "mean"]
        > courses["noise_floor"].min()
    )
    assert run.tables["course_tests"]["p_adjusted"].iloc[0] < 0.001
    assert any("moderate to severe is tracked by score" in finding for finding in run.findings)


def test_planted_subtypes_are_found_and_a_continuum_is_not_split(run):
    assert claims("subtypes", 0)["subgroups"]
    assert (run.tables["subgroups"]["k"] == 1).all()


def test_tests_seldom_reject_where_labels_mean_nothing():
    found = pd.DataFrame([claims("unrelated", seed, 120) for seed in range(5)]).astype(float)
    assert abs(found.pop("auc").mean() - 0.5) < 0.06  # although the scores identify each subject
    assert found.mean().mean() < 0.12


def test_wald_tests_hold_their_level_with_correlated_visits():
    rng, subjects, rejections = RNG(0), np.arange(90).repeat(5), []
    group = subjects % 3
    for _ in range(300):
        vectors = 1 + rng.normal(size=(90, 4))[subjects] + 0.3 * rng.normal(size=(450, 4))
        for estimate, values in (
            (contrasts.mean_without_each, vectors[:, 0]),
            (cosine.mean_distance, vectors),
        ):
            means, without = map(
                np.array,
                zip(
                    *(estimate(values[group == g], subjects[group == g], 90) for g in range(3)),
                    strict=True,
                ),
            )
            rejections.append(
                contrasts.wald_tests(
                    list("abc"),
                    means,
                    contrasts.jackknife_covariance(means, without),
                    np.full(3, 29),
                )["p"][0]
                < 0.05
            )
    assert 0.015 < np.mean(rejections) < 0.07


def test_no_forest_sees_a_held_out_subject(monkeypatch):
    """The forecast's forests must not see the outer fold's subjects either."""
    visits, calls = cl.load_cohort(cohort("continuum", 1, 200), "markers", **OPTIONS), []
    original = forests.under_sample
    monkeypatch.setattr(
        forests,
        "under_sample",
        lambda *arguments: calls.append(rows := original(*arguments)) or rows,
    )
    with Executor(1) as executor:
        study = MarkerStudy(visits, MarkerSettings(budget=20, quick=True), executor)
        people = forecast.at_risk(study.data, visits.months, 14, 20)
        tested = np.isin(np.arange(200), people.subjects[::4])
        forecast._predictors(study.visits, study.data, people, tested, 1, Seed(0), executor)
    assert len(calls) == 3
    assert not any(tested[study.data.subjects[rows]].any() for rows in calls)
    assert all((visits.labels[rows] == np.arange(3)[:, None]).all() for rows in calls)
    assert (visits.months[people.latest] <= 14).all()
    assert (visits.labels[people.latest] == visits.labels[people.first]).all()


def test_the_forecast_weights_by_training_follow_up_and_doubles_its_variance(monkeypatch):
    rng, everyone, fits = RNG(0), np.arange(100), []
    months, events = rng.uniform(1, 20, 100), everyone < 50
    censoring = Censoring(20, np.where(events, months, 20), events, rng.uniform(1, 20, 60))
    data = Dataset(
        pd.DataFrame(index=everyone), 0 * everyone, everyone, np.ones(100), Classes(("a", "b"))
    )
    noise = rng.normal(size=(100, 1))
    measures = {"scores": 1.0 * events[:, None], "shap": noise, "change": noise}

    def first_measure(stage, design, events, weights, train):
        fits.append((train, weights))
        return np.column_stack([-design[:, 0], design[:, 0]])

    def table_for(censoring):
        people = forecast.AtRisk(0, everyone, everyone, everyone, censoring)
        with Executor(1) as executor:
            return forecast.forecast(
                None, data, people, data.features, 1, Seed(0), executor
            ).set_index("model")

    monkeypatch.setattr(forecast, "_predictors", lambda *_: measures)
    monkeypatch.setattr(forecast, "_fit_and_predict", first_measure)
    row = table_for(censoring).loc["SHAP vector"]
    # The baseline is perfect in every resample, so the gain varies just as this model's AUC does.
    assert row["high"] - row["low"] == pytest.approx(2**0.5 * (row["auc_high"] - row["auc_low"]))
    train, weights = fits[0]
    fits.clear()
    table_for(replace(censoring, months=np.where(np.isin(everyone, train), censoring.months, 1)))
    assert np.ptp(weights) > 0.2
    assert np.array_equal(fits[0][1], weights)


def test_mean_distances_match_the_table_of_pairs():
    vectors, subjects = RNG(0).normal(size=(30, 5)), RNG(1).integers(9, size=30)
    table, apart = squareform(pdist(vectors, "cosine")), subjects[:, None] != subjects
    mean, without_each = cosine.mean_distance(vectors, subjects, 9)
    assert mean == pytest.approx(table[apart].mean())
    assert_allclose(
        without_each,
        [table[apart & np.outer(subjects != s, subjects != s)].mean() for s in range(9)],
    )
    assert_allclose(
        cosine.all_pairs_moments(vectors),
        [435, pdist(vectors, "cosine").mean(), pdist(vectors, "cosine").var(ddof=1)],
    )


def test_the_noise_floor_is_the_distance_between_two_whole_runs():
    rng = RNG(0)
    truth, runs = rng.normal(size=(400, 6, 2)), [Averages(400, 6, 2), Averages(400, 6, 2)]
    for averages in runs:
        for repeat in range(20):
            result = {
                "shap": truth + 0.5 * rng.normal(size=truth.shape),
                "probabilities": np.ones((400, 2)),
                "base": np.ones(2),
            }
            averages.add(np.arange(400), repeat % 2, result)
    between = cosine.cosine_distance(*(averages.shap.reshape(400, -1) for averages in runs)).mean()
    assert noise_floor(*runs[0].halves().reshape(2, 400, -1)).mean() == pytest.approx(
        between, rel=0.1
    )


def test_anova_and_tukey_match_scipy():
    samples = [RNG(size).normal(size / 30, size=size) for size in (10, 20, 30)]
    table = contrasts.anova_tests(
        list("abc"), *np.array([(len(each), each.mean(), each.var(ddof=1)) for each in samples]).T
    )
    assert_allclose(
        table["p"],
        [stats.f_oneway(*samples).pvalue, *stats.tukey_hsd(*samples).pvalue[np.triu_indices(3, 1)]],
        rtol=1e-6,
    )


@pytest.mark.parametrize("robust", [None, "hc3"])
def test_ancova_matches_statsmodels(robust):
    rng = RNG(0)
    rows = pd.DataFrame(
        {
            "group": rng.choice(list("abc"), 90),
            "age": rng.normal(size=90),
            "sex": rng.choice(["f", "m"], 90),
            "pattern": rng.choice([0, 3, 7], 90),
        }
    )
    rows["distance"] = 0.4 * (rows["group"] == "a") + rows["age"] + rng.normal(size=90)
    expected = anova_lm(
        smf.ols("distance ~ group + age + sex + C(pattern)", rows).fit(), typ=2, robust=robust
    ).loc["group"]
    subjects = rows.assign(course=rows["group"], family=range(90))
    sizes = rows["group"].value_counts(sort=False).to_numpy()
    tests, _ = change.ancova(subjects, rows[["age", "sex"]], sizes if robust else None)
    freedom = sizes.min() - 1 if robust else 83
    assert tests["p"][0] == pytest.approx(stats.f.sf(expected["F"], 2, freedom))


def test_sign_flips_match_scipys_exact_test_and_correct_for_many_scores():
    changes = RNG(0).normal(0.5, size=(12, 6))
    ((plain, corrected),) = contrasts.sign_flip_tests([changes], Seed(0))
    assert_allclose(
        plain,
        stats.permutation_test(
            (changes,), np.mean, permutation_type="samples", n_resamples=np.inf
        ).pvalue,
        atol=0.04,
    )
    false_alarms = [
        contrasts.sign_flip_tests([RNG(seed).normal(size=(20, 10))], Seed(seed))[0][1].min() < 0.05
        for seed in range(200)
    ]
    assert (corrected >= plain).all()
    assert 0.01 < np.mean(false_alarms) < 0.09


def test_clear_clusters_are_stable_and_their_silhouette_matches_scikit_learn():
    labels = np.arange(90) % 3
    clear, noise = (
        squareform(pdist(size * np.eye(8)[labels] + RNG(0).normal(size=(90, 8)), "cosine"))
        for size in (9, 0)
    )
    by_k = subgroups.silhouettes(clear, 20, Seed(0))
    assert max(by_k, key=lambda k: by_k[k][0]) == 3
    assert by_k[3][0] == pytest.approx(
        metrics.silhouette_score(clear, labels, metric="precomputed")
    )
    stable, unstable = (
        subgroups.jaccard_stability(each, subgroups.medoids(each, 3, Seed(0)), 30, Seed(0))
        for each in (clear, noise)
    )
    assert stable.min() > 0.99
    assert unstable.min() < 0.6


def test_reference_margins_lose_their_second_peak():
    smoothed = single_peaked(np.r_[RNG(0).normal(-3, 0.5, 200), RNG(1).normal(3, 0.5, 200)])
    assert np.mean(np.abs(smoothed) < 1.5) > 0.1


def test_the_paper_protocol_leaves_one_subject_out_and_marks_its_p_values():
    visits = cohort("continuum", 2, 60).replace({"dx": {"severe": "moderate"}})
    run = cl.run_markers(
        visits, protocol="paper", quick=True, **OPTIONS | {"classes": list(CLASSES[:2])}
    )
    assert run.summary["n_forests"] == 2 * 60
    assert "p" not in run.tables["subgroups"]
    assert "invalid" in str(run._document.sections)


def test_volumes_are_correlated_with_scores(simulated):
    volumes = next((simulated / "adni").glob("UCSFFSX7_2*"))
    run = cl.run_markers(
        simulated / "adni",
        volumes=volumes,
        features="MMSE,FAQ,Left-Hippocampus,lh_entorhinal_volume",
        quick=True,
        budget=20,
    )
    assert run.tables["modalities"].iloc[0]["low"] > 0.2
    assert run.plot("modalities").axes


def test_public_visits_and_a_table_without_time(public):
    visits = cl.run_markers(
        public / "paquid/visits.csv",
        id="ID",
        time="age",
        label="stage",
        covariates="CEP,male",
        quick=True,
        budget=20,
    )
    assert visits.summary["auc"] > 0.75
    assert "score_changes" in visits.tables
    once = cl.run_markers(
        public / "wu_neuropsych/AL.csv", label="group", classes="D-,D0,D+", quick=True
    )
    assert once.summary["n_rows"] == 111
    assert once.summary["skipped"]["Change over time"] == "no --time was given"


def test_tuning_folds_hold_whole_subjects(monkeypatch):
    subjects, trained_on = RNG(0).integers(30, size=120), []
    sample = Sample(RNG(1).random((120, 2)), subjects % 2, np.ones(120), 2)

    class Watched(Grower):
        def vote(self, forest, subsets, *rest):
            trained_on.append(subsets.parts()[0])
            return super().vote(forest, subsets, *rest)

    monkeypatch.setattr(forests, "Grower", Watched)
    forests.tune(sample, subjects, [1], Seed(0))
    assert [set(subjects[rows]) & set(np.delete(subjects, rows)) for rows in trained_on] == [
        set()
    ] * 3


def test_a_subjects_risks_never_depend_on_their_own_label():
    subjects = np.arange(200) // 2
    labels = np.arange(200) % 2  # everyone has both, so swapping one subject's keeps the folds
    # Informative, since a calibrator fitted on noise is flat and would hide a leak.
    probabilities = 0.3 * np.eye(2)[labels] + 0.7 * RNG(0).dirichlet([1, 1], 200)
    swapped = np.where(subjects == 0, 1 - labels, labels)
    first, second = (
        with_risks(
            probabilities,
            Dataset(pd.DataFrame(), each, subjects, np.ones(200), Classes(("a", "b"))),
            Seed(0),
        ).risks
        for each in (labels, swapped)
    )
    assert np.array_equal(first[:2], second[:2])
    assert not np.array_equal(first, second)


def test_group_tests_use_a_doubled_variance_and_holms_correction(run):
    rows = run.predictions
    tests = run.tables["group_tests"].query("measure == 'probability'").dropna(subset="first")
    assert_allclose(tests["p_adjusted"], multipletests(tests["p"], method="holm")[1])
    pair = tests.iloc[0]
    rows = rows.assign(
        score=rows.filter(regex="^p_").max(axis=1), group=rows["label"] + " as " + rows["predicted"]
    )
    rows = rows[rows["group"].isin([pair["first"], pair["second"]])]
    fit = smf.ols("score ~ group", rows).fit(
        cov_type="cluster", cov_kwds={"groups": pd.factorize(rows["subject"])[0]}
    )
    critical = stats.t.isf(0.025, rows.groupby("group")["subject"].nunique().min() - 1)
    assert (pair["high"] - pair["difference"]) / critical == pytest.approx(
        2**0.5 * fit.bse.iloc[1], rel=0.1
    )
