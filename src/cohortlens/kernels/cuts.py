"""Find a node's best Gini cut without sorting.

A cut's score is `sum(left**2) / sum(left) + sum(right**2) / sum(right)` over the class counts of
its two sides; the highest score has the lowest impurity. The first feature wins a tie.
"""

from typing import Any, NamedTuple

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.jit import inlined, inner
from cohortlens.kernels.lanes import (
    LANES,
    TILE,
    equal_bits,
    if_less,
    lane_at,
    largest,
    load,
    load_tile,
    lowest_bit,
    repeated,
    splat,
)

# Up to this many rows, comparing all pairs in vectors beats walking the ranks.
SMALL_NODE = 64
NO_CUT = np.float32(0)
_LOW_HALF = 0xFFFFFFFF


class RankedTable(NamedTuple):
    """Training rows, with each feature ranked once for all the trees grown on them."""

    values: Floats  # float32 (n_features, n_rows); missing is +inf
    ranks: Ints  # uint32 (n_features, n_rows); equal values share a rank
    levels: Floats  # float32 (n_features, n_rows): the value of each rank
    n_levels: Ints  # (n_features,)
    labels: Ints  # uint32 (n_rows,)
    n_classes: int


class CutSpace(NamedTuple):
    """The node being split, and scratch arrays. `tally` and `seen` are left all zero."""

    rows: Ints  # uint32: each node is a range of this, grouped by class
    count: Ints  # per training row: how often the bootstrap drew it
    class_stop: Ints  # where each class ends, counted from the node's start
    class_count: Ints  # draws per class in the node
    tile: Floats  # (SMALL_NODE, TILE) values, flat
    weight: Floats  # per row of the node
    packed: Ints  # per row of the node: its count, and again in the high half if of class 0
    tally: Ints  # per rank
    seen: Ints  # one bit per rank
    present: Ints  # the ranks in the node, ascending
    below: Ints  # int32 (n_classes, n_rows + LANES), flat: running counts, all classes first


