"""Find a node's best cut without sorting. The first feature wins a tie."""

from typing import Any

import numpy as np

from cohortlens.arrays import Ints
from cohortlens.kernels import criteria
from cohortlens.kernels.jit import inlined, inner
from cohortlens.kernels.lanes import (
    LANES,
    TILE,
    count_bits,
    equal_bits,
    if_less,
    lane_at,
    lane_sum,
    largest,
    load,
    load_tile,
    lowest_bit,
    repeated,
    splat,
    store,
)
from cohortlens.kernels.nodes import NO_CUT, SMALL_NODE, CutSpace, RankedTable
from cohortlens.kernels.random import draw_to_front

_LOW_HALF = 0xFFFFFFFF
# For each byte, the places of its set bits, and then of the others.
_SET_BITS = (
    np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype("f").ravel()
)


@inner
def _cut_by_pairs(
    table: RankedTable, space: CutSpace, rows: Ints, features: Ints, total: int
) -> tuple[Any, int, Any]:
    """Try every row's value as the cut, for up to `TILE` features and four rows at a time."""
    tile, size = space.tile, rows.size
    # Spare lanes repeat the last feature, which loses the tie. Spare rows are no cut.
    values, last = table.values, features.size - 1
    a, b = values[features[0]], values[features[min(1, last)]]
    c, d = values[features[min(2, last)]], values[features[min(3, last)]]
    e, f = values[features[min(4, last)]], values[features[min(5, last)]]
    g, h = values[features[min(6, last)]], values[features[last]]
    for place in range(size):
        row, lanes = rows[place], tile[place * TILE :]
        lanes[0], lanes[1], lanes[2], lanes[3] = a[row], b[row], c[row], d[row]
        lanes[4], lanes[5], lanes[6], lanes[7] = e[row], f[row], g[row], h[row]
    store(tile, size * TILE, splat(np.inf))

    zero = splat(0)
    best, best_cut = zero, zero
    for offset in range(0, size * TILE, LANES):
        cut = load(tile, offset)
        score = criteria.score_values(space.criterion, space, size, cut, total)
        if space.min_leaf > 1:
            n_right = zero
            for place in range(size):
                row_values = repeated(load_tile(tile, place * TILE))
                n_right = if_less(cut, row_values, n_right + 1, n_right)
            score = if_less(n_right, space.min_leaf, NO_CUT, score)
            score = if_less(size - n_right, space.min_leaf, NO_CUT, score)
        best_cut = if_less(best, score, cut, best_cut)
        best = if_less(best, score, score, best)

    top = largest(best)
    winners = np.int64(equal_bits(best, top))
    lane = lowest_bit((winners | winners >> 8 | winners >> 16 | winners >> 24) & 0xFF)
    winner = lowest_bit(winners & (0x01010101 << lane))
    return top, features[lane], lane_at(best_cut, winner)


