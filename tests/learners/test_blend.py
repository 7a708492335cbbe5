import io
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from made_up import simulated_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, softmax
from sklearn.linear_model import ElasticNet, LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score

from cohortlens.explaining.dispatch import convert
from cohortlens.kernels.penalised import Regression, fit_path
from cohortlens.kernels.trees import LEAF
from cohortlens.learners.base import Sample, Subsets
from cohortlens.learners.blend.learner import Blend
from cohortlens.learners.blend.links import link_for
from cohortlens.learners.blend.model import MEMBERS, TREE_MEMBERS
from cohortlens.learners.blend.training import Prepared

BLEND = Blend().replicate()


def sample_of(n_rows, n_features, n_outputs, seed=0):
    X, y = simulated_table(n_rows, n_features, max(2, n_outputs), seed, separation=2)
    targets = 50 + 3 * y + np.abs(X[:, 0]) if n_outputs == 1 else y
    return Sample(X, targets, np.ones(n_rows), n_outputs)


def path_of(sample, l1, l2):
    link = link_for(sample.n_outputs)
    columns = np.vstack([sample.features.T, np.ones(len(sample.targets))])
    problem = Regression(
        np.ascontiguousarray(columns, np.float32),
        np.ascontiguousarray(link.targets(sample.targets).T),
        sample.weights,
        link.of_classes,
        1e-10,
    )
    return fit_path(problem, np.zeros(link.n_scores), np.tile([l1, l2], (20, 1)))[-1]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_ridge_slopes_match_scikit_learn(n_classes):
    sample = replace(sample_of(200, 4, n_classes), weights=np.linspace(0.2, 2, 200))
    peer = LogisticRegression(C=1 / 5, tol=1e-10)
    peer.fit(sample.features, sample.targets, sample.weights)
    assert_allclose(path_of(sample, 0.0, 5.0)[:, :-1], peer.coef_, atol=1e-3)


def test_lasso_slopes_match_scikit_learn():
    sample = sample_of(200, 8, 1)
    peer = ElasticNet(alpha=60 / 200, l1_ratio=2 / 3, tol=1e-10)
    peer.fit(sample.features, sample.targets)
    assert_allclose(path_of(sample, 40.0, 20.0)[0], [*peer.coef_, peer.intercept_], atol=1e-3)


@pytest.mark.parametrize("n_outputs", [1, 2, 3])
def test_shap_values_match_enumeration(n_outputs):
    sample = sample_of(200, 4, n_outputs)
    model = BLEND.fit(sample, 0)
    rows, background = sample.features[:3].copy(), sample.features[3:9]
    rows[0, 0], rows[1, 1] = 30, np.nan  # one is clipped, and one filled in
    player_of = np.array([0, 1, 1, 2])

    def worth(row, players):
        risks = model.predict(np.where(np.isin(player_of, players), row, background))
        if n_outputs == 3:  # a softmax's inputs are known up to a constant
            risks = np.log(risks) - np.log(risks).mean(axis=1, keepdims=True)
        return (logit(risks[:, 1:]) if n_outputs == 2 else risks).mean(axis=0)

    expected = np.zeros((3, 3, model.link.n_scores))
    for own, row in zip(expected, rows, strict=True):
        for order in permutations(range(3)):
            for place, player in enumerate(order):
                own[player] += (worth(row, order[: place + 1]) - worth(row, order[:place])) / 6
    values = convert(model).form.shap(rows, background, player_of)
    if n_outputs == 3:
        values -= values.mean(axis=2, keepdims=True)
    assert_allclose(values, expected, atol=1e-7)


