import doctest
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
import survival_twins as twins
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from twins import shap_by_enumeration

import cohortlens as cl
from cohortlens.api.event_times import as_event_times, is_time_to_event

X, LABELS = twins.simulated(300)
X[::17, 1] = np.nan
Y = cl.TimeToEvent(LABELS["time"], LABELS["status"] == 1, LABELS["status"] == 2)
each_model = pytest.mark.parametrize("kind", [cl.SurvivalForest, cl.SurvivalBlend])


@cache
def fitted(kind):
    return kind().fit(X, Y)


@pytest.mark.parametrize("kind", [cl.TimeToEvent, cl.SurvivalForest, cl.SurvivalBlend])
def test_docstring_examples_run(kind):
    example = doctest.DocTestParser().get_doctest(kind.__doc__, {}, kind.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted > 0
    assert failed == 0


def test_labels_keep_their_meaning_when_indexed():
    assert is_time_to_event(Y[[5, 2]])
    assert_array_equal(as_event_times(Y[[5, 2]]), LABELS[[5, 2]])
    assert type(Y["time"]) is np.ndarray


def test_scikit_survivals_array_is_read_by_position():
    y = np.array([(True, 3), (False, 8)], [("Status", "?"), ("Days", "i8")])
    assert as_event_times(y).tolist() == [(3.0, 1), (8.0, 0)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, -2], [1, 0]), "not negative"),
        (([1, None], [1, 0]), "must be finite"),
        ((pd.to_timedelta([1, 2], "D"), [1, 0]), "not dates or durations"),
        (([1, 2], [1, 2]), "status == 2"),
        (([1, 2], pd.array([True, None])), "row 1 holds nan"),
        (([1, 2], ["dead", "alive"]), "must hold True or False"),
        (([1, 2], [1]), "event has 1 entries, but time has 2"),
        (([1, 2], [1, 0], [1, 0]), "both the event and a competing event"),
    ],
)
def test_unclear_labels_are_refused(arguments, message):
    with pytest.raises(cl.CohortError, match=message):
        cl.TimeToEvent(*arguments)


@each_model
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (LABELS["time"], "y must be cohortlens.TimeToEvent"),
        (np.ones(300, [("event", "i8"), ("time", "f8")]), "y must be cohortlens.TimeToEvent"),
        (Y[:10], "X has 300 rows, but y has 10"),
        (cl.TimeToEvent(LABELS["time"], np.zeros(300)), "None of the rows"),
    ],
)
def test_a_wrong_y_is_refused(kind, y, message):
    with pytest.raises(cl.CohortError, match=message):
        kind().fit(X, y)


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_value_too_large_for_the_trees_is_refused():
    with pytest.raises(ValueError, match="too large"):
        cl.SurvivalForest().fit(X * 1e100, Y)


@each_model
def test_an_unfitted_model_says_so(kind):
    with pytest.raises(NotFittedError):
        kind().predict_risk(X, [1])


@each_model
def test_pipelines_and_cross_validation_work(kind):
    scores = cross_val_score(make_pipeline(StandardScaler(), kind()), X, Y, cv=3)
    assert 0.6 < scores.mean() < 0.8


@each_model
def test_the_score_is_unos_concordance(kind):
    until = np.quantile(LABELS["time"][:60], 0.9)
    expected = twins.concordance(fitted(kind).predict(X[:60]), LABELS[:60], np.ones(60), until)
    assert_allclose(fitted(kind).score(X[:60], Y[:60]), expected)


@each_model
def test_a_risk_does_not_depend_on_the_other_times_asked_for(kind):
    times = np.random.default_rng(0).permutation(np.linspace(0, 2, 150))
    together = fitted(kind).predict_risk(X, times)
    assert_allclose(together[:, [100]], fitted(kind).predict_risk(X, times[100]))
    assert np.all(np.diff(together[:, times.argsort()]) >= -1e-15)
    assert_array_equal(together[:, times.argmin()], 0)


@each_model
def test_without_features_the_risk_is_aalen_and_johansens(kind):
    rng = np.random.default_rng(0)
    labels, weights, times = twins.tied_labels(rng, 600), rng.uniform(1, 3, 600), [1, 2.5, 4, 7]
    model = kind().fit(np.zeros((600, 1)), labels, sample_weight=weights)
    expected = [twins.risk_by(labels, weights, time) for time in times]
    tolerance = 1e-12 if kind is cl.SurvivalForest else 0.003
    assert_allclose(model.predict_risk([[0]], times)[0], expected, atol=tolerance)


@each_model
def test_a_time_beyond_the_follow_up_is_flagged(kind):
    with pytest.warns(UserWarning, match="No training row was followed beyond"):
        fitted(kind).predict_risk(X, [365])


@each_model
def test_columns_are_matched_by_name_and_a_copy_predicts_the_same(kind):
    table = pd.DataFrame(X, columns=list("abcd"))
    model = pickle.loads(pickle.dumps(kind().fit(table, Y)))
    assert_allclose(model.predict_risk(table[list("dcba")], 1), fitted(kind).predict_risk(X, 1))


def test_shap_values_over_time_match_enumeration():
    model, times = fitted(cl.SurvivalForest), [1.5, 0.25]
    result = cl.explain(model, X[:3], X[10:40], times=times)
    expected = [
        shap_by_enumeration(lambda rows: model.predict_risk(rows, times), row, X[10:40])
        for row in X[:3]
    ]
    assert_allclose(result.values, expected, atol=1e-12)
    assert_allclose(result.base_values + result.values.sum(1), model.predict_risk(X[:3], times))
    assert (result.output_names, result.units, result.exact) == (["1.5", "0.25"], "risk", True)


@each_model
def test_without_times_the_score_is_explained(kind):
    result = cl.explain(fitted(kind), X[:3], X[10:40])
    assert_allclose(result.base_values + result.values.sum(1), fitted(kind).predict(X[:3])[:, None])


def test_only_the_forest_is_explained_over_time():
    with pytest.raises(cl.CohortError, match="Only a SurvivalForest's risk"):
        cl.explain(fitted(cl.SurvivalBlend), X[:3], X, times=[1])
