import numpy as np
import pytest
from made_up import simulated_table
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from cohortlens.learners.base import Sample, Subsets
from cohortlens.learners.logistic import Logistic

LIBLINEAR = LogisticRegression(solver="liblinear", tol=1e-10, max_iter=5000)


@pytest.mark.parametrize(("n", "n_features"), [(5, 1), (30, 80), (400, 39)])
@pytest.mark.parametrize("weighted", [False, True])
def test_coefficients_match_liblinear(n, n_features, weighted):
    X, y = simulated_table(n, n_features, seed=n + 1, separation=3)
    X[0] *= 20
    weights = np.random.default_rng(0).uniform(0.2, 3, n) if weighted else np.ones(n)
    theirs = LIBLINEAR.fit(X, y, sample_weight=weights)
    ours = Logistic().fit(Sample(X, y, weights, 2), 0).coefficients[:, 0]
    assert_allclose(ours, [*theirs.coef_[0], *theirs.intercept_], atol=2e-5)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_subsets_predict_as_fresh_fits_do(n_classes):
    X, y = simulated_table(160, 12, n_classes)
    rng = np.random.default_rng(0)
    parts = [
        rows for size in (3, 4, 5, 9, 40, 119) if np.ptp(y[rows := rng.permutation(120)[:size]])
    ]
    refit = Logistic().refitter(Sample(X[:120], y[:120], np.ones(120), n_classes), X[120:])
    for rows, ours in zip(parts, refit(Subsets.of(parts), np.zeros(len(parts))), strict=True):
        theirs = OneVsRestClassifier(LIBLINEAR).fit(X[rows], y[rows])
        assert_allclose(ours[:, theirs.classes_], theirs.predict_proba(X[120:]), atol=2e-5)