def subjects_per_leaf(trees, rows, groups):
    waiting = [(root, np.arange(len(rows))) for root in trees.roots]
    while waiting:
        node, inside = waiting.pop()
        if trees.feature[node] == LEAF:
            yield np.unique(groups[inside]).size
            continue
        left = rows[inside, trees.feature[node]] <= trees.threshold[node]
        waiting += [(trees.left[node], inside[left]), (trees.right[node], inside[~left])]


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("most_rows", [1, 12])
def test_no_leaf_holds_fewer_than_five_subjects(n_outputs, most_rows):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(60), rng.integers(1, most_rows + 1, 60)))
    sample = sample_of(60, 3, n_outputs).take(groups)
    X = sample.features + 0.05 * rng.normal(size=sample.features.shape)
    sample = replace(sample, features=X, groups=groups, weights=rng.exponential(size=groups.size))
    kept = np.flatnonzero(groups >= 10)
    model = BLEND.fit_on(sample, kept, 0)
    rows = model.scaling.apply(X[kept])
    for name in TREE_MEMBERS:
        assert min(subjects_per_leaf(model.parts[name], rows, groups[kept])) >= 5
    assert np.any(model.parts["forest"].feature != LEAF)


def test_a_subjects_other_rows_do_not_help_to_score_it():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(150).repeat(4))
    X, y = rng.normal(size=(150, 30))[groups], rng.integers(2, size=150)[groups]
    sample = Sample(X, y, np.ones(600), 2)
    _, by_subject = BLEND.held_out(replace(sample, groups=groups), 0)
    _, by_row = BLEND.held_out(sample, 0)
    assert max(roc_auc_score(y, own[:, 1]) for own in by_subject) < 0.62
    assert roc_auc_score(y, by_row[-1, :, 1]) > 0.9


def known_risks(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 5))
    odds = X[:, 0] + 0.7 * np.abs(X[:, 1]) - 1.2
    return Sample(X, 1 * (rng.random(n_rows) < expit(odds)), np.ones(n_rows), 2), odds


def test_risks_stay_calibrated_after_removal():
    sample, odds = known_risks(3000)
    kept = np.flatnonzero(np.where(sample.targets, odds, -odds) > -1)

    def error(model):
        return np.abs(model.predict(sample.features)[:, 1] - expit(odds)).mean()

    assert error(BLEND.fit_on(sample, kept, 0)) < 0.04
    assert error(BLEND.fit(sample.take(kept), 0)) > 0.08


def test_removed_rows_do_not_train_the_members():
    sample, _ = known_risks(300)
    gapped = sample.features.copy()
    gapped[:100, 4] = 3 * sample.targets[:100] - 1.5  # gives their labels away
    gapped[100:, 4] = 0

    def credit(rows):
        model = BLEND.fit_on(replace(sample, features=gapped), rows, 0)
        return np.abs(
            convert(model).form.shap(gapped[:20], gapped[20:50], np.arange(5))[:, 4]
        ).max()

    assert credit(np.arange(100, 300)) < 0.02  # the ridge stops a little short of its optimum
    assert credit(np.arange(300)) > 1


def test_weights_shift_the_risks():
    sample, odds = known_risks(2000)
    model = BLEND.fit(replace(sample, weights=1 + 2.0 * sample.targets), 0)
    assert_allclose(model.scores(sample.features).mean(), odds.mean() + np.log(3), atol=0.15)


def test_it_finds_an_interaction_that_its_linear_member_misses():
    X = np.random.default_rng(0).normal(size=(1000, 4))
    y = 1 * (X[:, 0] * X[:, 1] > 0)
    model = Blend().fit(Sample(X[:500], y[:500], np.ones(500), 2), 0)
    assert roc_auc_score(y[500:], model.predict(X[500:])[:, 1]) > 0.95
    assert roc_auc_score(y[500:], model.members(X[500:])["linear"][:, 1]) < 0.6


def test_numbers_are_predicted_alike_in_any_units():
    sample = sample_of(300, 5, 1)
    plain = BLEND.fit(sample, 0).predict(sample.features)
    scaled = replace(sample, features=sample.features * 1024, targets=sample.targets / 2**30)
    assert_allclose(BLEND.fit(scaled, 0).predict(scaled.features), plain / 2**30)
    assert r2_score(sample.targets, plain) > 0.4