@inner
def _count_below_each_rank(table: RankedTable, space: CutSpace, rows: Ints, feature: int) -> int:
    """Fill `present` and `below`, and return the number of ranks in the node.

    Setting a bit per rank and reading the bits back gives the ranks in order.
    """
    ranks, tally, seen, below = table.ranks[feature], space.tally, space.seen, space.below
    stride = space.present.size
    for place in range(rows.size):  # gathered first, so that the next loop's loads do not chain
        space.gathered[place] = ranks[rows[place]]
    for place in range(rows.size, rows.size + 3):
        space.gathered[place], space.packed[place] = space.gathered[0], 0
    for first in range(0, rows.size, 4):
        four = space.gathered[first : first + 4]
        place = np.uint64(first)
        for rank in (
            np.uint32(four[0]),
            np.uint32(four[1]),
            np.uint32(four[2]),
            np.uint32(four[3]),
        ):
            tally[rank] += space.packed[place]
            seen[rank >> np.uint32(6)] |= np.uint64(1) << np.uint64(rank & np.uint32(63))
            place += np.uint64(1)

    found, running = 0, 0
    for word in range((table.n_levels[feature] + 63) // 64):
        bits = np.int64(seen[word])
        if bits:
            seen[word] = 0
            for shift in range(0, 64, 8):  # a loop over the set bits would end unpredictably
                byte = bits >> shift & 0xFF
                store(space.present, found, load_tile(_SET_BITS, byte * 8) + (word * 64 + shift))
                found += count_bits(byte)
    for place in range(found):
        rank = np.uint32(space.present[place])
        running += tally[rank]
        tally[rank] = 0
        below[place], below[np.uint64(stride + place)] = running & _LOW_HALF, running >> 32

    criteria.sum_other_outputs(space.criterion, space, rows.size, found)
    return found


@inner
def _rule_out_small_leaves(space: CutSpace, size: int, found: int, total: int) -> None:
    """Mark the cuts that leave under `min_leaf` rows on a side as having all on their left.

    Each rank holds a row or more, so only the first and last few cuts need their rows counted.
    """
    for place in range(LANES):
        space.gathered[np.uint64(size + place)] = 0  # spare lanes are on no cut's right
    n_cuts = found - 1
    for end in range(2):
        too_small = False
        for depth in range(min(space.min_leaf - 1, n_cuts) - 1, -1, -1):
            place = np.uint64(n_cuts - 1 - depth if end else depth)
            if not too_small:  # once one is, so are all nearer to the end
                right = splat(0)
                for offset in range(0, size, LANES):
                    ranks = load(space.gathered, offset)
                    right = if_less(space.present[place], ranks, right + 1, right)
                n_right = lane_sum(right)
                too_small = (n_right if end else size - n_right) < space.min_leaf
            if too_small:
                space.below[place] = total


@inner
def _cut_by_ranks(
    table: RankedTable, space: CutSpace, rows: Ints, feature: int, total: int
) -> tuple[Any, int, Any]:
    """Score the cut after each of one feature's values in the node."""
    found = _count_below_each_rank(table, space, rows, feature)
    for place in range(LANES):
        space.below[np.uint64(found + place)] = total  # spare lanes hold no cut
    if space.min_leaf > 1:
        _rule_out_small_leaves(space, rows.size, found, total)  # type: ignore[arg-type]

    zero = splat(0)
    best, best_rank = zero, zero
    for offset in range(0, found - 1, LANES):
        score = criteria.score_ranks(space.criterion, space, offset, total)
        best_rank = if_less(best, score, load(space.present, offset), best_rank)
        best = if_less(best, score, score, best)

    top = largest(best)
    rank = lane_at(best_rank, lowest_bit(equal_bits(best, top)))
    return top, feature, table.levels[feature, np.int64(rank)]


@inlined
def best_cut(
    table: RankedTable,
    space: CutSpace,
    rows: Ints,
    total: int,
    features: Ints,
    max_features: int,
    state: Ints,
) -> tuple[Any, int, Any]:
    """Return the best score among random features, its feature, and the largest value on its left.

    Draws go to the front of `features`, and pass `max_features` only while none can be cut. The
    score is `NO_CUT` if no feature can. Call `criteria.summarise` first.
    """
    small = rows.size <= SMALL_NODE
    if small:
        for place in range(rows.size):
            space.weight[place] = space.count[rows[place]]
    ceiling = criteria.ceiling(space.criterion, space, rows, total)
    best, drawn = (NO_CUT, np.int64(0), np.float32(0)), np.int64(0)
    while drawn < (features.size if best[0] == NO_CUT else max_features) and best[0] < ceiling:
        stop = max(drawn + 1, min(drawn + (TILE if small else 1), max_features))
        draw_to_front(state, features, drawn, stop)  # type: ignore[arg-type]
        if small:
            found = _cut_by_pairs(table, space, rows, features[drawn:stop], total)
        else:
            found = _cut_by_ranks(table, space, rows, features[drawn], total)
        if found[0] > best[0]:
            best = found  # type: ignore[assignment]
        drawn = stop
    return best  # type: ignore[return-value]
