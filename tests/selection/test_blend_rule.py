import numpy as np
import pytest
from made_up import simulated_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import cohortlens as cl
from cohortlens.api.inputs import training_data
from cohortlens.execution import Executor
from cohortlens.learners.blend.learner import Blend
from cohortlens.learners.forest import Forest
from cohortlens.seeds import Seed
from cohortlens.selection.removal_rule import RemovalRule, describe_rule, rule_for


def judged(data, learner=None, draws=None, seed=0):
    with Executor(1) as executor:
        return rule_for(learner or Blend(), data)(Seed(seed), executor, draws)


@pytest.fixture
def flipped():
    X, y = simulated_table(300, 8, separation=6)
    y[:15] = 1 - y[:15]
    return X, y


def test_flipped_labels_are_found_and_removed(flipped):
    judgement = judged(training_data(*flipped, None)[0])
    assert roc_auc_score(np.arange(300) < 15, -judgement.agreement) > 0.97
    assert judgement.kept[:15].mean() < 0.25
    assert judgement.kept[15:].mean() > 0.99


def test_subjects_outside_a_resample_are_judged_too(flipped):
    judgement = judged(training_data(*flipped, None)[0], draws=np.arange(300) % 2 * 2.0)
    assert not judgement.kept[:15:2].all()
    assert judgement.kept[16::2].mean() > 0.97


@pytest.mark.parametrize("share", [0.5, 0.05])
def test_no_one_is_removed_without_signal(share):
    rng = np.random.default_rng(0)
    data, _ = training_data(rng.normal(size=(300, 8)), rng.random(300) < share, None)
    assert judged(data).kept.all()


def test_wild_numbers_are_removed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    y = X[:, 0] + 0.3 * rng.normal(size=300) + 8 * (np.arange(300) < 15)
    kept = judged(training_data(X, y, None, "number")[0]).kept
    assert_array_equal(kept, np.arange(300) >= 15)


def test_other_learners_keep_their_rule(flipped):
    data, _ = training_data(*flipped, None)
    assert isinstance(rule_for(Forest(), data), RemovalRule)
    assert "two forests" in describe_rule(Forest(), data.outcome)
    assert "every member of the blend" in describe_rule(Blend(), data.outcome)


def test_the_selecting_estimator_runs_the_studys_rule_and_fit(flipped):
    groups = np.arange(300).repeat(2)
    X, y = (each[groups] for each in flipped)
    model = cl.ValueSelectedClassifier(cl.BlendClassifier()).fit(X, y, groups)
    data, _ = training_data(X, y, groups)
    state = np.random.RandomState(0).randint(2**31 - 1)
    kept = judged(data, seed=state).kept
    expected = Blend().fit_on(data.prepare(Blend())[0], data.rows_of(kept), state)
    assert not kept.all()
    assert_array_equal(model.kept_, kept[groups])
    assert_allclose(model.predict_proba(X), expected.predict(X))


def test_explanations_add_up_to_the_risks_log_odds(flipped):
    X, y = flipped
    X[::7, 0] = np.nan
    model = cl.BlendClassifier().fit(X, y)
    explained = cl.explain(model, X[:10], X[10:60], n_jobs=1)
    total = explained.base_values + explained.values.sum(axis=1)
    assert explained.exact
    assert explained.units == "log-odds"
    assert_allclose(total, logit(model.predict_proba(X[:10])[:, 1:]))


@parametrize_with_checks(
    [cl.BlendClassifier(), cl.ValueSelectedClassifier(cl.BlendClassifier())],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeating rows changes the folds"
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
