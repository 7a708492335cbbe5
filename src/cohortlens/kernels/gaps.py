"""Predictions and exact SHAP values of trees, for rows whose gaps are averaged over a background.

A missing feature always takes the background row's value, so it is no player. To the walk it is one
that the row fails at every test, which rules out the background rows that fail it too. The Shapley
weights are then those of a game without it.
"""

from typing import NamedTuple

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.jit import inner, kernel, lean_kernel
from cohortlens.kernels.lanes import TILE, count_bits
from cohortlens.kernels.leaf_games import WORD, Leaf, LeafSpace, count_within, credit_by_pairs
from cohortlens.kernels.paths import Paths
from cohortlens.kernels.tree_shap import Turn, Walk, leaf_at, mark_fails, next_turn
from cohortlens.kernels.trees import LEAF, Trees

_MOST_PLAYERS_FOR_TABLES = 12


class GapValues(NamedTuple):
    """SHAP values, summed over the background. Those of missing players mean nothing."""

    sums: Floats  # (n_outputs, n_players, n_rows)
    missing: Ints  # uint32 (n_players, n_rows)
    weights: Floats  # this and the next: two per number of gaps, for each size or set of players
    tables: Floats


def gap_values_for(missing: Ints, n_outputs: int, most_players: int) -> GapValues:
    tabled = max(2, min(most_players, _MOST_PLAYERS_FOR_TABLES))
    width = 2 * (tabled + 1)
    sums = np.zeros((n_outputs, *missing.shape))
    return GapValues(sums, missing, np.zeros(width * (tabled + 1)), np.zeros(width << tabled))


@inner
def _sum_over_subsets(table: Floats, width: int) -> None:
    """Replace each set's `width` entries by their sums over its subsets."""
    half = width
    while half < table.size:
        for start in range(0, table.size, 2 * half):
            without, within = table[start : start + half], table[start + half : start + 2 * half]
            for place in range(half):
                within[place] += without[place]
        half *= 2