def test_another_seed_moves_risks_little():
    sample, _ = known_risks(400)
    first, second = (Blend().fit(sample, seed).predict(sample.features) for seed in (0, 1))
    assert 0 < np.quantile(np.abs(first - second), 0.99) < 0.03


def test_the_refitter_gives_what_fit_on_does():
    sample, subsets = sample_of(120, 4, 3), [np.arange(100), np.arange(30, 120)]
    refitted = BLEND.refitter(sample, sample.features)(Subsets.of(subsets), np.array([5, 6]))
    assert_array_equal(refitted[1], BLEND.fit_on(sample, subsets[1], 6).predict(sample.features))


@pytest.mark.parametrize(
    ("n_rows", "n_features", "labels"),
    [
        (2, 1, [0, 1]),
        (7, 3, [0, 1, 2]),
        (30, 400, [0, 1]),
        (200, 3, [1] + [0] * 199),
        (60, 3, [0, 2]),  # one class is absent
    ],
)
def test_awkward_tables_give_probabilities(n_rows, n_features, labels):
    X = np.random.default_rng(0).normal(size=(n_rows, n_features))
    model = BLEND.fit(Sample(X, np.resize(labels, n_rows), np.ones(n_rows), max(labels) + 1), 0)
    for risks in (model.predict(X), *model.members(X).values()):
        assert_allclose(risks.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("targets", "expected"), [([0, 0, 0, 1], [0.75, 0.25]), ([1.0, 5.0], [3]), ([2.0], [2])]
)
def test_constant_features_give_the_mean(targets, expected):
    X = np.tile([0.1, np.nan], (100, 1))
    model = BLEND.fit(Sample(X, np.resize(targets, 100), np.ones(100), len(expected)), 0)
    assert_allclose(model.predict([[7, 7]]), [expected], atol=0.01)


@pytest.mark.parametrize("n_outputs", [1, 2, 3])
def test_a_stored_blend_predicts_the_same(n_outputs):
    sample = sample_of(100, 4, n_outputs)
    model, X = BLEND.fit(sample, 0), sample.features
    np.savez(file := io.BytesIO(), **BLEND.pack(model))
    stored = BLEND.unpack(dict(np.load(io.BytesIO(file.getvalue()))), 4, n_outputs)
    assert_array_equal(stored.predict(X), model.predict(X))
    for name in MEMBERS:
        assert_array_equal(stored.members(X)[name], model.members(X)[name])


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("forest_feature", lambda array: array + 4),
        ("boosting_left", lambda array: array * 0),
        ("boosting_value", lambda array: array * np.nan),
        ("linear", lambda array: array[1:]),
        ("stack_weights", lambda array: array * np.inf),
        ("scaling_medians", lambda array: array[:1]),
    ],
)
def test_damaged_arrays_are_refused(name, damage):
    parts = BLEND.pack(BLEND.fit(sample_of(100, 4, 2), 0))
    with pytest.raises(ValueError, match=r"not sound|not well formed"):
        BLEND.unpack(parts | {name: damage(parts[name])}, 4, 2)


def test_three_classes_get_their_known_risks():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    risks = softmax(X + np.array([1, 0, -1]), axis=1)
    y = (risks.cumsum(axis=1) < rng.random((2000, 1))).sum(axis=1)
    model = BLEND.fit(Sample(X, y, np.ones(2000), 3), 0)
    assert np.abs(model.predict(X) - risks).mean() < 0.03


def test_a_subjects_rows_are_together_one_piece_of_evidence():
    groups = np.arange(50).repeat(4)
    sample = replace(sample_of(50, 3, 2).take(groups), groups=groups)
    assert_allclose(np.bincount(groups, Prepared(sample).evidence), 1)
