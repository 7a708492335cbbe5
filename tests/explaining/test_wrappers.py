import subprocess
import sys
from functools import partial
from itertools import product

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from awkward_rows import assert_enumerated, awkward_table
from numpy.testing import assert_allclose
from scipy.sparse import issparse
from sklearn import ensemble, preprocessing
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sksurv.preprocessing import OneHotEncoder as SurvivalEncoder

import cohortlens as cl
from cohortlens.explaining.dispatch import convert
from cohortlens.learners.base import Sample
from cohortlens.learners.estimator import Estimator

LAST_STEPS = {
    "logistic": (LogisticRegression, "decision_function", {}),
    "forest": (partial(ensemble.RandomForestClassifier, 3, random_state=0), "predict_proba", {}),
    "xgboost": (
        partial(xgboost.XGBClassifier, n_estimators=5, n_jobs=1),
        "predict",
        {"output_margin": True},
    ),
    "lightgbm": (
        partial(lightgbm.LGBMClassifier, n_estimators=5, n_jobs=1, verbose=-1),
        "predict",
        {"raw_score": True},
    ),
    "catboost": (
        partial(catboost.CatBoostClassifier, 5, verbose=0, allow_writing_files=False),
        "predict",
        {"prediction_type": "RawFormulaVal"},
    ),
}


def by_column(**options):
    """One column is used twice, one is dropped, and the categories come out last."""
    filled = make_pipeline(SimpleImputer(add_indicator=True), preprocessing.MaxAbsScaler())
    encoder = preprocessing.OneHotEncoder(
        handle_unknown="infrequent_if_exist", min_frequency=4, drop="if_binary"
    )
    return make_column_transformer(
        (filled, ["memory", "change", "total tau"]),
        (MissingIndicator(features="all"), [2]),
        (encoder, make_column_selector(dtype_include="category")),
        **options,
    )


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize(  # CatBoost's own predictions of sparse rows are not always repeatable
    ("name", "sparse"), [each for each in product(LAST_STEPS, (0, 1)) if each != ("catboost", 1)]
)
def test_a_pipeline_is_exact_in_the_users_columns(name, sparse):
    X, y, new = awkward_table(0, categories=True)
    kind, method, options = LAST_STEPS[name]
    model = make_pipeline(by_column(sparse_threshold=sparse), kind()).fit(X, y)
    assert issparse(model[0].transform(new)) == sparse
    new["site"] = new["site"].cat.rename_categories({new["site"].dropna().iloc[0]: "a new site"})
    explanation = assert_enumerated(
        model, partial(getattr(model, method), **options), new, 1, pairs=sparse
    )
    assert explanation.feature_names == list(X)


@pytest.mark.filterwarnings("ignore:Skipping features")
@pytest.mark.parametrize(
    "step",
    [
        "passthrough",
        preprocessing.QuantileTransformer(n_quantiles=9),
        preprocessing.FunctionTransformer(np.tanh),
        preprocessing.SplineTransformer(),
        preprocessing.KBinsDiscretizer(3, strategy="uniform"),
        SelectKBest(k=2),
        make_union(preprocessing.StandardScaler(), preprocessing.Binarizer()),
        make_column_transformer(("drop", [1]), ("passthrough", []), remainder="passthrough"),
    ],
    ids=lambda step: type(step).__name__,
)
def test_steps_that_act_on_one_column_at_a_time(step):
    X, y, new = awkward_table(0)
    X, new = (each.assign(empty=np.nan).to_numpy()[:, ::-1] for each in (X, new))
    model = make_pipeline(SimpleImputer(), step, LogisticRegression()).fit(X, y)
    assert_enumerated(model, model.decision_function, new, n_rows=1)


@pytest.mark.parametrize(
    "step",
    [
        PCA(2),
        KNNImputer(),
        preprocessing.Normalizer(),
        preprocessing.PolynomialFeatures(),
        preprocessing.FunctionTransformer(partial(np.cumsum, axis=1)),
        make_column_transformer((PCA(1), [0, 1]), remainder="passthrough"),
    ],
    ids=lambda step: type(step).__name__,
)
def test_steps_that_mix_columns_are_estimated(step):
    X, y, new = awkward_table(0, gaps=False)
    model = make_pipeline(step, LogisticRegression(solver="newton-cholesky")).fit(X, y)
    assert cl.explain(model, new[:1], new[1:3], n_jobs=1).estimated


def test_a_search_is_explained_as_its_best_model_with_columns_matched_by_name():
    X, y, new = awkward_table(0, n_classes=3, categories=True)
    steps = make_column_transformer(
        (preprocessing.TargetEncoder(), ["site"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    last = ensemble.HistGradientBoostingClassifier(max_iter=3)
    pipeline = make_pipeline(steps.set_output(transform="pandas"), last)
    grid = {"histgradientboostingclassifier__max_depth": [1, 3]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(X, np.array(["CN", "MCI", "AD"])[y])
    straight = assert_enumerated(search, search.decision_function, new, n_rows=1)
    turned = cl.explain(FrozenEstimator(search), new.iloc[:, ::-1], new[12:])
    assert_allclose(turned.values, straight.values)
    assert turned.output_names == ["AD", "CN", "MCI"]


def test_our_survival_forest_over_time_behind_scikit_survivals_encoder():
    X, signal, new = awkward_table(0, n_classes=0, categories=True)
    y = cl.TimeToEvent(np.exp(2 - signal / 3), np.ones(len(X)))
    model = make_pipeline(SurvivalEncoder(), cl.SurvivalForest(3)).fit(X, y)

    def risks(rows):
        return model[1].predict_risk(model[0].transform(rows), [3, 6])

    assert_enumerated(model, risks, new, n_rows=1, times=[3, 6])


@pytest.mark.parametrize(
    ("last", "n_outputs", "exact"),
    [
        (LogisticRegression(), 2, True),
        (LogisticRegression(), 3, False),  # the third class has no rows
        (ensemble.HistGradientBoostingRegressor(max_iter=2), 1, True),
        (ensemble.HistGradientBoostingRegressor(max_iter=2, loss="poisson"), 1, False),
    ],
)
def test_a_studys_pipeline_is_exact_if_its_values_fit_the_outcome(last, n_outputs, exact):
    X, y, _ = awkward_table(0, categories=True)
    learner = Estimator(make_pipeline(by_column(sparse_threshold=0), last))
    model = learner.fit(Sample(X, y, np.ones(len(y)), n_outputs), 0)
    assert (convert(model) is not None) == exact


def test_other_libraries_are_not_imported():
    code = """
import sys, cohortlens.explaining.dispatch, cohortlens.explaining.pipelines
print({"catboost", "lightgbm", "sksurv", "xgboost"} & set(sys.modules))
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert run.stdout.strip() == "set()"
