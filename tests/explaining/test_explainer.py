"""Interactions, a model prepared once, and batches cut into blocks."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xgboost
from awkward_rows import awkward_table, on_row_numbers
from made_up import simulated_table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, linear_model
from sklearn.compose import make_column_transformer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from twins import interactions_by_enumeration

import cohortlens as cl
from cohortlens.explaining import exact, game, routes


def forest():
    X, y, new = awkward_table(0, 3)
    model = ensemble.RandomForestClassifier(3, random_state=0).fit(X, y)
    return model, model.predict_proba, new


def categories():
    X, y, new = awkward_table(1, 3, categories=True)
    model = xgboost.XGBClassifier(n_estimators=3, enable_categorical=True, n_jobs=1).fit(X, y)
    return model, lambda rows: model.predict(rows, output_margin=True), new


def pipeline():
    X, y, new = awkward_table(2, 0, gaps=False, categories=True)
    encode = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["site", "sex"]), ("passthrough", ["memory", "change"])
    )
    model = make_pipeline(encode, ensemble.ExtraTreesRegressor(2, random_state=0)).fit(X, y)
    return model, model.predict, new


def blend():
    X, y, new = awkward_table(3)
    model = cl.BlendClassifier(random_state=0).fit(X, y)
    return model, lambda rows: np.diff(np.log(model.predict_proba(rows))), new


def line():
    X, y, new = awkward_table(4, 0, gaps=False)
    model = linear_model.Ridge().fit(X, y)
    return model, model.predict, new


@pytest.fixture(scope="module", params=[forest, categories, pipeline, blend, line])
def case(request):
    return request.param()


def test_interactions_equal_enumeration(case):
    model, output, table = case
    explanation = cl.explain(model, table, table[12:], interactions=True)
    numbers = np.repeat(np.arange(len(table))[:, None], table.shape[1], axis=1)
    for row in range(2):
        of_numbers = on_row_numbers(output, table)
        expected = interactions_by_enumeration(of_numbers, numbers[row], numbers[12:])
        assert_allclose(explanation.interactions[row], expected, atol=1e-5)
    assert_allclose(explanation.interactions.sum(axis=2), explanation.values, atol=1e-12)


@pytest.mark.parametrize("check", [True, False])
def test_a_prepared_model_answers_as_explain_does(case, check):
    model, _, table = case
    whole = cl.explain(model, table, table[12:], interactions=True)
    explainer = cl.Explainer(model, table[12:])
    one = explainer.explain(table[3:4], check=check)
    turned = explainer.explain(table.iloc[:, ::-1], interactions=True, check=check)
    assert_allclose(one.values, whole.values[3:4], atol=1e-12)
    assert_allclose(one.base_values, whole.base_values)
    assert one.interactions is None
    assert one.output_names == whole.output_names
    assert_allclose(turned.interactions, whole.interactions, atol=1e-12)
    assert turned.data.equals(whole.data)


def test_blocks_give_the_same_bits_on_any_number_of_threads(case, monkeypatch):
    model, _, table = case
    whole = cl.explain(model, table, table[12:], interactions=True)
    monkeypatch.setattr(routes, "_LONGEST_PART", 1e5)
    monkeypatch.setattr(game, "_MOST_ROWS_PER_BLOCK", 4)
    monkeypatch.setattr(exact, "_ROWS_AT_ONCE", 10)
    one, three = (cl.explain(model, table, table[12:], 0, n, interactions=True) for n in (1, 3))
    assert_array_equal(one.values, three.values)
    assert_array_equal(one.interactions, three.interactions)
    assert_allclose(three.values, whole.values, atol=1e-12)
    assert_allclose(three.interactions, whole.interactions, atol=1e-12)


@pytest.mark.parametrize("kind", [np.float32, float])
@pytest.mark.parametrize(
    "model",
    [
        ensemble.GradientBoostingClassifier(n_estimators=3),
        ensemble.HistGradientBoostingClassifier(max_iter=3),
        cl.ForestClassifier(3, random_state=0),
    ],
)
def test_large_arrays_that_are_read_apart_and_in_stretches(model, kind, monkeypatch):
    X, y = simulated_table(60, 4, 3)
    X = X.astype(kind)
    whole = cl.explain(model.fit(X, y), X, X[:9])
    monkeypatch.setattr(exact, "_MOST_CELLS_TO_JOIN", 0)
    monkeypatch.setattr(exact, "_ROWS_AT_ONCE", 25)
    apart = cl.explain(model, X, X[:9])
    assert_allclose(apart.values, whole.values, atol=1e-12)
    assert_allclose(apart.base_values, whole.base_values)


def test_an_explanation_keeps_its_own_rows_and_leaves_the_users_alone():
    X, y = simulated_table(30, 3)
    model = make_pipeline(StandardScaler(copy=False), linear_model.Ridge()).fit(X.copy(), y)
    rows = X.copy()
    explanation = cl.Explainer(model, rows).explain(rows)
    assert_array_equal(rows, X)
    rows[:] = 0
    assert_array_equal(pickle.loads(pickle.dumps(explanation)).data, X)
    assert explanation.feature_names == ["0", "1", "2"]


def test_a_prepared_model_that_is_fitted_again_fails_the_check():
    X, y = simulated_table(60, 3)
    model = ensemble.GradientBoostingRegressor(n_estimators=3).fit(X, y)
    explainer = cl.Explainer(model, X)
    model.fit(X, 1 - y)
    with pytest.raises(cl.CohortError, match="but the model gives"):
        explainer.explain(X[:1])


def test_threads_may_share_an_explainer():
    X, y = simulated_table(200, 6)
    explainer = cl.Explainer(cl.ForestClassifier(20, random_state=0).fit(X, y), X)
    with ThreadPoolExecutor(4) as pool:
        apart = list(pool.map(lambda row: explainer.explain(row[None]).values[0], X))
    assert_allclose(apart, explainer.explain(X).values, atol=1e-12)


def test_only_the_result_grows_with_the_rows(monkeypatch):
    monkeypatch.setattr(exact, "_ROWS_AT_ONCE", 500)
    rng = np.random.default_rng(0)
    X = rng.integers(50, size=(16_000, 3)).astype(float)
    steps = OneHotEncoder(sparse_output=False), ensemble.ExtraTreesRegressor(1, max_depth=3)
    explainer = cl.Explainer(make_pipeline(*steps).fit(X[:900], X[:900, 0]), X[:20], n_jobs=1)
    explainer.explain(X[:500])  # compiling takes memory too
    tracemalloc.start()
    explainer.explain(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16_000 * 150 * 8 / 4  # a quarter of what all the rows' indicators would take


def test_an_estimated_model_can_be_prepared_but_has_no_interactions():
    X, y = simulated_table(30, 3)
    model = GaussianNB().fit(X, y)
    explainer = cl.Explainer(model, X[:5], n_jobs=1)
    assert_allclose(explainer.explain(X[:1]).values, cl.explain(model, X[:1], X[:5], 0, 1).values)
    with pytest.raises(cl.CohortError, match="GaussianNB are estimated"):
        explainer.explain(X[:1], interactions=True)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.zeros((1, 2)), "2 features, but 3"),
        (np.zeros(3), "table of rows and features"),
        (np.zeros((0, 3)), "no rows"),
        (np.full((1, 3), np.inf), "infinite"),
        (pd.DataFrame({"a": [1.0], "b": [1.0], "c": [np.inf]}), "'c' holds an infinite"),
        (pd.DataFrame({"a": [1.0], "b": [1.0], "d": [1.0]}), "lacks the feature 'c'"),
        (pd.DataFrame({"a": [1.0], "b": [1.0], "c": ["high"]}), "cannot predict"),
    ],
)
def test_unchecked_rows_must_still_fit_the_model(rows, message):
    table = pd.DataFrame(np.eye(3), columns=["a", "b", "c"])
    explainer = cl.Explainer(ensemble.ExtraTreesRegressor(1).fit(table, [0, 1, 2]), table)
    with pytest.raises(cl.CohortError, match=message):
        explainer.explain(rows, check=False)


def test_interactions_that_would_not_fit_in_memory_are_refused():
    X = np.random.default_rng(0).normal(size=(300, 2000))
    with pytest.raises(cl.CohortError, match="up to 268 rows at a time"):
        cl.explain(linear_model.Ridge().fit(X[:9], X[:9, 0]), X, X[:9], interactions=True)
