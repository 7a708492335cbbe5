from functools import partial

import numpy as np
import pytest
from awkward_rows import assert_enumerated, awkward_table
from sklearn import ensemble, linear_model
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sksurv.ensemble import (
    ExtraSurvivalTrees,
    GradientBoostingSurvivalAnalysis,
    RandomSurvivalForest,
)
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.tree import SurvivalTree
from sksurv.util import Surv

import cohortlens as cl

UNITS = {0: "prediction", 2: "log-odds", 3: "softmax input"}
STOPPING = {"learning_rate": 0.8, "n_iter_no_change": 2, "random_state": 0}


def score(model):
    return getattr(model, "decision_function", model.predict)


@pytest.mark.parametrize("n_classes", UNITS)
def test_gradient_boosting_with_early_stopping(n_classes):
    X, y, new = awkward_table(n_classes, n_classes, gaps=False)
    kind = ensemble.GradientBoostingClassifier if n_classes else ensemble.GradientBoostingRegressor
    model = kind(**STOPPING).fit(X, y)
    assert model.n_estimators_ < 100
    assert (
        assert_enumerated(model, score(model), new, pairs=n_classes == 3).units == UNITS[n_classes]
    )


def test_boosting_that_starts_from_another_model_is_estimated():
    X, y, new = awkward_table(0, gaps=False)
    model = ensemble.GradientBoostingRegressor(n_estimators=2, init=linear_model.Ridge()).fit(X, y)
    assert cl.explain(model, new[:1], new[1:3], n_jobs=1).estimated


@pytest.mark.parametrize("categories", [False, True])
@pytest.mark.parametrize("n_classes", UNITS)
def test_histogram_boosting_with_early_stopping_and_new_categories(n_classes, categories):
    X, y, new = awkward_table(n_classes, n_classes, categories=categories)
    if categories:
        new["site"] = new["site"].cat.rename_categories(
            {new["site"].dropna().iloc[0]: "a new site"}
        )
    kind = getattr(ensemble, f"HistGradientBoosting{'Classifier' if n_classes else 'Regressor'}")
    model = kind(**STOPPING, early_stopping=True, min_samples_leaf=3, max_leaf_nodes=12).fit(X, y)
    assert model.n_iter_ < 100
    assert (
        assert_enumerated(model, score(model), new, pairs=n_classes == 3).units == UNITS[n_classes]
    )


def test_histogram_boosting_of_counts_is_explained_on_its_log_scale():
    X, y, new = awkward_table(0, n_classes=4)
    model = ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=4).fit(X, y)
    explanation = assert_enumerated(model, lambda rows: np.log(model.predict(rows)), new)
    assert explanation.units == "decision score"


@pytest.mark.parametrize(
    "kind", [linear_model.LogisticRegression, LinearDiscriminantAnalysis, cl.BlendClassifier]
)
def test_the_scores_of_three_classes_are_not_called_log_odds(kind):
    X, y, new = awkward_table(0, n_classes=3, gaps=False)
    assert cl.explain(kind().fit(X[:60], y[:60]), new, new).units == "softmax input"


def survival_table(gaps):
    X, signal, new = awkward_table(0, n_classes=0, gaps=gaps)
    return X, Surv.from_arrays(np.arange(len(X)) % 4 > 0, np.ceil(np.exp(2 - signal / 3))), new


@pytest.mark.parametrize(
    "kind",
    [
        partial(RandomSurvivalForest, 3),
        partial(RandomSurvivalForest, 3, low_memory=True),
        partial(ExtraSurvivalTrees, 3),
        SurvivalTree,
    ],
)
def test_survival_forests(kind):
    X, y, new = survival_table(gaps=True)
    model = kind(random_state=0).fit(X, y)
    assert_enumerated(model, model.predict, new)


@pytest.mark.parametrize(
    "kind",
    [
        partial(GradientBoostingSurvivalAnalysis, n_estimators=5, random_state=0),
        partial(GradientBoostingSurvivalAnalysis, n_estimators=5, random_state=0, dropout_rate=0.3),
        CoxPHSurvivalAnalysis,
    ],
)
def test_proportional_hazards(kind):
    X, y, new = survival_table(gaps=False)
    model = kind().fit(X, y)
    assert assert_enumerated(model, model.predict, new).units == "log hazard"


def test_a_survival_forests_risk_over_time():
    X, y, new = survival_table(gaps=True)
    model = RandomSurvivalForest(3, random_state=0).fit(X, y)

    def risks(rows):
        curves = model.predict_survival_function(rows, return_array=True)
        lowest = [curves[:, model.unique_times_ <= t].min(axis=1, initial=1) for t in (7.5, 4, 0)]
        return 1 - np.column_stack(lowest)

    explanation = assert_enumerated(model, risks, new, n_rows=1, pairs=True, times=[7.5, 4, 0])
    assert (explanation.units, explanation.output_names) == ("risk", ["7.5", "4", "0"])
    with pytest.raises(cl.CohortError, match="longest follow-up"):
        cl.explain(model, new, new, times=[1000])
