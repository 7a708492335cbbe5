import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model

import cohortlens as cl
from cohortlens.learners.base import Sample, Subsets
from cohortlens.learners.ridge import Ridge


def made_up(n_rows, n_features):
    rng = np.random.default_rng(n_features)
    X = rng.normal(size=(n_rows, n_features)) + 3
    return Sample(X, 1e6 + X[:, 0] + rng.normal(size=n_rows), rng.uniform(0.1, 3, n_rows), 1)


def peer(sample):
    model = linear_model.Ridge(alpha=sample.features.shape[1])
    return model.fit(sample.features, sample.targets, sample.weights)


@pytest.mark.parametrize("shape", [(80, 1), (80, 12), (12, 80)])
def test_coefficients_match_scikit_learn(shape):
    sample = made_up(*shape)
    expected = np.append(peer(sample).coef_, peer(sample).intercept_)
    assert_allclose(Ridge().fit(sample, 0).coefficients[:, 0], expected, rtol=0, atol=1e-7)


def test_refits_match_scikit_learn_on_both_sides_of_the_number_of_features():
    sample, rng = made_up(60, 9), np.random.default_rng(0)
    parts = [rng.integers(60, size=size) for size in (1, 2, 8, 9, 10, 60)]
    queries = rng.normal(size=(7, 9))
    found = Ridge().refitter(sample, queries)(Subsets.of(parts), np.zeros(6, np.uint64))
    expected = [peer(sample.take(rows)).predict(queries) for rows in parts]
    assert_allclose(found[..., 0], expected, rtol=0, atol=1e-7)


def test_rows_that_all_weigh_nothing_predict_their_mean():
    model = Ridge().fit(Sample(np.eye(2), np.array([1.0, 3.0]), np.zeros(2), 1), 0)
    assert_allclose(model.predict(np.eye(2)), 2)


def test_a_stored_model_predicts_the_same():
    sample = made_up(30, 4)
    model = Ridge().fit(sample, 0)
    stored = Ridge().unpack(Ridge().pack(model), 4, 1)
    assert_array_equal(stored.predict(sample.features), model.predict(sample.features))


def test_shap_values_are_slopes_times_deviations():
    sample = made_up(30, 4)
    X = sample.features
    explanation = cl.explain(Ridge().fit(sample, 0), X[:3], X)
    assert explanation.units == "prediction"
    assert_allclose(explanation.values[..., 0], peer(sample).coef_ * (X[:3] - X.mean(axis=0)), 1e-6)
