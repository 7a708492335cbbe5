import numpy as np
import pytest
import sklearn
from made_up import simulated_table
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import cohortlens as cl


@parametrize_with_checks([cl.ForestClassifier(10), cl.ValueSelectedClassifier()])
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
    assert model.kept_.dtype == bool and np.array_equal(model.kept_[::2], model.kept_[1::2])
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
    assert search.best_score_ > 0.75 and search.best_estimator_[-1].kept_[:30].mean() < 0.3
