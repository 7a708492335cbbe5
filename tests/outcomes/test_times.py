"""A time to an event as an outcome: its grid, scores, calibration, values and removal."""

import numpy as np
import pandas as pd
import pytest
import survival_twins
import twins
from numpy.testing import assert_allclose
from survival_twins import simulated, tied_labels, true_risk

import cohortlens as cl
from cohortlens.api.inputs import training_data
from cohortlens.execution import Executor
from cohortlens.explaining.over_time import OverTime
from cohortlens.learners.registry import learner_for
from cohortlens.outcomes import Times
from cohortlens.outcomes.horizons import default_horizon, time_grid
from cohortlens.seeds import Seed
from cohortlens.selection.removal_rule import rule_for
from cohortlens.selection.review import review
from cohortlens.stats.events import CENSORED, COMPETING, EVENT, event_times
from cohortlens.stats.performance import Predictions, ScoredRows


def true_outputs(X, outcome):
    return np.column_stack([X[:, 0], *(true_risk(X, time) for time in outcome.times)])


def scored(labels):
    rows = np.arange(len(labels))
    return ScoredRows(labels, rows, np.ones(len(labels)), (), rows)


def steep(n, seed=0):
    """Times that follow the first feature closely, with some censoring."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    months = 30 * np.exp(-X[:, 0] + 0.4 * rng.normal(size=n))
    leaving = rng.uniform(24, 120, n)
    return X, cl.TimeToEvent(np.minimum(months, leaving), months < leaving)


@pytest.mark.parametrize(
    ("horizons", "expected"),
    [
        ((24.0, 36.0, 60.0), range(6, 61, 6)),
        ((120.0, 240.0), range(24, 241, 24)),
        ((7.0, 40.0), [6, 7, 12, 18, 24, 30, 36, 40]),
        ((3.0,), np.arange(1, 13) / 4),
    ],
)
def test_the_grid_holds_the_horizons_and_round_steps(horizons, expected):
    assert time_grid(horizons) == tuple(expected)


@pytest.mark.parametrize(("longest", "expected"), [(70, 60), (100, 60), (30, 24), (5000, 4500)])
def test_the_default_horizon_lies_within_the_follow_up(longest, expected):
    times = np.linspace(0, longest, 101)
    assert default_horizon(event_times(times, np.ones(101))) == expected


@pytest.mark.parametrize(("n_rows", "expected"), [(100, range(6, 61, 6)), (10**5, [30, 60])])
def test_a_large_table_is_explained_at_fewer_times(n_rows, expected):
    features = pd.DataFrame(np.zeros((n_rows, 100), np.int8))
    when = OverTime.of(Times(("y",)).at([60]).times, features)
    assert when.times.tolist() == list(expected)
    assert (6 * when.places).tolist() == list(expected)


def test_strata_are_the_states_at_the_last_horizon():
    labels = event_times(
        [60, 61, 60, 61, 60, 59], [EVENT, EVENT, COMPETING, COMPETING, CENSORED, CENSORED]
    )
    outcome = Times(("y",)).at([60, 24])
    assert [outcome.strata_names[each] for each in outcome.strata(labels)] == [
        *("event", "event-free", "competing event"),
        *("event-free", "event-free", "censored early"),
    ]


def test_the_scores_match_slow_twins_with_ties_and_deaths():
    rng, outcome = np.random.default_rng(0), Times(("y",)).at([3, 6])
    labels, ones = tied_labels(rng, 80), np.ones(80)
    outputs = np.sort(rng.random((80, outcome.n_outputs)), axis=1)
    table = outcome.performance(Predictions(outputs, outputs), scored(labels), Seed(0))
    found = table.fillna({"class": ""}).set_index(["metric", "class"])["estimate"]
    expected = survival_twins.concordance(outputs[:, 1:].mean(axis=1), labels, ones, 6)
    assert found["concordance", ""] == pytest.approx(expected)
    risks = outputs[:, 1 + outcome.times.tolist().index(3)]
    cases = (labels["status"] == EVENT) & (labels["time"] <= 3)
    known = survival_twins.known_weights(labels, ones, 3)
    pairs = np.outer(known[cases], known[~cases])
    auc = np.average(risks[cases, None] > risks[~cases], weights=pairs)
    observed = survival_twins.risk_by(labels, ones, 3)
    assert found["auc", "3"] == pytest.approx(auc)
    assert found["brier_at", "3"] == pytest.approx(np.average((risks - cases) ** 2, weights=known))
    assert found["observed_risk", "3"] == pytest.approx(observed)
    assert found["mean_risk_error", "3"] == pytest.approx(risks.mean() - observed)


def test_each_risk_group_has_its_own_curve_and_numbers_at_risk():
    (X, labels), outcome = simulated(90), Times(("y",)).at([1])
    outputs = true_outputs(X, outcome)
    table = outcome.curves({"own": Predictions(outputs, outputs)}, scored(labels))["risk_groups"]
    high = labels[np.argsort(outputs[:, -1])[60:]]
    row = table.set_index(["group", "months"]).loc["high", 0.5]
    assert row["observed"] == pytest.approx(survival_twins.risk_by(high, np.ones(30), 0.5))
    assert row["at_risk"] == np.sum(high["time"] >= 0.5)


def test_calibration_undoes_overconfidence_and_bias():
    (X, labels), outcome = simulated(6000, censoring=1.5), Times(("y",)).at([1])
    truth = true_outputs(X, outcome)
    odds = 3 * (truth[:, 1:] / (1 - truth[:, 1:])) ** 2
    wrong = np.column_stack([truth[:, 0], odds / (1 + odds)])
    risks = outcome.calibrated(wrong, labels, np.ones(6000))(wrong)[:, 1:]
    assert np.abs(risks - truth[:, 1:]).mean() < 0.015
    assert np.all(np.diff(risks) >= 0)


@pytest.mark.parametrize("metric", ["concordance", "brier"])
def test_values_agree_with_enumeration(metric):
    X, labels = simulated(48, seed=1, n_features=3)
    train, _ = training_data(X[:8], labels[:8], None)
    outcome, cox, valid = train.outcome.at([0.5]), learner_for("cox", "time"), labels[8:]
    scaled, ones = (X - X[:8].mean(axis=0)) / X[:8].std(axis=0), np.ones(40)
    times = outcome.times
    known = np.transpose([survival_twins.known_weights(valid, ones, time) for time in times])
    cases = (valid["status"] == EVENT)[:, None] & (valid["time"][:, None] <= times)

    def score(players):
        risks = np.tile([survival_twins.risk_by(valid, ones, time) for time in times], (40, 1))
        if players:
            sample = survival_twins.sample_of(scaled[players], labels[players], times=times)
            risks = cox.fit(sample, 0).predict(scaled[8:])[:, 1:]
        if metric == "concordance":
            return survival_twins.concordance(risks.mean(axis=1), valid, ones, 0.5)
        errors = np.average((risks - cases) ** 2, axis=0, weights=known)
        return -np.sum(np.diff(times) * (errors[1:] + errors[:-1]) / 2) / np.ptp(times)

    exact = twins.semivalues(8, twins.all_scores(8, score))
    options = {"model": "cox", "metric": metric, "horizon": 0.5, "budget": 12_000, "n_jobs": 1}
    result = cl.value_subjects(X[:8], labels[:8], (X[8:], valid), **options)
    assert np.all(np.abs(result.values - exact) < 4 * result.stderr)
    assert result.stderr.max() < 0.1 * exact.std()


@pytest.mark.parametrize(
    ("method", "model", "metric"),
    [
        ("shapley", "cox", None),
        ("shapley", "cox", "brier"),
        ("loo", "cox", "brier"),
        ("knn", "forest", None),
        ("oob", "forest", None),
    ],
)
def test_a_far_too_early_event_gets_a_low_value(method, model, metric):
    X, y = steep(100)
    y[wrong := X[:, 0].argsort()[10]] = (1, EVENT)
    budget = {"shapley": 4000, "oob": 200}.get(method)
    result = cl.value_subjects(X, y, None, None, model, method, metric, budget, n_jobs=1)
    assert wrong in np.argsort(result.values)[:5]


def test_scikit_survivals_labels_give_the_same_values():
    X, y = steep(40)
    theirs = np.rec.fromarrays([y["status"] == EVENT, y["time"]], names="died,days")
    values = [cl.value_subjects(X, each, method="knn").values for each in (y, theirs)]
    assert_allclose(*values)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "auc"}, "metric must be one of 'concordance'"),
        ({"model": "logistic"}, "model must be one of"),
        ({"outcome": "number"}, "holds times to an event"),
        ({"horizon": 1000}, "within the longest follow-up"),
        ({"horizon": 1e-3}, "too few to split"),
        ({"y": np.arange(40), "outcome": "time"}, "must be cohortlens.TimeToEvent"),
        ({"y": np.arange(40) % 2, "horizon": 1}, "is for a time to an event"),
        ({"y": cl.TimeToEvent(np.arange(40), np.zeros(40))}, "nothing to predict"),
        ({"valid": (np.eye(3), cl.TimeToEvent([1, 2, 3], [0, 0, 0]))}, "is undefined"),
    ],
)
def test_what_does_not_apply_is_refused(options, message):
    X, y = steep(40)
    with pytest.raises(cl.CohortError, match=message):
        cl.value_subjects(X, **{"y": y, "budget": 200} | options)


def judged(X, y, model):
    data, _ = training_data(X, y, None)
    with Executor(1) as executor:
        return data, rule_for(learner_for(model, "time"), data)(Seed(0), executor)


@pytest.mark.parametrize("model", ["blend", "forest"])
@pytest.mark.parametrize("seed", range(2))
def test_true_early_events_are_not_removed_for_being_rare(model, seed):
    assert judged(*simulated(400, seed), model)[1].kept.all()


@pytest.mark.parametrize("model", ["blend", "forest"])
def test_impossible_courses_rank_lowest_and_the_review_says_why(model):
    X, y = steep(400)
    order = np.argsort(X[:, 0])
    early, late = order[:100:10], order[-100::10]
    y[early], y[late] = (12, EVENT), (90, CENSORED)
    data, judgement = judged(X, y, model)
    assert np.isin(judgement.margin.argsort()[:10], [*early, *late]).sum() >= 9
    context, agreement = pd.DataFrame(index=range(400)), judgement.agreement
    reasons = review(data, data.features, context, agreement, judgement.kept, agreement)["reason"]
    assert reasons.reindex(early).str.startswith("Converted far earlier").sum() >= 7
    assert reasons.reindex(late).str.startswith("Stayed free of the event far longer").sum() >= 7


def test_the_rule_removes_events_that_the_features_rule_out():
    X, y = steep(400)
    X[:, 0] = X[:, 0] > 0
    y[X[:, 0] == 0], y[X[:, 0] == 1] = (90, CENSORED), (20, EVENT)
    y[wrong := np.flatnonzero(X[:, 0] == 0)[:10]] = (20, EVENT)
    removed = np.flatnonzero(~judged(X, y, "forest")[1].kept)
    assert set(removed) <= set(wrong)
    assert len(removed) >= 8


def test_an_early_death_or_departure_contradicts_nothing():
    outcome = Times(("y",)).at([60])
    outputs = np.tile(np.append(0, 1 - np.exp(-outcome.times / 12)), (2, 1))
    labels = event_times([2, 2], [COMPETING, CENSORED])
    assert np.all(outcome.margins(outputs, labels, np.ones(2), outputs[0] / 10) > 0)