@inner
def _credit_by_tables(values: GapValues, leaf: Leaf, space: LeafSpace, width: int) -> None:
    """As for complete rows, but each number of gaps has its own weights, and so its own Q and R."""
    n_players, n_rows, fails = leaf.players.size, values.sums.shape[2], leaf.fails[0]
    counts, tables = (
        space.tables[0, : max(TILE, 1 << n_players)],
        values.tables[: width << n_players],
    )
    count_within(fails[n_rows:], n_players, counts)
    for size in range(n_players + 1):
        for n_gaps in range(width // 2):
            n, place = n_players - n_gaps, size * width + 2 * n_gaps
            values.weights[place] = space.orders[size - 1, n - size] / n if 1 <= size <= n else 0
            beside = space.orders[size, n - size - 1] / n if size < n else 0
            values.weights[place + 1] = values.weights[place] + beside
    for subset in range(1 << n_players):
        weights, sums = values.weights[count_bits(subset) * width :], tables[subset * width :]
        for place in range(width):
            sums[place] = counts[subset] * weights[place]
    _sum_over_subsets(tables, width)

    everyone, step = np.uint32((1 << n_players) - 1), np.uint32(width)
    joining, gaps = space.scratch, space.gaps
    for row in range(n_rows):
        joining[row] = tables[np.uint32((everyone & ~fails[row]) * step + 2 * gaps[row])]
    for column in range(leaf.value.size):
        value = leaf.value[column]
        for bit in range(n_players if value else 0):
            credit, others = values.sums[column, leaf.players[bit]], everyone & ~np.uint32(1 << bit)
            for row in range(n_rows):
                both = tables[np.uint32((others & ~fails[row]) * step + 2 * gaps[row] + 1)]
                credit[row] += value * (joining[row] - both)


@inner
def _credit(values: GapValues, leaf: Leaf, space: LeafSpace) -> None:
    gaps, size, most = space.gaps, leaf.players.size, 0
    for row in range(gaps.size):
        gaps[row] = 0
    for player in leaf.players:
        missing = values.missing[player]
        for row in range(gaps.size):
            gaps[row] += missing[row]
    for row in range(gaps.size):
        most = max(most, gaps[row])
    width = 2 * most + 2
    by_pairs = gaps.size * (leaf.fails.shape[1] - gaps.size) * (4 + 60 * 0.75**size)
    if size <= _MOST_PLAYERS_FOR_TABLES and size * width << size < by_pairs:
        _credit_by_tables(values, leaf, space, width)
    else:
        credit_by_pairs(leaf, space, values.sums)


@lean_kernel
def walk_over_gaps(values: GapValues, trees: Trees, paths: Paths, walk: Walk) -> None:
    """Credit each leaf to `values`. The background has no gaps."""
    for root in trees.roots:
        walk.nodes[0], walk.visited[0] = root, 0
        depth = -1 if trees.feature[root] == LEAF else 0
        while depth >= 0:
            if walk.visited[depth] == 2:
                depth -= 1
                continue
            feature, threshold, _, is_left, bit = next_turn(trees, paths, walk, depth)
            child = walk.nodes[depth + 1]
            if paths.silent[child]:
                continue
            turn = Turn(feature, threshold, not is_left, is_left, bit)  # a gap goes the other way
            mark_fails(walk, turn, depth, walk.rows[feature], 0)
            mark_fails(walk, turn, depth, walk.background[feature], walk.rows.shape[1])
            if trees.feature[child] == LEAF:
                _credit(values, leaf_at(trees, paths, walk, depth + 1), walk.space)
            else:
                depth += 1


@inner
def _send_left(trees: Trees, root: int, columns: Floats, lefts: Ints, nodes: Ints) -> None:
    """Give each test of one tree a bit per background row that goes left."""
    nodes[0], waiting = root, 1
    while waiting:
        waiting -= 1
        node = nodes[waiting]
        if trees.feature[node] != LEAF:
            values, threshold = columns[trees.feature[node]], trees.threshold[node]
            for word in range(lefts.shape[1]):
                part, bits = values[word * WORD : (word + 1) * WORD], 0
                for place in range(part.size):
                    bits |= (1 if part[place] <= threshold else 0) << place
                lefts[node, word] = bits
            nodes[waiting], nodes[waiting + 1] = trees.left[node], trees.right[node]
            waiting += 2


@kernel
def predict_over_gaps(trees: Trees, rows: Floats, columns: Floats) -> Floats:
    """Return the mean output of `rows` with each background row of `columns` in their gaps.

    The background goes down each tree as one set of bits, which parts only at a row's gaps.
    """
    n_background = columns.shape[1]
    n_words = (n_background - 1) // WORD + 1
    output = np.zeros((rows.shape[0], trees.value.shape[1]))
    lefts = np.empty((trees.feature.size, n_words), np.uint32)
    nodes, sets = np.empty(trees.feature.size, np.int64), np.empty_like(lefts)  # a stack
    for root in trees.roots:
        _send_left(trees, root, columns, lefts, nodes)
        for row in range(len(rows)):
            for word in range(n_words):
                sets[0, word] = (1 << min(WORD, n_background - word * WORD)) - 1
            nodes[0], waiting = root, 1
            while waiting:
                top = waiting - 1
                node, count = nodes[top], 0
                while trees.feature[node] != LEAF and not np.isnan(rows[row, trees.feature[node]]):
                    goes_left = rows[row, trees.feature[node]] <= trees.threshold[node]
                    node = trees.left[node] if goes_left else trees.right[node]
                for word in range(n_words):
                    count += count_bits(np.int64(sets[top, word]))
                if count and trees.feature[node] != LEAF:
                    nodes[top], nodes[waiting] = trees.left[node], trees.right[node]
                    for word in range(n_words):
                        sets[waiting, word] = sets[top, word] & ~lefts[node, word]
                        sets[top, word] &= lefts[node, word]
                    waiting += 1
                    continue
                for column in range(output.shape[1] if count else 0):
                    output[row, column] += trees.value[node, column] * count / n_background
                waiting -= 1
    return output
