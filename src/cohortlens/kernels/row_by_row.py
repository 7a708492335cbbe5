"""Exact SHAP values of a few rows in deep trees: each goes down with a list of its partners.

This is `reach` without its vectors, whose cost per node only many rows repay.
"""

from typing import NamedTuple

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.jit import inner, lean_kernel
from cohortlens.kernels.lanes import count_bits, lowest_bit
from cohortlens.kernels.leaf_games import WORD, order_chances
from cohortlens.kernels.paths import Paths
from cohortlens.kernels.trees import LEAF, Trees, goes_left


class Lists(NamedTuple):
    """The lists of the waiting nodes, end to end. Each holds the row, and then its partners."""

    partners: Ints  # uint32: their places in the background
    fails: Ints  # uint32 (entries, words): a bit per player
    waiting: Ints  # uint32 (depth, 3): a node, and where its list starts and ends
    players: Ints  # uint32: the player behind each bit
    orders: Floats  # see `order_chances`


def lists_for(paths: Paths, n_background: int) -> Lists:
    """Allocate for one thread."""
    size = (paths.depth + 2) * (n_background + 1) + 1
    return Lists(
        partners=np.empty(size, np.uint32),
        fails=np.empty((size, max(0, paths.most_players - 1) // WORD + 1), np.uint32),
        waiting=np.empty((paths.depth + 2, 3), np.uint32),
        players=np.empty(paths.most_players + 1, np.uint32),
        orders=order_chances(paths.most_players),
    )


@inner
def _count_fails(fails: Ints, entry: int) -> int:
    count, word = count_bits(np.int64(fails[entry, 0])), 1
    while word < fails.shape[1]:
        count += count_bits(np.int64(fails[entry, word]))
        word += 1
    return count  # type: ignore[no-any-return]


@inner
def _pay(lists: Lists, entry: int, share: float, sums: Floats) -> None:
    for word in range(lists.fails.shape[1]):
        bits = np.int64(lists.fails[entry, word])
        while bits:
            sums[lists.players[np.uint64(word * WORD + lowest_bit(bits))]] += share
            bits &= bits - 1


@inner
def _credit(lists: Lists, start: int, end: int, value: float, sums: Floats) -> None:
    own, blame = _count_fails(lists.fails, start), 0.0
    for entry in range(start + 1, end):
        theirs = _count_fails(lists.fails, entry)
        chance = value * lists.orders[own, theirs]
        blame += chance
        _pay(lists, entry, chance / theirs, sums)
    _pay(lists, start, -blame / own, sums)


@inner
def _copy_fails(fails: Ints, source: int, target: int) -> None:
    for word in range(fails.shape[1]):
        fails[target, word] = fails[source, word]


@lean_kernel
def walk_row_by_row(
    trees: Trees, paths: Paths, rows: Floats, background: Floats, lists: Lists, sums: Floats
) -> None:
    """Add to `sums` (n_outputs, n_players, n_rows). Both tables are (n_features, rows)."""
    partners, fails, waiting, one = lists.partners, lists.fails, lists.waiting, np.uint64(1)
    for root in trees.roots:
        for row in range(rows.shape[1]):
            for entry in range(background.shape[1] + 1):
                partners[entry] = entry - 1
                for word in range(fails.shape[1]):
                    fails[entry, word] = 0
            waiting[0, 0], waiting[0, 1], waiting[0, 2], top = root, 0, background.shape[1] + 1, 1
            while top:
                top -= 1
                node, start, end = waiting[top, 0], waiting[top, 1], waiting[top, 2]
                if trees.feature[node] == LEAF:
                    for column in range(sums.shape[0]):
                        value = trees.value[node, column]
                        if value:
                            _credit(lists, start, end, value, sums[column, :, row])
                    continue
                feature, bit = np.uint32(trees.feature[node]), np.uint32(paths.bit[node])
                lists.players[bit], values = paths.player_of[feature], background[feature]
                word, mark = bit // np.uint32(WORD), np.uint32(1 << (bit % WORD))
                is_left = goes_left(trees, node, rows[feature, row])
                has_failed = fails[start, word] & mark != 0
                # The list for the row's own side stays in place, and the other one follows it.
                near, far = start + one, end + one
                _copy_fails(fails, start, end)
                fails[end, word] |= mark
                for entry in range(start + one, np.uint64(end)):
                    other, pattern = partners[entry], fails[entry, word]
                    parts = goes_left(trees, node, values[other]) != is_left
                    if fails.shape[1] > 1:
                        _copy_fails(fails, entry, far)
                        _copy_fails(fails, entry, near)
                    partners[far], fails[far, word] = other, pattern
                    partners[near], fails[near, word] = other, pattern | mark * np.uint32(parts)
                    near += np.uint64(not (parts & has_failed))
                    far += np.uint64(parts & (pattern & mark == 0))
                left, right = trees.left[node], trees.right[node]
                waiting[top, 0], waiting[top, 2] = left if is_left else right, near
                top += near > start + one
                waiting[top, 0], waiting[top, 1] = right if is_left else left, end
                waiting[top, 2] = far
                top += far > end + one
