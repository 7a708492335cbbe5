import numpy as np
import pytest
import survival_twins as twins
from numpy.testing import assert_allclose
from sklearn.metrics import brier_score_loss, roc_auc_score

from cohortlens.stats.events import EVENT, event_times
from cohortlens.stats.time_metrics import auc_at, brier_at, concordance, integrated_brier


@pytest.fixture(params=range(5))
def rows(request):
    """Two sets of tied risks, and three weightings."""
    rng = np.random.default_rng(request.param)
    return rng.integers(7, size=(2, 40)) / 6, twins.tied_labels(rng), rng.exponential(size=(3, 40))


def by_peer(metric, risks, labels, weights, horizon):
    cases = (labels["status"] == EVENT) & (labels["time"] <= horizon)
    known = [twins.known_weights(labels, each, horizon) for each in weights]
    return [[metric(cases, own, sample_weight=each) for each in known] for own in risks]


@pytest.mark.parametrize("until", [3, 5.5, np.inf])
def test_concordance_matches_counting_pairs(rows, until):
    risks, labels, weights = rows
    expected = [[twins.concordance(own, labels, each, until) for each in weights] for own in risks]
    assert_allclose(concordance(*rows, until), expected)


@pytest.mark.parametrize("horizon", [4, 5.5])
@pytest.mark.parametrize(("ours", "peer"), [(auc_at, roc_auc_score), (brier_at, brier_score_loss)])
def test_scores_at_a_horizon_match_scikit_learn_on_the_known_rows(rows, horizon, ours, peer):
    assert_allclose(ours(*rows, horizon), by_peer(peer, *rows, horizon))


def test_integrated_brier_is_the_mean_over_time(rows):
    risks, labels, weights = rows
    times = np.array([2, 3, 7.0])
    curves = risks[..., None] * times / 7
    each = [by_peer(brier_score_loss, risks * time / 7, labels, weights, time) for time in times]
    expected = np.trapezoid(each, times, axis=0) / 5
    assert_allclose(integrated_brier(curves, labels, weights, times), expected)


def test_a_row_without_weight_is_as_good_as_absent(rows):
    risks, labels, weights = rows
    kept = labels["time"] < 7
    expected = concordance(risks[:, kept], labels[kept], weights[:, kept], np.inf)
    assert_allclose(concordance(risks, labels, weights * kept, np.inf), expected)


@pytest.mark.parametrize("status", [[0, 0, 2], [1, 1, 1]])
def test_concordance_is_undefined_without_pairs(status):
    labels, weights = event_times([2, 2, 2], status), np.array([[0.1, 0.2, 0.7]])
    assert np.isnan(concordance(np.array([[3.0, 1, 2]]), labels, weights, 5))


@pytest.mark.parametrize("metric", [concordance, auc_at, brier_at])
def test_censoring_does_not_move_a_score(metric):
    def score(censoring):
        X, labels = twins.simulated(60_000, censoring=censoring)
        return metric(twins.true_risk(X, 1.0)[None], labels, np.ones((1, len(X))), 1.0)

    assert_allclose(score(1.5), score(1e-9), atol=0.006)
