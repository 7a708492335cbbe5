"""Each survival learner's own numbers, against peers and slow twins."""

import numpy as np
import pytest
import survival_twins as twins
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from statsmodels.duration.hazard_regression import PHReg

from cohortlens.kernels.cox import incidences, partial_likelihood
from cohortlens.kernels.leaf_risks import leaves_of
from cohortlens.learners.base import Subsets
from cohortlens.learners.survival.blend import SurvivalBlend
from cohortlens.learners.survival.cox import Cox
from cohortlens.learners.survival.follow_up import cause_of
from cohortlens.learners.survival.forest import SurvivalForest
from cohortlens.stats.events import CAUSES, EVENT, event_times
from cohortlens.stats.time_metrics import concordance

X, LABELS = twins.simulated(200)
TIED = event_times(np.ceil(4 * LABELS["time"]) / 4, LABELS["status"])
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, 200)


@pytest.mark.parametrize("labels", [LABELS, TIED], ids=["distinct", "tied"])
@pytest.mark.parametrize("cause", CAUSES)
def test_cox_slopes_match_statsmodels(labels, cause):
    peer = PHReg(labels["time"], X, labels["status"] == cause, ties="efron")
    free, shrunk = (Cox(each).fit(twins.sample_of(X, labels), 0).slopes for each in (1e-9, 20))
    assert_allclose(free[cause - 1], peer.fit().params, atol=1e-5)
    assert_allclose(peer.score(shrunk[cause - 1]), 20 * shrunk[cause - 1], atol=1e-3)


def test_the_weighted_likelihoods_gradient_is_its_slope():
    order, scores = TIED["time"].argsort(), X[:, 0].copy()
    cause = cause_of(TIED[order], WEIGHTS * (np.arange(200) % 9 > 0), EVENT)
    slope = approx_fprime(scores, lambda each: partial_likelihood(each, cause)[0], 1e-6)
    expected = partial_likelihood(scores, cause)[1]
    assert_allclose(cause.weights * (expected - cause.happened), slope, atol=1e-4)


def test_cox_fits_more_features_than_rows():
    wide = np.random.default_rng(0).normal(size=(30, 80))
    slopes = Cox().fit(twins.sample_of(wide, LABELS[:30]), 0).slopes[0]
    peer = PHReg(LABELS["time"][:30], wide, LABELS["status"][:30] == EVENT, ties="efron")
    assert_allclose(peer.score(slopes), 80 * slopes, atol=1e-3)


def test_constant_hazards_give_the_known_incidence():
    risks = incidences(np.log(twins.rates(X)), np.tile(twins.TIMES, (2, 1)))[:, 1:]
    assert_allclose(risks.T, [twins.true_risk(X, time) for time in twins.TIMES])


def test_a_forests_risk_is_the_mean_of_its_leaves_estimates():
    model = SurvivalForest(3).fit(twins.sample_of(X, TIED, WEIGHTS), 0)
    leaves = leaves_of(model.trees, X.astype(np.float32))
    for row in range(5):
        mates = leaves == leaves[:, [row]]
        risks = [[twins.risk_by(TIED[at], WEIGHTS[at], t) for t in twins.TIMES] for at in mates]
        assert_allclose(model.predict(X[[row]])[0], [np.mean(risks), *np.mean(risks, axis=0)])


def test_a_forest_cuts_on_what_drives_either_cause():
    model = SurvivalForest(min_leaf=100).fit(twins.sample_of(*twins.simulated(2000)), 0)
    assert_array_equal(model.importances(4) > 0.1, [True, True, True, False])


@pytest.mark.parametrize("learner", [SurvivalForest(5), Cox()], ids=["forest", "cox"])
def test_a_refit_knows_nothing_of_the_other_rows_outcomes(learner):
    changed = np.concatenate([LABELS[:100], LABELS[:99:-1]])
    changed["time"][100:] *= 3
    subsets, states = Subsets.of([np.arange(100)]), np.ones(1, np.uint64)
    outputs = [
        learner.refitter(twins.sample_of(X, labels), X)(subsets, states)
        for labels in (LABELS, changed)
    ]
    assert_allclose(*outputs, atol=1e-9)


def test_the_blends_held_out_scores_have_not_seen_their_subject():
    rng = np.random.default_rng(0)
    subjects = rng.permutation(np.repeat(np.arange(200), 3))
    sample = twins.sample_of(rng.normal(size=(200, 30))[subjects], LABELS[subjects], None, subjects)
    outputs, members = SurvivalBlend().held_out(sample, 0)
    scores = np.vstack([outputs[:, 0], members[..., 0]])
    assert concordance(scores, sample.targets, np.ones((1, 600)), 1.5).max() < 0.58


def test_a_blend_without_the_early_events_stays_calibrated_for_everyone():
    features, labels = twins.simulated(1500)
    features = np.exp(features)  # skewed, so that a score's mean is not its value at the medians
    kept = np.flatnonzero((labels["status"] != EVENT) | (labels["time"] > 0.25))
    model = SurvivalBlend().fit_on(twins.sample_of(features, labels), kept, 0)
    expected = twins.risk_by(labels, np.ones(1500), twins.TIMES[0])
    for outputs in (model.predict(features), *model.members(features).values()):
        assert_allclose(outputs[:, 1].mean(), expected, atol=0.015)
