"""Exact interventional SHAP values of trees: carry every row to every leaf, and credit it."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.jit import by_first_argument, inner, lean_kernel
from cohortlens.kernels.leaf_games import (
    MASK,
    WORD,
    Leaf,
    LeafSpace,
    Values,
    credit_values,
    leaf_space,
)
from cohortlens.kernels.leaf_interactions import Interactions, credit_interactions
from cohortlens.kernels.paths import Paths
from cohortlens.kernels.stored_tables import StoredTables, store_leaf
from cohortlens.kernels.trees import LEAF, Trees

_credit = by_first_argument(
    {Values: credit_values, Interactions: credit_interactions, StoredTables: store_leaf}
)


class Walk(NamedTuple):
    """The rows, and the state of a walk down a tree."""

    rows: Floats  # float32 (n_features, n_rows)
    background: Floats  # float32 (n_features, n_background)
    fails: Ints  # uint32 (depth, words, rows then background rows): a bit per player
    players: Ints  # the player behind each bit
    nodes: Ints  # per depth: the node on the path
    visited: Ints  # per depth: how many of that node's children are done
    space: LeafSpace


def walk_for(paths: Paths, rows: Floats, background: Floats, n_at_once: int) -> Walk:
    """Allocate for one thread, which carries `n_at_once` of the background rows at a time."""
    n_rows, n_words = rows.shape[1], max(0, paths.most_players - 1) // WORD + 1
    shape = paths.depth + 1, n_words, n_rows + n_at_once
    with_room = np.zeros(prod(shape) + 2 * MASK, np.uint32)  # `reach` reads whole masks
    return Walk(
        rows=rows,
        background=background,
        fails=with_room[: prod(shape)].reshape(shape),
        players=np.zeros(paths.most_players + 1, np.int64),
        nodes=np.zeros(paths.depth + 1, np.int64),
        visited=np.zeros(paths.depth + 1, np.int64),
        space=leaf_space(paths.most_players, n_rows, n_at_once),
    )


class Turn(NamedTuple):
    """The test on the way from a node to one of its children."""

    feature: int
    threshold: float
    missing_left: bool
    is_left: bool
    bit: int


@inner
def next_turn(trees: Trees, paths: Paths, walk: Walk, depth: int) -> Turn:
    """Put the next child of the node at `depth` on the path."""
    node, is_left = walk.nodes[depth], walk.visited[depth] == 0
    walk.visited[depth] += 1
    walk.nodes[depth + 1] = trees.left[node] if is_left else trees.right[node]
    walk.visited[depth + 1] = 0
    feature, bit = trees.feature[node], paths.bit[node]
    walk.players[bit] = paths.player_of[feature]
    return Turn(feature, trees.threshold[node], trees.missing_left[node], is_left, bit)


@inner
def mark_fails(walk: Walk, turn: Turn, depth: int, values: Floats, start: int) -> None:
    """Mark the rows with these `values` that fail the turn. They stand from `start` in `fails`."""
    for word in range(walk.fails.shape[1]):
        above, fails = walk.fails[depth, word, start:], walk.fails[depth + 1, word, start:]
        mark = np.uint32((word == turn.bit // WORD) << (turn.bit % WORD))
        for row in range(values.size):
            value = values[row]
            is_left = (value <= turn.threshold) | ((value != value) & turn.missing_left)
            fails[row] = above[row] | (mark if is_left != turn.is_left else np.uint32(0))


@inner
def leaf_at(trees: Trees, paths: Paths, walk: Walk, depth: int) -> Leaf:
    node = walk.nodes[depth]
    n_players = paths.above[node]
    fails = walk.fails[depth, : (n_players - 1) // WORD + 1]
    return Leaf(node, fails, walk.players[:n_players], trees.value[node])


@lean_kernel
def walk_every_leaf(ledger: Any, trees: Trees, paths: Paths, walk: Walk) -> None:
    """Credit each leaf to `ledger`: `Values`, `Interactions`, or with no rows `StoredTables`."""
    for root in trees.roots:
        walk.nodes[0], walk.visited[0] = root, 0
        depth = -1 if trees.feature[root] == LEAF else 0
        while depth >= 0:
            if walk.visited[depth] == 2:
                depth -= 1
                continue
            turn = next_turn(trees, paths, walk, depth)
            child = walk.nodes[depth + 1]
            if paths.silent[child]:
                continue
            mark_fails(walk, turn, depth, walk.rows[turn.feature], 0)
            mark_fails(walk, turn, depth, walk.background[turn.feature], walk.rows.shape[1])
            if trees.feature[child] == LEAF:
                _credit(ledger, leaf_at(trees, paths, walk, depth + 1), walk.space)
            else:
                depth += 1
