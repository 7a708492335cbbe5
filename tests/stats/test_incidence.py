import numpy as np
import pytest
import survival_twins as twins
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.duration.survfunc import CumIncidenceRight, SurvfuncRight

from cohortlens.stats.events import CAUSES, EVENT, event_times
from cohortlens.stats.incidence import aalen_johansen, censoring_weights, log_rank_scores

TIMES = np.array([0.5, 1, 3, 4.5, 8, 20])


@pytest.fixture(params=range(5))
def rows(request):
    rng = np.random.default_rng(request.param)
    return twins.tied_labels(rng), rng.exponential(size=40)


@pytest.mark.parametrize("cause", CAUSES)
def test_weighted_risks_match_the_slow_twin(rows, cause):
    expected = [twins.risk_by(*rows, time, cause) for time in TIMES]
    assert_allclose(aalen_johansen(*rows, TIMES, cause).risk, expected)


def test_risks_and_errors_match_statsmodels(rows):
    labels, _ = rows
    labels = np.append(labels, event_times([9], [0]))  # statsmodels needs someone left at the end
    peer = CumIncidenceRight(labels["time"], labels["status"])
    curve = aalen_johansen(labels, np.ones(41), peer.times)
    assert_allclose(curve.risk, peer.cinc[0])
    assert_allclose(curve.error, peer.cinc_se[0], atol=1e-9)


def test_without_deaths_the_curve_is_kaplan_and_meiers():
    labels = twins.tied_labels(np.random.default_rng(0), n_statuses=2)
    peer = SurvfuncRight(labels["time"], labels["status"])
    curve = aalen_johansen(labels, np.ones(40), peer.surv_times)
    assert_allclose(curve.risk, 1 - peer.surv_prob)
    assert_allclose(curve.error, peer.surv_prob_se)
    assert_array_equal(curve.at_risk, peer.n_risk)


def test_weighted_errors_match_a_numerical_jackknife(rows):
    labels, weights = rows
    risk = twins.risk_by(labels, weights, 5)
    nudged = [twins.risk_by(labels, weights * (1 + 1e-6 * row), 5) for row in np.eye(40)]
    expected = np.linalg.norm((np.array(nudged) - risk) / 1e-6)
    assert_allclose(aalen_johansen(labels, weights, np.array([5])).error, expected, rtol=1e-4)


def test_limits_cover_the_true_risk():
    truth = twins.true_risk(twins.simulated(100_000)[0], 1.0).mean()
    cohorts = (twins.simulated(150, seed)[1] for seed in range(400))
    curves = [aalen_johansen(labels, np.ones(150), np.ones(1)) for labels in cohorts]
    assert 0.92 < np.mean([curve.low < truth < curve.high for curve in curves]) < 0.98


def test_limits_hold_when_everyone_has_the_event():
    curve = aalen_johansen(event_times([1, 2, 3], [1, 1, 1]), np.ones(3), np.array([0, 3]))
    assert_allclose([curve.low, curve.risk, curve.high], [[0, 1]] * 3, atol=1e-12)


@pytest.mark.parametrize("horizon", [1, 4, 4.5, 8])
def test_censoring_weights_match_the_slow_twin(rows, horizon):
    assert_allclose(censoring_weights(*rows, horizon), twins.known_weights(*rows, horizon))


@pytest.mark.parametrize("horizon", TIMES)
def test_the_weighted_share_of_cases_is_the_risk(rows, horizon):
    labels, weights = rows
    cases = (labels["status"] == EVENT) & (labels["time"] <= horizon)
    known = censoring_weights(labels, weights, horizon)
    assert_allclose(known.sum(), weights.sum())
    assert_allclose(known @ cases / known.sum(), twins.risk_by(labels, weights, horizon))


@pytest.mark.parametrize("cause", CAUSES)
def test_a_groups_scores_sum_to_its_observed_less_its_expected_events(rows, cause):
    labels, weights = rows
    group, expected = np.arange(40) < 15, 0.0
    for time in np.unique(labels["time"]):
        at_risk = weights * (labels["time"] >= time)
        events = weights * (labels["time"] == time) * (labels["status"] == cause)
        expected += events[group].sum() - events.sum() * at_risk[group].sum() / at_risk.sum()
    scores = log_rank_scores(labels, weights)[:, cause - 1]
    assert_allclose(weights[group] @ scores[group], expected)
