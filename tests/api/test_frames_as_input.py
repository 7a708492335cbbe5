"""Any frame is matched by name, and any spelling of a gap is a gap."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cohortlens as cl
from cohortlens.learners.estimator import Estimator

X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["a", "b", "c"])
Y = (X["a"] + X["b"] / 2 > 0).to_numpy(int)
REORDERED = X[["c", "a", "b"]]
GAPPY = X.round().mask(np.arange(180).reshape(60, 3) % 7 == 0)
OTHER_FRAMES = pytest.mark.parametrize("make", [pl.from_pandas, pa.table])


def values(train, valid, model="logistic", **options):
    result = cl.value_subjects(
        train[:30], Y[:30], (valid[30:], Y[30:]), None, model, "loo", "brier", **options
    )
    return result.values


@OTHER_FRAMES
def test_validation_rows_are_matched_by_name(make):
    assert_array_equal(values(make(X), make(REORDERED)), values(X, X))


@OTHER_FRAMES
def test_explained_rows_are_matched_by_name(make):
    model = LogisticRegression().fit(X, Y)
    explanation = cl.explain(model, make(REORDERED), make(X[["b", "c", "a"]]))
    assert_allclose(explanation.values[..., 0], (X - X.mean()) * model.coef_)


@OTHER_FRAMES
def test_a_missing_feature_is_named(make):
    with pytest.raises(cl.CohortError, match="lacks the feature 'b'"):
        cl.explain(LogisticRegression().fit(X, Y), make(X.rename(columns={"b": "z"})), X)


@OTHER_FRAMES
@pytest.mark.parametrize("kind", [cl.ForestClassifier, cl.ValueSelectedClassifier])
def test_estimators_match_by_name(kind, make):
    expected = kind().fit(X, Y).predict_proba(X)
    assert_array_equal(kind().fit(make(X), Y).predict_proba(make(REORDERED)), expected)


@pytest.mark.parametrize("kind", ["Float64", "Int64", "double[pyarrow]", object])
def test_pd_na_is_a_gap(kind):
    table = GAPPY.astype("Float64").astype(kind)
    expected = cl.ForestClassifier().fit(GAPPY, Y)
    fitted = cl.ForestClassifier().fit(table, Y)
    assert_array_equal(values(table, table), values(GAPPY, GAPPY))
    assert_array_equal(fitted.predict_proba(table), expected.predict_proba(GAPPY))
    assert_array_equal(
        cl.ValueSelectedClassifier().fit(table, Y).agreement_,
        cl.ValueSelectedClassifier().fit(GAPPY, Y).agreement_,
    )
    assert_array_equal(
        cl.explain(fitted, table, table).values, cl.explain(expected, GAPPY, GAPPY).values
    )


@pytest.mark.parametrize("kind", ["string", object])
def test_pd_na_is_a_gap_among_words(kind):
    words = pd.Series(["x", "y", None] * 20, dtype="str")
    table, plain = X.assign(w=words.astype("string").astype(kind)), X.assign(w=words)
    assert_array_equal(values(table, table), values(plain, plain))


def test_a_duration_is_a_number():
    days = X.assign(a=(100 * X["a"]).round())
    table = days.assign(a=pd.to_timedelta(days["a"], unit="D"))
    assert_array_equal(values(table, table), values(days, days))


def scaled(by):
    return make_pipeline(FunctionTransformer(lambda rows: rows * by), LogisticRegression())


def test_a_lambda_reaches_the_workers():
    expected = values(2 * X, 2 * X, make_pipeline(LogisticRegression()), n_jobs=1)
    assert_allclose(values(X, X, scaled(2), n_jobs=2), expected, atol=1e-12)


def test_a_study_takes_a_pipeline_with_a_lambda():
    run = cl.run_valuation(X.assign(y=Y), label="y", model=scaled(2), method="loo", n_jobs=2)
    assert run.values["value"].notna().any()


def test_lambdas_that_differ_have_different_signatures():
    assert Estimator(scaled(2)).signature == Estimator(scaled(2)).signature
    assert Estimator(scaled(2)).signature != Estimator(scaled(3)).signature
