import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeRegressor

from cohortlens.kernels.trees import LEAF
from cohortlens.learners.base import Sample, Subsets
from cohortlens.learners.forest import Forest, Grower, RegressionForest


def sample_of(X, y):
    return Sample(X, y, np.ones(len(y)), 1 if y.ndim == 1 else y.shape[1])


def made_up(n_rows, n_features=9):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows, n_features)).astype(np.float32)
    X[:, 1] = X[:, 1].round()
    return X, 2 * X[:, 0] + X[:, 1] + X[:, 2] * X[:, 3] + rng.normal(size=n_rows)


def squared_error(y, counts):
    return counts @ ((y - np.average(y, axis=0, weights=counts)) ** 2).sum(axis=1)


def gain(y, counts, left):
    sides = sum(squared_error(y[side], counts[side]) for side in (left, ~left))
    return squared_error(y, counts) - sides


def check_every_node(trees, X, y, counts, min_leaf):
    """Try every cut of every node. With one-hot labels, squared error is Gini impurity."""
    X, waiting = np.where(np.isnan(X), np.inf, X), [(0, np.arange(len(X)))]
    while waiting:
        node, rows = waiting.pop()
        cuts = [column <= value for column in X[rows].T for value in np.unique(column)]
        allowed = [left for left in cuts if min(left.sum(), (~left).sum()) >= min_leaf]
        if trees.feature[node] == LEAF:
            assert not allowed or np.ptp(y[rows], axis=0).max() == 0
            assert_allclose(trees.value[node], np.average(y[rows], 0, counts[rows]), atol=1e-12)
            continue
        best = max(gain(y[rows], counts[rows], left) for left in allowed)
        left = X[rows, trees.feature[node]] <= trees.threshold[node]
        assert min(left.sum(), (~left).sum()) >= min_leaf
        assert gain(y[rows], counts[rows], left) == pytest.approx(best, rel=1e-4, abs=1e-4)
        assert trees.value[node, 0] == pytest.approx(best, rel=1e-4, abs=1e-4)
        waiting += [(trees.left[node], rows[left]), (trees.right[node], rows[~left])]


@pytest.mark.parametrize("n_rows", [9, 65, 150])
@pytest.mark.parametrize("min_leaf", [1, 4, 30])
@pytest.mark.parametrize("kind", ["number", "tied number", "three numbers", "classes"])
def test_every_node_takes_the_best_allowed_cut(n_rows, min_leaf, kind):
    rng = np.random.default_rng([n_rows, min_leaf, len(kind)])
    X = rng.normal(size=(n_rows, 10)).astype(np.float32)
    X[:, 2:] = X[:, 2:].round()
    X[:, 1:4][rng.random((n_rows, 3)) < 0.1] = np.nan
    counts = rng.integers(1, 4, size=n_rows)
    if kind == "classes":
        labels = rng.integers(3, size=n_rows)
        y, tree = np.eye(3)[labels], Forest(1, 10, False, min_leaf)
        grower = Grower(Sample(X, labels, np.ones(n_rows), 3))
    else:
        y = rng.standard_t(2, size=(n_rows, 3 if kind == "three numbers" else 1))
        y = y.round() if kind == "tied number" else y
        tree, grower = RegressionForest(1, 10, False, min_leaf), Grower(sample_of(X, y), False)
    trees = grower.grow(tree, np.repeat(np.arange(n_rows), counts), 0).trees
    check_every_node(trees, X, y, counts, min_leaf)


def test_one_tree_predicts_and_ranks_features_as_scikit_learns():
    X, y = made_up(400)
    ours = RegressionForest(1, 9, False, min_leaf=12).fit(sample_of(X[:300], y[:300]), 0)
    theirs = DecisionTreeRegressor(min_samples_leaf=12, random_state=0).fit(X[:300], y[:300])
    assert_allclose(ours.predict(X)[:, 0], theirs.predict(X))
    assert_allclose(ours.importances(9), theirs.feature_importances_, atol=1e-5)


@pytest.mark.parametrize(("offset", "scale"), [(1e6, 2.0**-30), (0, 2.0**-100), (0, 2.0**100)])
def test_the_targets_offset_and_scale_change_no_cut(offset, scale):
    X, y = made_up(200)
    y = (8 * y).round()  # so that moving and scaling are exact
    plain = RegressionForest(3, min_leaf=1).fit(sample_of(X, y), 0)
    moved = RegressionForest(3, min_leaf=1).fit(sample_of(X, offset + scale * y), 0)
    assert_array_equal(moved.trees.threshold, plain.trees.threshold)
    assert_allclose(moved.importances(9), plain.importances(9))


def test_a_cut_without_gain_is_made_for_the_sake_of_the_next():
    X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0.0, 1, 1, 0])
    model = RegressionForest(1, 2, False, 1).fit(sample_of(X, y), 0)
    assert_array_equal(model.predict(X)[:, 0], y)


def test_copies_of_a_feature_win_ties_equally_often():
    X, y = made_up(100)
    model = RegressionForest(100, 20, min_leaf=1).fit(sample_of(X[:, [0] * 20], y), 0)
    wins = np.bincount(model.trees.feature[model.trees.feature != LEAF])
    assert_allclose(wins, wins.mean(), rtol=0.25)


@pytest.mark.parametrize(
    ("n_train", "max_features", "min_leaf"), [(30, 9, 1), (200, 9, 1), (200, 3, 5)]
)
def test_held_out_r2_matches_scikit_learn_over_many_seeds(n_train, max_features, min_leaf):
    X, y = made_up(n_train + 500)
    train, test, seeds = slice(n_train), slice(n_train, None), range(25)
    forest = RegressionForest(30, max_features, min_leaf=min_leaf)
    peer = RandomForestRegressor(30, max_features=max_features, min_samples_leaf=min_leaf)
    sample = sample_of(X[train], y[train])
    ours = [r2_score(y[test], forest.fit(sample, seed).predict(X[test])) for seed in seeds]
    theirs = [
        peer.set_params(random_state=seed).fit(X[train], y[train]).score(X[test], y[test])
        for seed in seeds
    ]
    error = np.sqrt((np.var(ours, ddof=1) + np.var(theirs, ddof=1)) / len(seeds))
    assert abs(np.mean(ours) - np.mean(theirs)) < 3 * error


@pytest.mark.parametrize("winner_only", [False, True])
def test_refits_predict_as_kept_forests_do(winner_only):
    X, y = made_up(120)
    sample, forest = sample_of(X, y), RegressionForest(10)
    parts = [np.array([7]), np.arange(30), np.arange(20, 120)]
    # Every leaf is asked about, so no branch is skipped and the draws are the same.
    found = forest.refitter(sample, X, winner_only)(Subsets.of(parts), np.ones(3, np.uint64))
    assert_allclose(found, [forest.fit(sample.take(rows), 1).predict(X) for rows in parts])


def test_a_stored_forest_still_gives_numbers():
    X, y = made_up(50)
    forest = RegressionForest(3)
    model = forest.fit(sample_of(X, y), 0)
    stored = forest.unpack(forest.pack(model), 9, 1)
    assert not stored.gives_probabilities
    assert_array_equal(stored.predict(X), model.predict(X))
