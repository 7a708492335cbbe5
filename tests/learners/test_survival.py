"""What every learner of a time to an event promises."""

import io
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import survival_twins as twins
from numpy.testing import assert_allclose, assert_array_equal
from twins import shap_by_enumeration

from cohortlens.explaining.dispatch import convert
from cohortlens.kernels.leaf_risks import leaves_of
from cohortlens.learners.base import Subsets
from cohortlens.learners.registry import MODELS, learner_for
from cohortlens.stats.events import COMPETING, EVENT, event_times
from cohortlens.stats.time_metrics import concordance

pytestmark = pytest.mark.parametrize("name", MODELS["time"])
X, LABELS = twins.simulated(300)
SAMPLE = twins.sample_of(X, LABELS)
NEW, NEW_LABELS = twins.simulated(2000, seed=1)


def fit(name, sample):
    return learner_for(name, "time").fit(sample, 0)


@cache
def fitted(name):
    return fit(name, SAMPLE)


def are_curves(outputs):
    risks = outputs[..., 1:]
    rising = np.all(np.diff(risks, prepend=0) >= 0)
    return np.isfinite(outputs).all() and rising and risks.max() <= 1


def test_risks_lie_between_zero_and_one_and_never_fall(name):
    assert are_curves(fitted(name).predict(np.vstack([NEW, 1e6 * NEW])))


def test_the_score_is_higher_for_sooner(name):
    scores = fitted(name).predict(NEW)[None, :, 0]
    assert concordance(scores, NEW_LABELS, np.ones((1, len(NEW))), 1.5) > 0.65


def test_shuffled_outcomes_teach_nothing(name):
    rng = np.random.default_rng(0)
    scores = fit(name, replace(SAMPLE, targets=rng.permutation(LABELS))).predict(NEW)[None, :, 0]
    score = concordance(scores, rng.permutation(NEW_LABELS), np.ones((1, len(NEW))), 1.5)
    assert_allclose(score, 0.5, atol=0.04)


def test_risks_are_calibrated_under_heavy_censoring_and_many_deaths(name):
    features, labels = twins.simulated(6000, seed=2, censoring=1.7)
    times = np.linspace(0.1, 1, 10)
    assert np.mean(labels["status"] == 0) > 0.6
    assert np.sum(labels["status"] == COMPETING) > np.sum(labels["status"] == EVENT)
    risks = fit(name, twins.sample_of(features, labels, times=times)).predict(NEW)[:, -1]
    fifths = np.argsort(risks).reshape(5, -1)
    assert_allclose(risks[fifths].mean(1), twins.true_risk(NEW, 1)[fifths].mean(1), atol=0.05)


def test_weights_shift_the_risks_to_the_weighted_estimate(name):
    weights = np.where(LABELS["status"] == EVENT, 4.0, 1.0)
    risks = fit(name, replace(SAMPLE, weights=weights)).predict(X)[:, -1]
    expected = twins.risk_by(LABELS, weights, twins.TIMES[-1])
    assert_allclose(np.average(risks, weights=weights), expected, atol=0.04)


def test_the_outcome_of_a_row_without_weight_is_not_learnt(name):
    weights = np.repeat([1.0, 0.0], [200, 100])
    labels = np.concatenate([LABELS[:200], event_times([0.01] * 100, [EVENT] * 100)])
    risks = fit(name, twins.sample_of(X, labels, weights)).predict(NEW)[:, 1]
    assert_allclose(risks.mean(), twins.risk_by(LABELS, weights, twins.TIMES[0]), atol=0.03)


@pytest.mark.parametrize("rows", [np.arange(0, 300, 2), np.arange(300) // 2], ids=["once", "twice"])
def test_a_refit_is_a_fit_on_those_rows(name, rows):
    learner = learner_for(name, "time")
    refitted = learner.refitter(SAMPLE, NEW)(Subsets.of([rows]), np.array([7], np.uint64))[0]
    gaps = refitted[:, 1:] - learner.fit_on(SAMPLE, rows, 7).predict(NEW)[:, 1:]
    # A forest counts a repeated row once towards a leaf's size only if it knows that it is one.
    assert np.abs(gaps).mean() < (0.05 if name == "forest" and rows.size == 300 else 1e-3)


def test_tiny_subsets_give_curves(name):
    event = np.flatnonzero(LABELS["status"] == EVENT)[0]
    subsets = Subsets.of([np.append(np.arange(size), event) for size in (0, 1, 2, 6)])
    for learner in (learner_for(name, "time"), learner_for(name, "time").bag_member()):
        assert are_curves(learner.refitter(SAMPLE, NEW)(subsets, np.arange(4, dtype=np.uint64)))


@pytest.mark.parametrize("status", [[0, 1], [1, 1], [0, 2], [0, 0]])
def test_tied_times_and_absent_causes_give_curves(name, status):
    labels = event_times(np.arange(30) % 3, status * 15)
    assert are_curves(fit(name, twins.sample_of(X[:30], labels)).predict(NEW))


def test_a_stored_model_predicts_the_same(name):
    learner = learner_for(name, "time")
    parts = learner.pack(fitted(name))
    files = {key: part for key, part in parts.items() if key.endswith(".json")}
    np.savez(file := io.BytesIO(), **{key: parts[key] for key in parts.keys() - files.keys()})
    arrays = dict(np.load(io.BytesIO(file.getvalue()), allow_pickle=False))
    model = learner.unpack(arrays | files, 4, SAMPLE.n_outputs)
    assert_array_equal(model.predict(NEW), fitted(name).predict(NEW))


def test_a_stored_model_of_another_shape_is_refused(name):
    learner = learner_for(name, "time")
    for n_features, n_outputs in (2, SAMPLE.n_outputs), (4, SAMPLE.n_outputs + 1):
        with pytest.raises(ValueError, match="its"):
            learner.unpack(learner.pack(fitted(name)), n_features, n_outputs)


def test_no_leaf_holds_fewer_than_five_subjects(name):
    subjects = np.repeat(np.arange(100), np.tile([1, 2, 9, 4], 25))
    rows = X[subjects] + np.random.default_rng(0).normal(0, 0.01, (subjects.size, 4))
    form = convert(fit(name, twins.sample_of(rows, LABELS[subjects], groups=subjects))).form
    if name == "cox":
        assert not hasattr(form, "trees")
        return
    leaves = leaves_of(form.trees, getattr(form, "scaling", np.float32)(rows))
    visits = np.unique(leaves * np.int64(100) + subjects) // 100
    counts = np.bincount(visits, minlength=form.trees.feature.size)[form.trees.feature < 0]
    assert counts.size > 2 * form.trees.roots.size
    assert counts.min() >= 5


def test_shap_values_match_enumeration(name):
    model, rows, background = fitted(name), NEW[:2], X[:20]
    cases = [(model, "risk" if name == "forest" else "log hazard")]
    for explained, units in [*cases, (model.forest, "risk")] if name == "blend" else cases:
        form, outputs = convert(explained).form, slice(None if units == "risk" else 1)
        expected = [shap_by_enumeration(explained.predict, row, background) for row in rows]
        values = form.shap(rows, background, np.arange(4))
        assert_allclose(values, np.array(expected)[..., outputs], atol=1e-5)
        assert form.units == units
