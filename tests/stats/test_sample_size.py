"""The expected sizes are from the tests of the R package pmsampsize, which rounds on the way."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from sklearn.metrics import log_loss
from statsmodels.duration.hazard_regression import PHReg

from cohortlens.stats import sample_size
from cohortlens.stats.events import event_times
from cohortlens.stats.performance import ScoredRows
from cohortlens.stats.thresholds import Risk


@pytest.mark.parametrize(
    ("given", "expected"),
    [((0.288, 24, 0.174), (623, 668, 221)), ((0.288, 24, 0.25), (623, 583, 289))],
)
def test_a_binary_outcome_needs_what_pmsampsize_says(given, expected):
    assert sample_size.binary_needs(*given) == pytest.approx(expected, rel=0.015)


@pytest.mark.parametrize(
    ("given", "expected"),
    [((0.051, 25, 0.065, 2.07, 2), (4286, 875)), ((0.06, 40, 0.08, 5, 3), (5798, 974))],
)
def test_a_time_to_an_event_needs_what_pmsampsize_says(given, expected):
    assert sample_size.time_needs(*given)[:2] == pytest.approx(expected, rel=0.015)


def test_the_precise_risk_by_a_time_has_a_margin_of_five_points():
    rate, follow_up, time = 0.08, 5, 3
    n = sample_size.time_needs(0.06, 40, rate, follow_up, time)[2]
    lowest = rate - 1.96 * np.sqrt(rate / (n * follow_up))
    assert np.exp(-lowest * time) - np.exp(-rate * time) == pytest.approx(0.05, abs=2e-4)


@pytest.mark.parametrize(
    ("given", "expected"), [((0.2, 25), (918, 401, 259)), ((0.5, 100), (1264, 1001, 334))]
)
def test_a_number_needs_what_pmsampsize_says(given, expected):
    assert sample_size.number_needs(*given) == expected


def sizes_for(predicted, cases):
    people = np.arange(cases.size)
    rows = ScoredRows(cases.astype(int), people, np.ones(cases.size), ("a", "b"), people)
    return sample_size.for_a_class(Risk("b", predicted, cases), rows, 5).set_index("basis")


def test_the_held_out_r2_is_cox_and_snells_and_may_give_no_size():
    rng = np.random.default_rng(0)
    risk = rng.beta(1, 2, 200)
    cases = rng.random(200) < risk
    gain = log_loss(cases, np.full(200, cases.mean())) - log_loss(cases, risk)
    assert sizes_for(risk, cases).loc["held_out", "r2"] == pytest.approx(1 - np.exp(-2 * gain))
    assert sizes_for(1 - risk, cases)["needed"].isna().tolist() == [True, False]


def test_the_r2_of_times_is_that_of_statsmodels():
    rng = np.random.default_rng(0)
    score, status = rng.normal(size=200), rng.choice(3, 200)
    time = rng.exponential(10 * np.exp(-score)).round()
    model = PHReg(time, score[:, None], status == 1)
    expected = 1 - np.exp(-2 * (model.fit().llf - model.loglike(np.zeros(1))) / 200)
    found = sample_size.cox_snell_r2(score, event_times(time, status), np.ones(200))
    assert found == pytest.approx(expected)


def test_a_weight_counts_as_copies_do_and_events_are_people():
    rng, people = np.random.default_rng(0), np.arange(200)
    risk = rng.beta(1, 4, 200)
    cases = rng.random(200) < risk

    def sizes(rows, weights):
        scored = ScoredRows(1 * cases[rows], rows, weights, ("a", "b"), rows)
        return sample_size.for_a_class(Risk("b", risk[rows], cases[rows]), scored, 5)

    copies = people.repeat(1 + cases)
    assert_frame_equal(sizes(people, 1.0 + cases), sizes(copies, np.ones(copies.size)))
