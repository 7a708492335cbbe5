import doctest
from itertools import combinations
from math import comb

import numpy as np
import pytest
import sklearn
from made_up import simulated_table
from numpy.testing import assert_array_equal
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import cohortlens as cl
from cohortlens.api import estimators
from cohortlens.api.trained import Trained
from cohortlens.learners.registry import learner_for
from cohortlens.settings import SelectSettings

# scikit-learn's own forests are excused from the same check.
RANDOM_DRAWS = {
    "check_sample_weight_equivalence_on_dense_data": "repeating rows changes the bootstrap's draws"
}


@parametrize_with_checks(
    [cl.ForestClassifier(10), cl.ForestRegressor(10), cl.ValueSelectedClassifier()],
    expected_failed_checks=lambda _: RANDOM_DRAWS,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture
def visits():
    X, y = simulated_table(100, 8, separation=6)
    y[:15] = 1 - y[:15]
    return X.repeat(2, axis=0), y.repeat(2), np.arange(100).repeat(2)


def test_a_subjects_rows_go_together_and_only_the_kept_are_fitted(visits):
    X, y, groups = visits
    model = cl.ValueSelectedClassifier(LogisticRegression()).fit(X, y, groups=groups)
    assert model.kept_.dtype == bool
    assert np.array_equal(model.kept_[::2], model.kept_[1::2])
    assert model.kept_[:30].mean() < 0.3 < 0.9 < model.kept_[30:].mean()
    np.testing.assert_allclose(
        model.estimator_.coef_, LogisticRegression().fit(X[model.kept_], y[model.kept_]).coef_
    )
    assert cl.explain(model, X[:2], X).exact


def test_groups_reach_it_through_a_pipeline_in_a_grid_search(visits):
    X, y, groups = visits
    pipeline = make_pipeline(StandardScaler(), cl.ValueSelectedClassifier(cl.ForestClassifier()))
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            pipeline,
            {"valueselectedclassifier__estimator__n_estimators": [5, 20]},
            cv=GroupKFold(3),
        ).fit(X, y, groups=groups)
    # Without groups, each wrong row's twin would vouch for it.
    assert search.best_score_ > 0.75
    assert search.best_estimator_[-1].kept_[:30].mean() < 0.3


def test_the_docstrings_examples_run():
    failed, attempted = doctest.testmod(estimators)
    assert attempted > 0
    assert failed == 0


def test_the_forests_weigh_rows():
    X, y = np.zeros((200, 1)), np.arange(200) % 2
    weights = 1 + 2 * y
    classifier = cl.ForestClassifier(200).fit(X, y, sample_weight=weights)
    regressor = cl.ForestRegressor(200).fit(X, y, sample_weight=weights)
    assert classifier.predict_proba(X[:1])[0, 1] == pytest.approx(0.75, abs=0.01)
    assert regressor.predict(X[:1])[0] == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize("name", ["ForestClassifier", "ForestRegressor", "ValueSelectedClassifier"])
def test_rows_that_weigh_nothing_change_nothing(name):
    X, y = simulated_table(90, 4)
    weighted = getattr(cl, name)().fit(X, y, sample_weight=np.arange(90) < 60)
    without = getattr(cl, name)().fit(X[:60], y[:60])
    np.testing.assert_array_equal(weighted.predict(X), without.predict(X))


@pytest.mark.parametrize("weights", [[1, -1, 1], [0, 0, 0], [1, 1]])
def test_unusable_weights_are_refused(weights):
    with pytest.raises(cl.CohortError, match="sample_weight"):
        cl.ForestRegressor().fit(np.eye(3), [1, 2, 3], sample_weight=weights)


def test_weights_reach_the_selection_and_a_pipelines_last_step(visits):
    X, y, groups = visits
    weights = np.where(y == 1, 9.0, 1.0)
    model = cl.ValueSelectedClassifier(make_pipeline(LogisticRegression()))
    plain = model.fit(X, y, groups).agreement_
    kept = model.fit(X, y, groups, sample_weight=weights).kept_
    expected = LogisticRegression().fit(X[kept], y[kept], weights[kept])
    assert not np.allclose(model.agreement_, plain, atol=0.05)
    np.testing.assert_allclose(model.estimator_[-1].coef_, expected.coef_)


def test_weights_are_not_dropped_for_an_estimator_without_them(visits):
    X, y, _ = visits
    with pytest.raises(cl.CohortError, match="KNeighborsClassifier takes no sample_weight"):
        cl.ValueSelectedClassifier(KNeighborsClassifier()).fit(X, y, sample_weight=y + 1)


def test_the_regressors_shap_values_match_enumeration():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4))
    model = cl.ForestRegressor(5).fit(X, 20 + X[:, 0] * X[:, 1] + X[:, 2])
    row, background = X[0], X[40:]

    def worth(present):
        return model.predict(np.where(np.isin(range(4), present), row, background)).mean()

    expected = [
        sum(
            (worth([*others, feature]) - worth(others)) / (4 * comb(3, size))
            for size in range(4)
            for others in combinations(set(range(4)) - {feature}, size)
        )
        for feature in range(4)
    ]
    explanation = cl.explain(model, X[:1], background)
    assert explanation.exact
    assert explanation.units == "prediction"
    np.testing.assert_allclose(explanation.values[0, :, 0], expected, atol=1e-6)


@pytest.mark.parametrize("lightest", [1, 0])
def test_a_blend_keeps_its_removal_rule_inside_a_pipeline(lightest, tmp_path):
    X, y = simulated_table(120, 3, separation=3)
    y[:12], weights = 1 - y[:12], np.append(np.ones(119), lightest)
    steps = make_pipeline(
        SimpleImputer(), make_pipeline(cl.BlendClassifier()), memory=str(tmp_path)
    )
    alone, within = (
        cl.ValueSelectedClassifier(each).fit(X, y, sample_weight=weights)
        for each in (cl.BlendClassifier(), steps)
    )
    assert not alone.kept_[:12].all()
    assert_array_equal(within.agreement_, alone.agreement_)
    assert_array_equal(within.predict_proba(X), alone.predict_proba(X))


def test_a_trained_estimator_goes_by_the_name_of_its_class():
    signature = learner_for(cl.ForestClassifier()).signature
    settings = SelectSettings().model_copy(update={"model": signature})
    assert Trained(None, None, settings, None, None).model_name == "ForestClassifier"
