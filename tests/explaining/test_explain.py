import numpy as np
import pandas as pd
import pytest
import xgboost
from made_up import simulated_table
from numpy.testing import assert_allclose
from sklearn import ensemble, linear_model, tree
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from twins import shap_by_enumeration

import cohortlens as cl
from cohortlens.explaining.dispatch import convert
from cohortlens.learners.base import Sample
from cohortlens.learners.forest import Forest

BOOSTED = {"n_estimators": 6, "max_depth": 5, "min_child_weight": 0, "n_jobs": 1}
MODELS = {
    "ours": lambda: cl.ForestClassifier(6, random_state=0),
    "tree": tree.DecisionTreeClassifier,
    "tree regressor": tree.DecisionTreeRegressor,
    "forest": lambda: ensemble.RandomForestClassifier(
        4, min_samples_leaf=2, class_weight="balanced"
    ),
    "forest regressor": lambda: ensemble.RandomForestRegressor(4),
    "extra trees": lambda: ensemble.ExtraTreesClassifier(4),
    "extra trees regressor": lambda: ensemble.ExtraTreesRegressor(4),
    "xgboost": lambda: xgboost.XGBClassifier(**BOOSTED),
    "xgboost regressor": lambda: xgboost.XGBRegressor(**BOOSTED, tree_method="exact"),
    "xgboost dart": lambda: xgboost.XGBClassifier(**BOOSTED, booster="dart", rate_drop=0.5),
}


def output_of(model):
    if isinstance(model, xgboost.XGBModel):
        return lambda rows: model.predict(rows, output_margin=True)
    return getattr(model, "predict_proba", model.predict)


def assert_exact(model, rows, background, players=None, output=None):
    explanation = cl.explain(model, rows, background)
    output = output or output_of(model)
    assert explanation.exact
    columns = slice(None) if players is None else np.ravel(players)
    for row, values in zip(rows[:3], explanation.values, strict=False):
        assert_allclose(
            values[columns], shap_by_enumeration(output, row, background, players), atol=1e-5
        )
    assert_allclose(
        explanation.base_values + explanation.values.sum(axis=1),
        np.reshape(output(rows), (len(rows), -1)),
        atol=1e-5,
    )
    return explanation


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("seed", range(4))
def test_tree_values_equal_enumeration(name, seed):
    """Z-scored whole numbers put rows on thresholds, and few features repeat along each path."""
    rng = np.random.default_rng(seed)
    X = rng.integers(20, 31, size=(160, 5)).astype(float)
    X[:100] = X[:100] // 2 * 2  # so that the odd scores fall exactly between two seen ones
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    y = (X[:, 0] + rng.normal(size=160) > 0) + rng.integers(1 + seed, size=160)
    X[rng.random(X.shape) < 0.12 * (seed % 2)] = np.nan
    model = MODELS[name]().set_params(random_state=seed).fit(X[:100], y[:100])
    assert_exact(model, X[100:], X[80:125])  # many rows: by tables
    assert_exact(model, X[130:131], X[100:102])  # few: by pairs


