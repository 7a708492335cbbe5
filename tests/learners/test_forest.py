import numpy as np
import pytest
import twins
from made_up import simulated_table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier

from cohortlens.kernels.trees import LEAF
from cohortlens.learners.base import Sample, Subsets
from cohortlens.learners.forest import Forest, Grower


def sample_of(X, y, weights=None):
    return Sample(X, y, np.ones(len(y)) if weights is None else weights, int(y.max()) + 1)


@pytest.mark.parametrize("seed", range(12))
def test_every_node_takes_the_best_gini_cut(seed):
    rng = np.random.default_rng(seed)
    n, n_features, n_classes = rng.choice([9, 70, 180]), rng.choice([1, 3, 11]), rng.integers(2, 6)
    X = rng.normal(size=(n, n_features)).round(rng.choice([0, 1, 6])).astype(np.float32)
    y, counts = rng.integers(n_classes, size=n), rng.integers(1, 4, size=n)
    tree = Forest(1, max_features=n_features, bootstrap=False)
    trees = Grower(sample_of(X, y)).grow(tree, np.repeat(np.arange(n), counts), seed).trees

    def check(node, rows):
        best = twins.best_gini_score(X[rows], y[rows], counts[rows])
        if trees.feature[node] == LEAF:
            assert best is None or np.ptp(y[rows]) == 0
            shares = np.bincount(y[rows], counts[rows], y.max() + 1) / counts[rows].sum()
            assert_allclose(trees.value[node], shares)
            return
        values = X[rows, trees.feature[node]]
        left = values <= trees.threshold[node]
        assert twins.gini_score(y[rows], counts[rows], left) == pytest.approx(best, rel=1e-6)
        assert trees.threshold[node] == pytest.approx(
            (values[left].max() + values[~left].min()) / 2, abs=1e-6
        )
        check(trees.left[node], rows[left])
        check(trees.right[node], rows[~left])

    check(0, np.arange(n))


@pytest.mark.parametrize(("n_train", "n_classes"), [(12, 2), (60, 3), (300, 2)])
def test_accuracy_and_probabilities_match_scikit_learn_over_many_seeds(n_train, n_classes):
    X, y = simulated_table(n_train + 500, 16, n_classes, seed=n_train)
    X[:, :4] = X[:, :4].round()
    train, test = slice(n_train), slice(n_train, None)
    seeds = range(25)
    ours = np.array(
        [Forest().fit(sample_of(X[train], y[train]), seed).predict(X[test]) for seed in seeds]
    )
    theirs = np.array(
        [
            RandomForestClassifier(50, random_state=seed)
            .fit(X[train], y[train])
            .predict_proba(X[test])
            for seed in seeds
        ]
    )
    accuracy = [(each.argmax(axis=2) == y[test]).mean(axis=1) for each in (ours, theirs)]
    error = np.sqrt(sum(each.var(ddof=1) for each in accuracy) / len(seeds))
    assert abs(accuracy[0].mean() - accuracy[1].mean()) < 3 * error
    noise = np.mean(ours.var(axis=0, ddof=1) + theirs.var(axis=0, ddof=1)) / len(seeds)
    assert np.mean((ours.mean(axis=0) - theirs.mean(axis=0)) ** 2) < 1.6 * noise


def test_ending_the_vote_early_predicts_as_the_kept_forest_does():
    X, y = simulated_table(260, 9, 3)
    sample = sample_of(X[:60], y[:60])
    everyone = np.arange(60)
    states = np.arange(150, dtype=np.uint64)
    quick = Forest().refitter(sample, X[60:], winner_only=True)(
        Subsets.of([everyone] * 150), states
    )
    whole = np.array([Forest().fit(sample, 1000 + state).predict(X[60:]) for state in range(150)])
    wins = [np.eye(3)[each.argmax(axis=2)].mean(axis=0) for each in (quick, whole)]
    assert np.mean((wins[0] - wins[1]) ** 2) < 1.5 * np.mean(wins[1] * (1 - wins[1])) * 2 / 150


def test_weights_act_as_chances_in_the_bootstrap():
    X, y = np.zeros((200, 1)), np.arange(200) % 2
    model = Forest(200).fit(sample_of(X, y, np.where(y == 1, 3.0, 1.0)), 0)
    assert model.predict(X[:1])[0, 1] == pytest.approx(0.75, abs=0.01)


def test_missing_values_can_be_split_off():
    X = np.array([[1.0], [2.0], [np.nan], [np.nan]])
    model = Forest(1, bootstrap=False).fit(sample_of(X, np.array([0, 0, 1, 1])), 0)
    assert_array_equal(model.predict([[1e9], [np.nan]]), [[1, 0], [0, 1]])