def cut_space(n_rows: int, n_classes: int) -> CutSpace:
    """Allocate the scratch arrays for one thread."""
    return CutSpace(
        rows=np.zeros(n_rows + 1, np.uint32),
        count=np.zeros(n_rows, np.int32),
        class_stop=np.zeros(n_classes, np.int64),
        class_count=np.zeros(n_classes, np.int64),
        tile=np.zeros(SMALL_NODE * TILE + LANES, np.float32),
        weight=np.zeros(SMALL_NODE, np.float32),
        packed=np.zeros(n_rows + 3, np.int64),
        tally=np.zeros(n_rows, np.int64),
        seen=np.zeros(n_rows // 64 + 1, np.uint64),
        present=np.zeros(n_rows + LANES, np.int32),
        below=np.zeros(n_classes * (n_rows + LANES), np.int32),
    )


@inner
def _score(left_squares: Any, right_squares: Any, left: Any, total: Any) -> Any:
    right = total - left
    score = (left_squares * right + right_squares * left) / (left * right)
    return if_less(left, total, score, NO_CUT)


@inner
def _cut_by_pairs(
    table: RankedTable, space: CutSpace, rows: Ints, features: Ints, total: int
) -> tuple[Any, int, Any]:
    """Try every row's value as the cut, for up to `TILE` features and four rows at a time."""
    tile, size = space.tile, rows.size
    for place in range((size + 3) // 4 * LANES):
        tile[place] = np.inf  # spare lanes put every row on the left, which is no cut
    for lane in range(features.size):
        column = table.values[features[lane]]
        for place in range(size):
            tile[np.uint64(place * TILE + lane)] = column[rows[place]]
    for place in range(size):
        space.weight[place] = space.count[rows[place]]

    zero = splat(0)
    best, best_cut = zero, zero
    for offset in range(0, size * TILE, LANES):
        cut = load(tile, offset)
        left, left_squares, right_squares = zero, zero, zero
        first = 0
        for label in range(table.n_classes):
            above = zero
            for place in range(first, space.class_stop[label]):
                values = repeated(load_tile(tile, place * TILE))
                above = above + if_less(cut, values, space.weight[np.uint64(place)], 0)
            first = space.class_stop[label]
            below = space.class_count[label] - above
            left = left + below
            left_squares = left_squares + below * below
            right_squares = right_squares + above * above
        score = _score(left_squares, right_squares, left, total)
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
        space.present[place] = ranks[rows[place]]
    for place in range(rows.size, rows.size + 3):
        space.present[place], space.packed[place] = space.present[0], 0
    for first in range(0, rows.size, 4):
        four = space.present[first : first + 4]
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
        bits = seen[word]
        seen[word] = 0
        while bits:
            rank = np.uint64(word * 64 + lowest_bit(bits))
            bits &= bits - np.uint64(1)
            running += tally[rank]
            tally[rank] = 0
            space.present[np.uint64(found)] = rank
            below[np.uint64(found)] = running & _LOW_HALF
            below[np.uint64(stride + found)] = running >> 32
            found += 1

    for label in range(1, table.n_classes - 1):  # the last class is what the others leave
        for row in rows[space.class_stop[label - 1] : space.class_stop[label]]:
            tally[ranks[row]] += space.count[row]
        running = 0
        for place in range(found):
            rank = np.uint64(space.present[place])
            running += tally[rank]
            tally[rank] = 0
            below[np.uint64((label + 1) * stride + place)] = running
    return found


@inner
def _cut_by_ranks(
    table: RankedTable, space: CutSpace, rows: Ints, feature: int, total: int
) -> tuple[Any, int, Any]:
    """Score the cut after each of one feature's values in the node."""
    found = _count_below_each_rank(table, space, rows, feature)
    for place in range(LANES):
        space.below[np.uint64(found + place)] = total  # spare lanes hold no cut

    zero = splat(0)
    best, best_rank = zero, zero
    for offset in range(0, found - 1, LANES):
        left = load(space.below, offset)
        rest, left_squares, right_squares = left, zero, zero
        for label in range(table.n_classes):
            below = rest
            if label < table.n_classes - 1:
                below = load(space.below, (label + 1) * space.present.size + offset)
            above = space.class_count[label] - below
            rest = rest - below
            left_squares = left_squares + below * below
            right_squares = right_squares + above * above
        score = _score(left_squares, right_squares, left, total)
        best_rank = if_less(best, score, load(space.present, offset), best_rank)
        best = if_less(best, score, score, best)

    top = largest(best)
    rank = lane_at(best_rank, lowest_bit(equal_bits(best, top)))
    return top, feature, table.levels[feature, np.int64(rank)]


@inner
def count_classes(table: RankedTable, space: CutSpace, rows: Ints) -> tuple[int, bool]:
    """Fill `class_stop` and `class_count`. Return the node's draws, and whether it is pure."""
    total, n_present, place = 0, 0, 0
    for label in range(table.n_classes):
        count = 0
        while place < rows.size and table.labels[rows[np.uint64(place)]] == label:
            count += space.count[rows[np.uint64(place)]]
            place += 1
        space.class_stop[label], space.class_count[label] = place, count
        total += count
        n_present += count > 0
    return total, n_present < 2


@inlined
def best_cut(
    table: RankedTable, space: CutSpace, rows: Ints, features: Ints, total: int
) -> tuple[Any, int, Any]:
    """Return the best score among `features`, its feature, and the largest value on its left.

    The score is `NO_CUT` if all of them are constant in the node. Call `count_classes` first.
    """
    small = rows.size <= SMALL_NODE
    if not small:
        for place in range(rows.size):
            count = np.int64(space.count[rows[place]])
            space.packed[place] = count + (count << 32) * (place < space.class_stop[0])
    best = (NO_CUT, np.int64(0), np.float32(0))
    for first in range(0, features.size, TILE if small else 1):
        if small:
            found = _cut_by_pairs(table, space, rows, features[first : first + TILE], total)
        else:
            found = _cut_by_ranks(table, space, rows, features[first], total)
        if found[0] > best[0]:
            best = found  # type: ignore[assignment]
    return best  # type: ignore[return-value]
