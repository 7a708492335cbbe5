"""Exact SHAP values of deep trees, in which a pair of rows reaches few of the leaves.

A list of live rows goes down the tree, each with a mask of the background rows that it can still
pair with. A row is dropped when its mask is empty, and a branch when no row is left.
"""

from typing import Any

import numpy as np

from cohortlens.arrays import Ints
from cohortlens.kernels.jit import by_first_argument, inner, lean_kernel
from cohortlens.kernels.lanes import LANES, lacking_bits, lowest_bit
from cohortlens.kernels.leaf_games import MASK, WORD
from cohortlens.kernels.paths import Paths
from cohortlens.kernels.reach_credit import (
    PARTNERS,
    Live,
    PathValues,
    credit_live_values,
    settle_values,
)
from cohortlens.kernels.reach_interactions import (
    PathInteractions,
    credit_live_interactions,
    settle_interactions,
)
from cohortlens.kernels.tree_shap import Turn, Walk, leaf_at, mark_fails, next_turn
from cohortlens.kernels.trees import LEAF, Trees

_credit = by_first_argument(
    {PathValues: credit_live_values, PathInteractions: credit_live_interactions}
)
_settle = by_first_argument({PathValues: settle_values, PathInteractions: settle_interactions})


@inner
def _passing(fails: Ints, first: int, shift: int) -> Any:
    """Return a mask of the `MASK` rows from `first` on in whose pattern this bit is clear."""
    low, high = (
        lacking_bits(fails, first, 1 << shift),
        lacking_bits(fails, first + LANES, 1 << shift),
    )
    return low | high << np.uint64(LANES)


@inner
def _move(fails: Ints, staying: Any, first: int, kept: Any) -> None:
    while staying:
        fails[kept] = fails[np.uint64(first + lowest_bit(staying))]
        staying &= staying - np.uint64(1)
        kept += np.uint64(1)


@inner
def _keep_live(walk: Walk, live: Live, turn: Turn, depth: int, is_first: bool) -> int:
    """List the rows that keep a partner after the turn, and count them.

    Rows are tested first, in vectors, and moved afterwards. In one loop, each would wait to learn
    where the one before it goes.
    """
    word, shift, n_rows = turn.bit // WORD, turn.bit % WORD, walk.rows.shape[1]
    count, fails = live.counts[depth], walk.fails[depth + 1, word]
    rows, values = live.rows[depth], live.values[depth, :count]
    if is_first:
        column = walk.rows[turn.feature]
        for place in range(count):
            values[place] = column[rows[place]]
    mark_fails(walk, turn, depth, values, 0)
    passing_low = _passing(fails, n_rows, shift)  # bits past the partners are in no row's mask
    passing_high = _passing(fails, n_rows + MASK, shift)
    lows, highs, kept = live.masks[depth, 0], live.masks[depth, 1], np.uint64(0)
    kept_lows, kept_highs = live.masks[depth + 1, 0], live.masks[depth + 1, 1]
    for first in range(0, count, MASK):
        some, low, high = fails[first : min(count, first + MASK)], lows[first:], highs[first:]
        staying = np.uint64(0)
        for place in range(some.size):
            paired = (low[place] & passing_low) | (high[place] & passing_high)
            stays = (paired != 0) | (some[place] >> shift & 1 == 0)
            staying |= np.uint64(stays) << np.uint64(place)
        for other in range(walk.fails.shape[1]):
            if other != word:
                _move(walk.fails[depth + 1, other], staying, first, kept)
        while staying:
            source = np.uint64(first + lowest_bit(staying))
            staying &= staying - np.uint64(1)
            row, pattern = rows[source], fails[source]
            any_partner = np.uint64((pattern >> shift & 1) - 1)  # all ones if the row passes
            kept_lows[kept] = lows[source] & (any_partner | passing_low)
            kept_highs[kept] = highs[source] & (any_partner | passing_high)
            live.rows[depth + 1, kept], fails[kept] = row, pattern
            kept += np.uint64(1)
    live.counts[depth + 1] = kept
    return np.int64(kept)  # type: ignore[return-value]


@inner
def _start(live: Live, n_partners: int) -> None:
    live.counts[0] = live.rows.shape[1]
    for half in range(2):
        mask = np.uint64(0)
        for other in range(min(MASK, n_partners - half * MASK)):
            mask |= np.uint64(1) << np.uint64(other)
        for row in range(live.counts[0]):
            live.rows[0, row], live.masks[0, half, row] = row, mask


@lean_kernel
def walk_within_reach(ledger: Any, trees: Trees, paths: Paths, walk: Walk, live: Live) -> None:
    """Credit the leaves that a pair reaches to `ledger`: `PathValues` or `PathInteractions`."""
    for first in range(0, walk.background.shape[1], PARTNERS):
        _start(live, walk.background.shape[1] - first)
        for root in trees.roots:
            walk.nodes[0], walk.visited[0] = root, 0
            depth = -1 if trees.feature[root] == LEAF else 0
            while depth >= 0:
                if walk.visited[depth] == 2:
                    bit = paths.bit[walk.nodes[depth]]
                    if bit == paths.above[walk.nodes[depth]]:
                        _settle(ledger, live, depth, walk.players[: bit + 1])
                    depth -= 1
                    continue
                turn = next_turn(trees, paths, walk, depth)
                child = walk.nodes[depth + 1]
                if paths.silent[child]:
                    continue
                partners = walk.background[turn.feature, first : first + PARTNERS]
                mark_fails(walk, turn, depth, partners, walk.rows.shape[1])
                is_first = turn.is_left or paths.silent[trees.left[walk.nodes[depth]]]
                if not _keep_live(walk, live, turn, depth, is_first):
                    continue
                if trees.feature[child] == LEAF:
                    leaf = leaf_at(trees, paths, walk, depth + 1)
                    _credit(ledger, leaf, walk.space, live, depth + 1)
                else:
                    depth += 1
