import numpy as np
from numpy.testing import assert_array_equal
from sklearn.metrics import r2_score

from cohortlens.learners.base import Sample
from cohortlens.learners.boosting import RegressionBoosting
from cohortlens.learners.foreign import CheckedModel


def test_a_booster_of_numbers_learns_and_is_stored_whole():
    X = np.random.default_rng(0).normal(size=(400, 3))
    y, learner = 25 + 2 * X[:, 0], RegressionBoosting()
    model = learner.fit_dense(Sample(X[:300], y[:300], np.ones(300), 1), 0)
    parts = learner.pack(CheckedModel(model, np.arange(1), 1, learner.name))
    assert r2_score(y[300:], model.predict(X[300:])[:, 0]) > 0.9
    assert_array_equal(learner.unpack(parts, 3, 1).predict(X), model.predict(X))
