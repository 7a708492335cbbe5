"""Exact SHAP values of a few rows in deep trees: each goes down with a mask of its partners.

Where the row and a partner part on a player for the first time, the pair takes both ways. On the
row's way the partner has failed that player, and on the partner's the row has. The player earns
what the leaves below pay per fail, which is the growth of a running sum while the walk is there.
"""

from typing import Any, NamedTuple

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.kernels.jit import inner, lean_kernel
from cohortlens.kernels.lanes import (
    LANES,
    TILE,
    at_most_bits,
    equal_bits,
    load,
    load_doubles,
    lowest_bit,
    store,
)
from cohortlens.kernels.leaf_games import MASK, chances_per_fail, order_chances
from cohortlens.kernels.paths import Paths
from cohortlens.kernels.trees import LEAF, Trees, goes_left

_ROW, _LEAF_VALUE, _ZERO = MASK * TILE, (MASK + 1) * TILE, (MASK + 2) * TILE  # in `Trail.running`
_ON_ROWS_WAY, _ON_PARTNERS_WAY, _NO_NEW_FAIL = range(3)


class Trail(NamedTuple):
    """The state of one row's walk. Sums are vectors of `TILE` outputs."""

    forks: Ints  # (depth, 4): the partners' child, their mask, the player, and the walk's stage
    failed_by: Ints  # per player: a mask of the partners that have failed them
    row_failed: Bools  # per player
    n_fails: Ints  # uint32, per partner
    running: Floats  # what a fail has earned: per partner, then for the row. Then scratch
    credit: Floats  # per player
    orders: Floats  # see `order_chances`
    per_fail: Floats  # see `chances_per_fail`


def trail_for(paths: Paths, n_players: int) -> Trail:
    """Allocate for one thread."""
    return Trail(
        forks=np.empty((paths.depth + 1, 4), np.int64),
        failed_by=np.zeros(n_players, np.int64),
        row_failed=np.zeros(n_players, bool),
        n_fails=np.zeros(MASK, np.uint32),
        running=np.zeros(_ZERO + TILE),
        credit=np.zeros(n_players * TILE),
        orders=order_chances(paths.most_players),
        per_fail=chances_per_fail(paths.most_players),
    )


@inner
def _add(sums: Floats, place: int, vector: Any) -> None:
    store(sums, place, load_doubles(sums, place) + vector)


@inner
def _going_left(trees: Trees, node: Any, values: Floats, first: int) -> int:
    """Return a mask of the `MASK` values from `first` on that the node sends to the left."""
    below, present = np.uint64(0), np.uint64(0)
    for start in range(0, MASK, LANES):
        some = load(values, first + start)
        below |= at_most_bits(some, trees.threshold[node]) << np.uint64(start)
        present |= equal_bits(some, some) << np.uint64(start)
    return np.int64(below) | ~np.int64(present) & -np.int64(trees.missing_left[node])  # type: ignore[return-value]


@inner
def _change_fails(trail: Trail, partners: int, player: Any, change: int) -> None:
    """Have these partners fail the player (1), or take that back (-1) and so pay the player."""
    trail.failed_by[player] ^= partners
    total = load_doubles(trail.running, _ZERO)
    while partners:
        other = np.uint64(lowest_bit(partners))
        partners &= partners - 1
        trail.n_fails[other] += change
        total = total + load_doubles(trail.running, other * np.uint64(TILE))
    _add(trail.credit, player * TILE, total * -change)


@inner
def _change_own_fail(trail: Trail, player: Any, change: int) -> None:
    """Likewise for the row, whose fails are blamed."""
    trail.row_failed[player] = change > 0
    _add(trail.credit, player * TILE, load_doubles(trail.running, _ROW) * change)


@inner
def _credit(trail: Trail, outputs: Floats, partners: int, n_own: Any) -> None:
    for column in range(outputs.size):
        trail.running[_LEAF_VALUE + column] = outputs[column]
    value, blame = load_doubles(trail.running, _LEAF_VALUE), 0.0
    while partners:
        other = lowest_bit(partners)
        partners &= partners - 1
        n_theirs = trail.n_fails[np.uint64(other)]
        blame += trail.orders[n_own, n_theirs]
        _add(trail.running, other * TILE, value * trail.per_fail[n_own, n_theirs])
    _add(trail.running, _ROW, value * (blame * trail.per_fail[0, n_own]))


@inner
def _walk_tree(
    trees: Trees,
    paths: Paths,
    trail: Trail,
    row: Floats,
    background: Floats,
    start: tuple[int, int, int, int],
) -> None:
    """`start` is the root, the first partner, a mask of the partners, and the first output."""
    root, first, live, output = start
    forks, top, n_own = trail.forks, 0, 0
    node: Any = np.uint32(root)
    while True:
        while trees.feature[node] != LEAF:
            feature = np.uint32(trees.feature[node])
            player = np.uint32(paths.player_of[feature])
            is_left = np.int64(goes_left(trees, node, row[feature]))
            left = _going_left(trees, node, background, feature * background.shape[1] + first)
            parting = live & (left ^ -is_left) & ~trail.failed_by[player]
            step = is_left * (trees.left[node] - trees.right[node])  # so as not to branch
            near, far = np.uint32(trees.right[node] + step), np.uint32(trees.left[node] - step)
            forks[top, 0], forks[top, 1], forks[top, 2], node = far, parting, player, near
            if not parting:
                continue
            if not trail.row_failed[player]:
                _change_fails(trail, parting, player, 1)
                forks[top, 3], top = _ON_ROWS_WAY, top + 1
            elif parting == live:
                node = far
            else:
                forks[top, 3], top, live = _NO_NEW_FAIL, top + 1, live ^ parting
        if not paths.silent[node]:
            _credit(trail, trees.value[node, output : output + TILE], live, np.uint32(n_own))
        while top and forks[top - 1, 3] == _ON_PARTNERS_WAY:
            top, n_own = top - 1, n_own - 1
            _change_own_fail(trail, np.uint32(forks[top, 2]), -1)
        if not top:
            return
        node, live = np.uint32(forks[top - 1, 0]), forks[top - 1, 1]
        if forks[top - 1, 3] == _NO_NEW_FAIL:
            top -= 1
        else:
            player = np.uint32(forks[top - 1, 2])
            _change_fails(trail, live, player, -1)
            _change_own_fail(trail, player, 1)
            forks[top - 1, 3], n_own = _ON_PARTNERS_WAY, n_own + 1


@lean_kernel
def walk_row_by_row(
    trees: Trees, paths: Paths, rows: Floats, background: Floats, trail: Trail, sums: Floats
) -> None:
    """Add to `sums` (n_outputs, n_players, n_rows).

    Both tables are (n_features, rows). The background ends in `MASK` more, as room for vectors.
    """
    n_background = background.shape[1] - MASK
    for row in range(rows.shape[1]):
        for output in range(0, sums.shape[0], TILE):
            for root in trees.roots:
                for first in range(0, n_background, MASK):
                    n_left = n_background - first
                    start = root, first, (1 << n_left) - 1 if n_left < MASK else -1, output
                    _walk_tree(trees, paths, trail, rows[:, row], background, start)
                for place in range(trail.running.size):  # small sums lose few digits
                    trail.running[place] = 0
            for player in range(sums.shape[1]):
                for column in range(min(TILE, sums.shape[0] - output)):
                    sums[output + column, player, row] += trail.credit[player * TILE + column]
                store(trail.credit, player * TILE, load_doubles(trail.running, _ZERO))
