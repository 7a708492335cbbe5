"""Grow trees for classes or for numbers, as scikit-learn's random forests do."""

from typing import Any, NamedTuple

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels import criteria
from cohortlens.kernels.cuts import best_cut
from cohortlens.kernels.jit import inlined, inner, kernel
from cohortlens.kernels.nodes import NO_CUT, CutSpace, RankedTable
from cohortlens.kernels.random import random_below
from cohortlens.kernels.trees import LEAF, Trees

_LARGEST = np.finfo(np.float32).max


class Recipe(NamedTuple):
    """How each forest is grown."""

    n_trees: int
    max_features: int
    bootstrap: bool
    keep_trees: bool  # if not, branches that no query row reaches are never grown
    winner_only: bool  # stop a row's vote once the remaining trees cannot change its class


class Batch(NamedTuple):
    """Forest `i` trains on `rows[offsets[i]:offsets[i + 1]]` with the random state `states[i]`."""

    rows: Ints
    offsets: Ints
    states: Ints
    weights: Floats  # per training row: its relative chance in the bootstrap; empty if equal
    queries: Floats  # float32 (n_features, n_queries): the rows to predict


class _Growth(NamedTuple):
    """One forest as it grows."""

    recipe: Recipe
    trees: Trees
    state: Ints
    features: Ints  # a permutation, whose front is each node's draw
    asked: Ints  # the query rows in play; each node is a range of this
    spill: Ints
    stack: Ints  # per waiting node: its number, its range of rows, its range of `asked`
    queries: Floats
    votes: Floats


@inner
def _partition(rows: Ints, values: Floats, cut: Any, spill: Ints) -> int:
    """Move rows with values up to `cut` to the front, in order, and return their number."""
    n_left, n_right = 0, 0
    for first in range(0, rows.size, 64):
        chunk, sides = rows[first : first + 64], 0
        # Deciding first and moving after keeps loads from waiting on the stores' addresses.
        for place in range(chunk.size):
            sides |= np.int64(values[chunk[place]] <= cut) << place
        for row in chunk:
            rows[np.uint64(n_left)] = spill[np.uint64(n_right)] = row  # both, so as not to branch
            n_left, n_right, sides = n_left + (sides & 1), n_right + (~sides & 1), sides >> 1
    for place in range(n_right):
        rows[np.uint64(n_left + place)] = spill[place]
    return n_left


@inner
def _between(low: Any, high: Any) -> Any:
    """Return the midpoint, rounded down to float32 so that it routes as in float64."""
    middle = (np.float64(low) + np.float64(high)) / 2
    rounded = np.float32(middle)
    if rounded > middle:
        rounded = np.nextafter(rounded, np.float32(-np.inf))
    return min(rounded, _LARGEST)


@inlined
def _close_leaf(space: CutSpace, growth: _Growth, node: int, asked: Ints, total: int) -> None:
    for output in range(growth.votes.shape[1]):
        value = criteria.leaf_value(space.criterion, output, total)
        if growth.recipe.keep_trees:
            growth.trees.value[node, output] = value
        if value != 0:
            for query in asked:
                growth.votes[query, output] += value


@inner
def _grow_tree(
    table: RankedTable, space: CutSpace, growth: _Growth, node: int, stop: int, ask_stop: int
) -> int:
    """Grow a tree from `node`, on `space.rows[:stop]`, and return the next free node.

    The query rows `growth.asked[:ask_stop]` are carried down to their votes.
    """
    stack, trees, keep = growth.stack, growth.trees, growth.recipe.keep_trees
    start, ask_start, n_nodes, waiting = 0, 0, node + 1, 0
    while True:
        rows, asked = space.rows[start:stop], growth.asked[ask_start:ask_stop]
        score, feature, cut, total = NO_CUT, 0, np.float32(0), np.int64(1)
        if keep or asked.size:
            total, pure = criteria.summarise(space.criterion, space, rows)
            if not pure and rows.size >= 2 * space.min_leaf:
                score, feature, cut = best_cut(
                    table,
                    space,
                    rows,
                    total,
                    growth.features,
                    growth.recipe.max_features,
                    growth.state,
                )
        if score == NO_CUT:
            _close_leaf(space, growth, node, asked, total)  # type: ignore[arg-type]
            if waiting == 0:
                return n_nodes
            waiting -= 1
            node, start, stop = stack[waiting, 0], stack[waiting, 1], stack[waiting, 2]
            ask_start, ask_stop = stack[waiting, 3], stack[waiting, 4]
            continue
        values, next_value = table.values[feature], np.float32(np.inf)
        n_left = _partition(rows, values, cut, growth.spill)
        for row in rows[n_left:]:
            next_value = min(next_value, values[row])
        threshold = _between(cut, next_value)
        n_asked_left = _partition(asked, growth.queries[feature], threshold, growth.spill)
        if keep:
            trees.feature[node], trees.threshold[node] = feature, threshold
            trees.left[node], trees.right[node] = n_nodes, n_nodes + 1
            trees.value[node, 0] = criteria.impurity_decrease(space.criterion, score, total)
        right = (n_nodes + 1, start + n_left, stop, ask_start + n_asked_left, ask_stop)
        for field in range(5):
            stack[waiting, field] = right[field]
        node, stop, ask_stop = n_nodes, start + n_left, ask_start + n_asked_left
        n_nodes, waiting = n_nodes + 2, waiting + 1


