"""Exact interventional SHAP values of a tree ensemble.

Each leaf is a small game among the D players that its path tests. Every row gets a D-bit pattern
of the players whose tests it fails. A row and a background row reach the leaf together exactly
when the coalition holds all that the background row fails and none that the row fails. So only
the patterns matter, and each leaf takes the cheaper of two ways to sum over them.
"""

from typing import NamedTuple

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.jit import inner, kernel
from cohortlens.kernels.lanes import count_bits, lowest_bit
from cohortlens.kernels.trees import LEAF, Trees

MOST_PLAYERS_FOR_TABLES = 18
_WORD = 32


class _Leaf(NamedTuple):
    fails: Ints  # uint32 (words, rows then background rows)
    players: Ints  # the player behind each bit
    value: Floats  # (n_outputs,)
    orders: Floats  # [a, b] is a! b! / (a + b)!


@inner
def _sum_over_subsets(table: Floats, n_bits: int) -> None:
    """Replace each entry by the sum over its index's subsets. Tables have four entries or more."""
    for start in range(0, table.size, 4):
        four = table[start : start + 4]
        a, b, c, d = four[0], four[1], four[2], four[3]
        four[1], four[2], four[3] = a + b, a + c, a + b + c + d
    for bit in range(2, n_bits):
        half = 1 << bit
        for start in range(0, table.size, 2 * half):
            without, within = table[start : start + half], table[start + half : start + 2 * half]
            for place in range(half):
                within[place] += without[place]


@inner
def _credit_by_tables(leaf: _Leaf, tables: Floats, per_row: Floats, output: Floats) -> None:
    """Cost D * 2**D + background + D * rows, with no term in rows times background.

    Let Z(S) count the background rows that fail only within S, and w be the Shapley weight of a
    coalition's size. For a row that passes the set U, player i gets Q(U) - R(U without i), where
    Q sums w(|S| - 1) Z(S) and R sums (w(|S| - 1) + w(|S|)) Z(S) over the subsets S.
    """
    n_players, n_rows = leaf.players.size, output.shape[2]
    size = max(4, 1 << n_players)
    joining, both, weight, fails = tables[0, :size], tables[1, :size], tables[2], leaf.fails[0]
    for subset in range(size):
        both[subset] = 0
    for pattern in fails[n_rows:]:
        both[pattern] += 1
    _sum_over_subsets(both, n_players)
    for members in range(n_players + 3):
        inside = 1 <= members <= n_players
        weight[members] = leaf.orders[members - 1, n_players - members] / n_players if inside else 0
    for subset in range(size):
        members = np.uint64(count_bits(subset))
        joining[subset] = both[subset] * weight[members]
        both[subset] *= weight[members] + weight[members + np.uint64(1)]
    _sum_over_subsets(joining, n_players)
    _sum_over_subsets(both, n_players)

    everyone = np.uint32((1 << n_players) - 1)
    for row in range(n_rows):
        per_row[row] = joining[everyone & ~fails[row]]
    for column in range(leaf.value.size):
        value = leaf.value[column]
        for bit in range(n_players if value else 0):
            credit, others = output[column, leaf.players[bit]], everyone & ~np.uint32(1 << bit)
            for row in range(n_rows):
                credit[row] += value * (per_row[row] - both[others & ~fails[row]])


