"""Exact interventional SHAP values of a tree ensemble: walk each tree, and credit each leaf."""

from typing import NamedTuple

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.jit import inner, kernel, lean_kernel
from cohortlens.kernels.leaf_games import WORD, Leaf, LeafSpace, credit_leaf, leaf_space
from cohortlens.kernels.trees import LEAF, Trees

_FEW_ROWS = 4  # with more, some row nearly always keeps a partner, and looking is not worthwhile


class Walk(NamedTuple):
    """The rows, and the state of a walk down a tree."""

    columns: Floats  # float32 (n_features, n_rows + n_background)
    player_of: Ints  # features with one player are switched together, as a category's are
    fails: Ints  # uint32 (depth, words, rows then background rows): a bit per player
    players: Ints  # the player behind each bit
    stack: Ints  # per waiting node: itself, its parent, its depth, and the players above it
    space: LeafSpace


def walk_for(columns: Floats, n_rows: int, player_of: Ints, depth: int) -> Walk:
    """Allocate for one thread, and for paths of up to `depth` tests."""
    most_players = min(depth, int(player_of.max()) + 1)
    n_all = columns.shape[1]
    return Walk(
        columns=columns,
        player_of=player_of,
        fails=np.zeros((depth + 1, most_players // WORD + 1, n_all), np.uint32),
        players=np.zeros(most_players + 1, np.int64),
        stack=np.zeros((depth + 2, 4), np.int64),
        space=leaf_space(most_players, n_rows, n_all - n_rows),
    )


@inner
def _descend(trees: Trees, walk: Walk, node: int, parent: int, depth: int, known: int) -> int:
    """Mark the rows that `parent` would not send to `node`. Return the players on the path."""
    feature, bit = trees.feature[parent], 0
    while bit < known and walk.players[bit] != walk.player_of[feature]:
        bit += 1
    walk.players[bit] = walk.player_of[feature]
    values, threshold = walk.columns[feature], trees.threshold[parent]
    is_left, missing_left = node == trees.left[parent], trees.missing_left[parent]
    for word in range(walk.fails.shape[1]):
        above, fails = walk.fails[depth - 1, word], walk.fails[depth, word]
        mark = np.uint32((word == bit // WORD) << (bit % WORD))
        for row in range(values.size):
            goes_left = (values[row] <= threshold) | ((values[row] != values[row]) & missing_left)
            fails[row] = above[row] | (mark if goes_left != is_left else np.uint32(0))
    return max(known, bit + 1)


@inner
def _is_silent(trees: Trees, node: int) -> bool:
    silent = trees.feature[node] == LEAF
    for value in trees.value[node]:
        silent &= value == 0
    return bool(silent)


@inner
def _is_out_of_reach(fails: Ints, n_rows: int) -> bool:
    """Return whether each row fails some player's test together with every background row."""
    background, reached = fails[n_rows:], False
    for mine in fails[:n_rows]:
        for other in range(background.size):
            reached |= np.uint32(background[other] & mine) == 0
    return not reached


@kernel
def deepest_path(trees: Trees) -> int:
    """Return the most tests on any path. A node's number is higher than its parent's."""
    depth, deepest = np.zeros(trees.feature.size, np.int64), 0
    for node in range(depth.size):
        if trees.feature[node] != LEAF:
            depth[trees.left[node]] = depth[trees.right[node]] = depth[node] + 1
            deepest = max(deepest, depth[node] + 1)
    return deepest


@lean_kernel
def add_tree_shap(trees: Trees, walk: Walk, output: Floats) -> None:
    """Add to `output` (n_outputs, n_players, n_rows) the values, summed over the background."""
    stack, n_rows = walk.stack, output.shape[2]
    for root in trees.roots:
        stack[0, 0], stack[0, 2], stack[0, 3], waiting = root, 0, 0, 1
        while waiting:
            waiting -= 1
            entry = stack[waiting]
            node, parent, depth, n_players = entry[0], entry[1], entry[2], entry[3]
            if _is_silent(trees, node):
                continue
            if depth:
                n_players = _descend(trees, walk, node, parent, depth, n_players)
                if n_rows <= _FEW_ROWS and _is_out_of_reach(walk.fails[depth, 0], n_rows):
                    continue
            if trees.feature[node] != LEAF:
                for child in (trees.left[node], trees.right[node]):
                    entry = stack[waiting]
                    entry[0], entry[1], entry[2], entry[3] = child, node, depth + 1, n_players
                    waiting += 1
            elif depth:
                fails = walk.fails[depth, : (n_players - 1) // WORD + 1]
                leaf = Leaf(fails, walk.players[:n_players], trees.value[node])
                credit_leaf(leaf, walk.space, output)
