from itertools import permutations

import numpy as np
import pytest
from made_up import simulated_table
from numpy.testing import assert_allclose

from cohortlens.explaining.forms import PROBABILITY, TreeForm
from cohortlens.explaining.over_gaps import GapForm
from cohortlens.kernels.trees import end_to_end
from cohortlens.learners.averaging import AveragingForest
from cohortlens.learners.base import Sample
from cohortlens.learners.forest import Forest, ForestModel

PLAYER_OF = np.array([0, 1, 1, 2, 3, 4])  # two columns belong to one category


def enumerated(forest, row, background):
    """Return each player's mean contribution over all orders. A gap never joins."""
    worth, values = {}, np.zeros((5, 3))

    def mean_with(players):
        if (key := frozenset(players)) not in worth:
            own = np.isin(PLAYER_OF, players) & ~np.isnan(row)
            worth[key] = forest.predict(np.where(own, row, background)).mean(axis=0)
        return worth[key]

    for order in permutations(range(5)):
        for place, player in enumerate(order):
            values[player] += mean_with(order[: place + 1]) - mean_with(order[:place])
    return values / 120, mean_with(range(5))


@pytest.mark.parametrize(("n_rows", "n_background"), [(40, 70), (2, 3)])  # tables, then pairs
def test_values_and_predictions_over_gaps_match_enumeration(n_rows, n_background):
    features, labels = simulated_table(200 + n_rows, 6, 3)
    forest = Forest(8).fit(Sample(features[:200], labels[:200], np.ones(200), 3), 0)
    gaps = np.random.default_rng(0).random((n_rows, 5)) < 0.3
    rows, background = np.where(gaps[:, PLAYER_OF], np.nan, features[200:]), features[:n_background]
    model = AveragingForest(forest.trees, background=background)
    values, predictions = zip(*(enumerated(forest, row, background) for row in rows), strict=True)
    found = GapForm.of(model).shap(rows, background, PLAYER_OF)
    assert_allclose(found, values, atol=1e-12)
    assert_allclose(model.predict(rows), predictions, atol=1e-12)
    assert (found[gaps] == 0).all()


def test_a_path_of_forty_features_matches_one_background_row_at_a_time():
    n, rng = 40, np.random.default_rng(0)
    nodes = np.arange(2 * n + 1)  # each even node tests a feature, and its left child is a leaf
    is_test = (nodes % 2 == 0) & (nodes < 2 * n)
    left = np.where(is_test, nodes + 1, -1)
    chain = (nodes // 2, 0 * nodes + 0.04, left, left + 1, 0 * nodes, rng.dirichlet([1, 1], 81))
    forest = ForestModel(end_to_end([nodes.size], chain))
    background, players = rng.random((6, n)), np.arange(n)
    rows = np.where(rng.random((9, n)) < 0.3, np.nan, rng.random((9, n)))
    whole = TreeForm(forest.trees, PROBABILITY, forest.predict)
    each = [
        whole.shap(np.where(np.isnan(rows), one, rows), one[None], players) for one in background
    ]
    model = AveragingForest(forest.trees, background=background)
    found = GapForm.of(model).shap(rows, background, players)
    assert np.abs(found[:, 33:]).max() > 1e-4
    assert_allclose(found, np.mean(each, axis=0), atol=1e-12)