@inner
def _credit_by_pairs(leaf: _Leaf, shares: Floats, partners: Ints, output: Floats) -> None:
    """Cost rows * background at any depth. Few pairs reach a deep leaf, and only those do work."""
    fails, n_rows, n_players = leaf.fails, output.shape[2], leaf.players.size
    for row in range(n_rows):
        for other in range(fails.shape[1] - n_rows):
            partners[other] = n_rows + other
        n_partners, own = fails.shape[1] - n_rows, 0
        for word in fails:
            mine, kept = word[row], 0
            own += count_bits(np.int64(mine))
            for other in partners[:n_partners]:
                partners[np.uint64(kept)] = other
                kept += (word[other] & mine) == 0
            n_partners = kept
        if n_partners == 0:
            continue

        for bit in range(n_players):
            shares[bit] = 0
        blame = 0.0
        for other in partners[:n_partners]:
            theirs = 0
            for word in fails:
                theirs += count_bits(np.int64(word[other]))
            chance = leaf.orders[own, theirs]
            blame += chance
            for word in range(fails.shape[0]):
                bits = np.int64(fails[word, other])
                while bits:
                    shares[word * _WORD + lowest_bit(bits)] += chance / theirs
                    bits &= bits - 1
        for bit in range(n_players):
            shares[bit] -= blame / max(own, 1) * (fails[bit // _WORD, row] >> (bit % _WORD) & 1)
        for column in range(leaf.value.size):
            for bit in range(n_players if leaf.value[column] else 0):
                output[column, leaf.players[bit], row] += leaf.value[column] * shares[bit]


@inner
def _mark_failures(
    trees: Trees, parent: int, node: int, columns: Floats, fails: Ints, bit: int
) -> None:
    """Set `bit` for the rows that `parent` would not send to `node`."""
    values, threshold, mark = (
        columns[trees.feature[parent]],
        trees.threshold[parent],
        np.uint32(1 << bit),
    )
    is_left, missing_left = node == trees.left[parent], trees.missing_left[parent]
    for row in range(values.size):
        goes_left = (values[row] <= threshold) | ((values[row] != values[row]) & missing_left)
        fails[row] |= mark if goes_left != is_left else np.uint32(0)


@inner
def _is_silent(trees: Trees, node: int) -> bool:
    silent = trees.feature[node] == LEAF
    for value in trees.value[node]:
        silent &= value == 0
    return bool(silent)


@kernel
def deepest_path(trees: Trees) -> int:
    """Return the most tests on any path. A node's number is higher than its parent's."""
    depth, deepest = np.zeros(trees.feature.size, np.int64), 0
    for node in range(depth.size):
        if trees.feature[node] != LEAF:
            depth[trees.left[node]] = depth[trees.right[node]] = depth[node] + 1
            deepest = max(deepest, depth[node] + 1)
    return deepest


@kernel
def add_tree_shap(
    trees: Trees, columns: Floats, player_of: Ints, max_depth: int, output: Floats
) -> None:
    """Add to `output` (n_outputs, n_players, n_rows) the values, summed over the background.

    `columns` is float32 (n_features, n_rows + n_background). Features with the same `player_of`
    are switched together, as the indicators of one category are.
    """
    n_rows, n_all = output.shape[2], columns.shape[1]
    widest = min(max_depth, output.shape[1])
    fails = np.zeros((max_depth + 1, widest // _WORD + 1, n_all), np.uint32)
    players, n_players = np.zeros(widest + 1, np.int64), np.zeros(max_depth + 1, np.int64)
    stack = np.zeros((max_depth + 2, 3), np.int64)
    tables = np.zeros((3, 8 << min(widest, MOST_PLAYERS_FOR_TABLES - 3)))
    scratch, partners = np.zeros(n_rows + widest), np.zeros(n_all, np.uint32)
    orders = np.zeros((widest + 1, widest + 1))
    for a in range(widest + 1):
        for b in range(widest + 1):
            orders[a, b] = orders[a, b - 1] * b / (a + b) if b else 1.0

    for root in trees.roots:
        stack[0, 0], stack[0, 2], waiting = root, 0, 1
        while waiting:
            waiting -= 1
            node, parent, depth = stack[waiting, 0], stack[waiting, 1], stack[waiting, 2]
            if _is_silent(trees, node):
                continue
            if depth:
                player, known, bit = player_of[trees.feature[parent]], n_players[depth - 1], 0
                while bit < known and players[bit] != player:
                    bit += 1
                players[bit], n_players[depth] = player, max(known, bit + 1)
                for word in range(fails.shape[1]):
                    for row in range(n_all):
                        fails[depth, word, row] = fails[depth - 1, word, row]
                _mark_failures(
                    trees, parent, node, columns, fails[depth, bit // _WORD], bit % _WORD
                )
            if trees.feature[node] != LEAF:
                for child in (trees.left[node], trees.right[node]):
                    stack[waiting, 0], stack[waiting, 1], stack[waiting, 2] = child, node, depth + 1
                    waiting += 1
            elif depth:
                size = n_players[depth]
                leaf = _Leaf(
                    fails[depth, : (size - 1) // _WORD + 1],
                    players[:size],
                    trees.value[node],
                    orders,
                )
                by_pairs = n_rows * (n_all - n_rows) * (2 + 30 * 0.75**size)
                if size <= MOST_PLAYERS_FOR_TABLES and (size + 3) << size < by_pairs:
                    _credit_by_tables(leaf, tables, scratch, output)
                else:
                    _credit_by_pairs(leaf, scratch, partners, output)