@inner
def _fill_bag(space: CutSpace, members: Ints, chances: Floats, state: Ints, draw: bool) -> int:
    """Put the distinct rows of a bootstrap sample in `space`, and return their number.

    `chances` are the members' cumulative weights, or empty if all are equal.
    """
    for row in members:
        space.count[row] = 0
    for place in range(members.size):
        pick = place
        if draw and chances.size:
            target = (random_below(state, 1 << 31) + 0.5) / (1 << 31) * chances[members.size - 1]
            pick, high = 0, members.size - 1
            while pick < high:
                middle = (pick + high) // 2
                pick, high = (middle + 1, high) if chances[middle] < target else (pick, middle)
        elif draw:
            pick = random_below(state, members.size)
        space.count[members[np.uint64(pick)]] += 1
    size, previous = 0, -1
    for row in members:
        space.rows[np.uint64(size)] = row
        size += (space.count[row] > 0) & (row != previous)
        previous = row
    return size


@inner
def _drop_decided(asked: Ints, votes: Floats, trees_left: int) -> int:
    """Keep the query rows whose leading class can still be caught, and return their number."""
    size = 0
    for query in asked:
        first, second = 0.0, 0.0
        for vote in votes[query]:
            first, second = max(first, vote), max(second, min(first, vote))
        asked[size] = query
        size += first - second <= trees_left
    return size


@kernel
def grow_forests(
    table: RankedTable, recipe: Recipe, batch: Batch, space: CutSpace, trees: Trees
) -> tuple[Floats, int]:
    """Return the trees' summed votes (n_forests, n_queries, n_outputs), and the nodes used.

    Each forest's rows must be in ascending order, and may repeat.
    With `keep_trees`, the batch holds one forest, and its nodes go to `trees`, which must start as
    all leaves and have room for twice the rows per tree. The first value of an inner node is its
    cut's decrease in impurity.
    """
    (n_features, n_rows), n_queries = table.values.shape, batch.queries.shape[1]
    votes = np.zeros((batch.states.size, n_queries, table.n_outputs))
    state, features = np.empty(1, np.uint64), np.empty(n_features, np.int64)
    asked, spill = np.empty(n_queries, np.uint32), np.empty(max(n_rows, n_queries), np.uint32)
    stack, chances = np.empty((n_rows, 5), np.int64), np.empty(batch.weights.size)
    n_nodes = int(np.int64(0))  # with a literal, Numba would compile `_grow_tree` twice
    for forest in range(batch.states.size):
        members = batch.rows[batch.offsets[forest] : batch.offsets[forest + 1]]
        growth = _Growth(
            recipe, trees, state, features, asked, spill, stack, batch.queries, votes[forest]
        )
        state[0], n_asked = batch.states[forest], n_queries
        for feature in range(n_features):
            features[feature] = feature
        for query in range(n_queries):
            asked[query] = query
        if chances.size and recipe.bootstrap:
            running = 0.0
            for place in range(members.size):
                running += batch.weights[members[place]]
                chances[place] = running
        for tree in range(recipe.n_trees):
            if recipe.winner_only and 2 * tree > recipe.n_trees:
                n_asked = _drop_decided(asked[:n_asked], growth.votes, recipe.n_trees - tree)
            if recipe.keep_trees:
                trees.roots[tree] = n_nodes
            elif n_asked == 0:
                break
            size = _fill_bag(space, members, chances, state, recipe.bootstrap)
            n_nodes = _grow_tree(table, space, growth, n_nodes, size, n_asked)
    return votes, n_nodes


def blank_trees(n_trees: int, n_nodes: int, n_outputs: int) -> Trees:
    """Allocate the room that `grow_forests` fills."""
    return Trees(
        roots=np.zeros(n_trees, np.int32),
        feature=np.full(n_nodes, LEAF, np.int32),
        threshold=np.zeros(n_nodes, np.float32),
        left=np.zeros(n_nodes, np.int32),
        right=np.zeros(n_nodes, np.int32),
        missing_left=np.zeros(n_nodes, np.bool_),
        value=np.zeros((n_nodes, n_outputs)),
    )