@pytest.mark.parametrize("name", ["ours", "tree", "extra trees regressor", "xgboost"])
def test_deep_trees_on_100_features(name):
    rng = np.random.default_rng(0)
    X = np.eye(100).repeat(2, axis=0) if name != "xgboost" else rng.normal(size=(200, 100))
    model = MODELS[name]().fit(X, np.arange(200) // 2 % 2)
    varied = rng.permutation(100)[:8]
    rows = np.zeros((24, 100))
    rows[:, varied] = rng.random((24, 8)) < 0.25
    explanation = assert_exact(model, rows[:12], rows[12:], varied[:, None])
    assert not np.delete(explanation.values, varied, axis=1).round(12).any()
    assert name != "tree" or model.get_depth() > 40


def test_a_single_leaf_explains_nothing():
    X = np.ones((6, 2))
    assert not assert_exact(tree.DecisionTreeClassifier().fit(X, [0, 1] * 3), X, X * 2).values.any()


def test_grouped_columns_are_one_player():
    X, y = simulated_table(80, 6, 3)
    model = Forest(5).fit(Sample(X, y, np.ones(80), 3), 0)
    values = convert(model).form.shap(X[:20], X[20:], np.array([0, 0, 0, 1, 2, 2]))
    assert_allclose(
        values[0],
        shap_by_enumeration(model.predict, X[0], X[20:], [[0, 1, 2], [3], [4, 5]]),
        atol=1e-12,
    )


def test_xgboost_with_early_stopping_and_its_own_missing_code():
    X, y = simulated_table(200, 4)
    X[::5, 1] = -9
    model = xgboost.XGBClassifier(early_stopping_rounds=3, missing=-9, n_jobs=1)
    model.fit(X[:120], y[:120], eval_set=[(X[120:], y[120:])], verbose=False)
    assert assert_exact(model, X[:9], X[50:]).units == "log-odds"


@pytest.mark.parametrize(
    "model", [linear_model.LogisticRegression(), linear_model.Ridge()], ids=["logistic", "ridge"]
)
def test_linear_models_have_a_closed_form(model):
    X, y = simulated_table(150, 4, 3)
    model.fit(X, y)
    assert_exact(model, X[:5], X, output=getattr(model, "decision_function", model.predict))


def test_other_models_are_estimated_with_every_feature_kept():
    X, y = simulated_table(60, 12)
    model = GaussianNB().fit(X, y)
    explanation = cl.explain(model, X[:1], X[1:6], n_jobs=1)
    assert explanation.estimated
    assert np.all(explanation.values != 0)
    assert_allclose(
        explanation.values[0], shap_by_enumeration(model.predict_proba, X[0], X[1:6]), atol=0.01
    )


def test_pipelines_are_explained_on_their_own_text_columns():
    table = pd.DataFrame({"gene": list("aabbcc"), "site": list("xyxyxy")})
    model = make_pipeline(OneHotEncoder(), tree.DecisionTreeClassifier()).fit(
        table, table["gene"] == "a"
    )
    assert_allclose(
        cl.explain(model, table[:1], table, n_jobs=1).values[0, :, 1], [2 / 3, 0], atol=1e-9
    )


def test_columns_match_by_name_and_shap_can_plot_the_result():
    import matplotlib
    import shap

    matplotlib.use("agg")
    X, y = simulated_table(50, 3)
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    model = cl.ForestClassifier(5).fit(table, np.array(["no", "yes"])[y])
    straight = cl.explain(model, table, table)
    turned = cl.explain(model, table.iloc[:, ::-1], table[["b", "a", "c"]])
    assert_allclose(straight.values, turned.values)
    assert (turned.units, turned.output_names, turned.feature_names) == (
        "probability",
        ["no", "yes"],
        ["a", "b", "c"],
    )
    axes = shap.plots.waterfall(turned.to_shap()[0, :, 1], show=False)
    assert any("a" in label.get_text() for label in axes.figure.axes[0].get_yticklabels())
    with pytest.raises(cl.CohortError, match="lacks the feature 'b'"):
        cl.explain(model, table[["a", "c"]], table)


def test_numbered_columns_match_by_number_and_too_few_are_refused():
    X, y = simulated_table(60, 4)
    table, model = pd.DataFrame(X), linear_model.Ridge().fit(X, y)
    assert_allclose(
        cl.explain(model, table, table[[3, 2, 1, 0]]).values, cl.explain(model, X, X).values
    )
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(X, y), 5)
    with pytest.raises(cl.CohortError, match="features"):
        cl.explain(booster, X[:, :2], X[:, :2])


def test_values_that_do_not_add_up_are_an_error():
    class Shifty(linear_model.LinearRegression):
        __module__ = "sklearn.linear_model"

        def predict(self, X):
            return super().predict(X) ** 2

    X, y = simulated_table(30, 2)
    with pytest.raises(cl.CohortError, match="but the model gives"):
        cl.explain(Shifty().fit(X, y), X, X)
