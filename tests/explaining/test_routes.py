"""Every way through a tree gives the values and interactions of enumeration."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from twins import interactions_by_enumeration, shap_by_enumeration

from cohortlens.explaining.routes import Part, Route, plan, worth_storing
from cohortlens.explaining.tree_game import TreeGame
from cohortlens.kernels.paths import survey
from cohortlens.kernels.trees import end_to_end, predict_trees

WALKS = [Route.EVERY_LEAF, Route.WITHIN_REACH]


def random_trees(rng, n_features, depth, n_trees=3, n_outputs=2, chain=False):
    """Splits fall on whole numbers, and half the leaves' values are zero. Chains grow left."""
    nodes, sizes = [], []
    for _ in range(n_trees):
        depths, order = [0], rng.permutation(n_features)
        for own in depths:
            splits = own < depth and (chain or own < 2 or rng.random() < 0.8)
            first = len(depths) if splits else -1
            if splits:
                depths += [own + 1, depth if chain else own + 1]
            feature = order[own % n_features] if chain else rng.integers(n_features)
            value = rng.normal(size=n_outputs) * rng.integers(2, size=n_outputs)
            missing_left = chain or rng.random() < 0.5
            nodes.append((feature, rng.integers(3), first, first + 1, missing_left, value))
        sizes.append(len(depths))
    return end_to_end(sizes, list(zip(*nodes, strict=True)))


def random_rows(rng, n_rows, n_features):
    rows = rng.integers(4, size=(n_rows, n_features)).astype(np.float32)
    return np.where(rng.random(rows.shape) < 0.1, np.float32(np.nan), rows)


def by_route(route, trees, rows, background, player_of):
    game = TreeGame(trees, background, player_of, False, route == Route.STORED_TABLES)
    return game, [Part(route, np.arange(trees.roots.size), slice(None))]


def assert_values(route, trees, rows, background, player_of, players):
    game, parts = by_route(route, trees, rows, background, player_of)
    values = game.values(rows, player_of.max() + 1, parts).T
    columns = [np.flatnonzero(player_of == player) for player in players]
    for row in (0, -1):
        expected = shap_by_enumeration(
            partial(predict_trees, trees), rows[row], background, columns
        )
        assert_allclose(values[row, players], expected, atol=1e-12)
    gains = predict_trees(trees, rows) - predict_trees(trees, background).mean(axis=0)
    assert_allclose(values.sum(axis=1), gains, atol=1e-12)


def assert_interactions(route, trees, rows, background, player_of, players, wanted):
    game, parts = by_route(route, trees, rows, background, player_of)
    place_of = np.full(player_of.max() + 1, -1)
    place_of[players[wanted]] = np.arange(len(wanted))
    pairs, indices = game.interactions(rows, place_of, parts)
    columns = [np.flatnonzero(player_of == player) for player in players]
    for row in (0, -1):
        found = np.zeros((len(wanted), len(wanted), trees.value.shape[1]))
        found[*pairs] = indices[..., row]
        output = partial(predict_trees, trees)
        expected = 2 * interactions_by_enumeration(output, rows[row], background, columns)
        below = np.tril_indices(len(wanted), -1)
        assert_allclose(found[below], expected[np.ix_(wanted, wanted)][below], atol=1e-12)


@pytest.mark.parametrize("route", Route)
@pytest.mark.parametrize(
    ("n_rows", "n_background"), [(1, 1), (2, 64), (65, 2), (150, 65), (64, 128), (3, 300)]
)
def test_bushy_trees_with_several_columns_to_a_player(route, n_rows, n_background):
    rng = np.random.default_rng([n_rows, n_background])
    trees, player_of = random_trees(rng, 12, 8), rng.permutation(12) % 6
    shapes = trees, random_rows(rng, n_rows, 12), random_rows(rng, n_background, 12), player_of
    assert_values(route, *shapes, np.arange(6))
    if route in WALKS:
        assert_interactions(route, *shapes, np.arange(6), [0, 1, 2, 3, 4, 5])
        assert_interactions(route, *shapes, np.arange(6), [4, 0, 3])


@pytest.mark.parametrize("route", Route)
def test_more_outputs_than_a_vector_has_lanes(route):
    rng = np.random.default_rng(0)
    trees = random_trees(rng, 5, 6, n_outputs=19)
    shapes = trees, random_rows(rng, 3, 5), random_rows(rng, 70, 5), np.arange(5), np.arange(5)
    assert_values(route, *shapes)
    if route in WALKS:
        assert_interactions(route, *shapes, [3, 0, 4])


@pytest.mark.parametrize("route", [*WALKS, Route.ROW_BY_ROW])
@pytest.mark.parametrize("n_players", [16, 17, 32, 33, 64, 100])
def test_paths_with_more_players_than_a_word_has_bits(route, n_players):
    rng = np.random.default_rng(n_players)
    trees = random_trees(rng, n_players, n_players + 20, chain=True)
    varied = rng.permutation(n_players)[:6]
    rows = np.zeros((110, n_players), np.float32)
    rows[:, varied] = random_rows(rng, 110, 6) * (rng.random((110, 6)) < 0.6)
    shapes = trees, rows[:90], rows[90:], np.arange(n_players), varied
    assert survey(trees, np.arange(n_players)).most_players == n_players
    assert_values(route, *shapes)
    if route in WALKS:
        assert_interactions(route, *shapes, [0, 1, 2, 3, 4, 5])


@pytest.mark.parametrize("n_rows", [1, 2000])
@pytest.mark.parametrize("n_background", [1, 100, 5001])
def test_a_plan_covers_each_tree_and_background_row_once(n_rows, n_background):
    rng = np.random.default_rng(0)
    paths = survey(random_trees(rng, 200, 12, 2), np.arange(200))
    leaves = np.zeros((40, paths.leaves.shape[1]), int)
    leaves[:20, 4], leaves[20:, 25] = 16, 20_000
    paths = paths._replace(leaves=leaves)
    covered = np.zeros((40, n_background))
    for parts in plan(paths, n_rows, n_background, 0, worth_storing(paths)):
        for part in parts:
            covered[part.trees, part.background] += 1
            assert part.route in (Route.WITHIN_REACH, Route.ROW_BY_ROW) or part.trees.max() < 20
    assert (covered == 1).all()
