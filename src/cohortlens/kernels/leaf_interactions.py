"""The Shapley interaction index of each pair of players in one leaf's game (see `leaf_games`)."""

from typing import Any, NamedTuple

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.jit import inner, lean_kernel
from cohortlens.kernels.lanes import TILE, count_bits, lowest_bit
from cohortlens.kernels.leaf_games import (
    WORD,
    Leaf,
    LeafSpace,
    count_within,
    find_partners,
    suits_tables,
    sum_over_subsets,
)


class Interactions(NamedTuple):
    """The indices of the wanted pairs, summed over the background, and scratch arrays."""

    sums: Floats  # (pairs, n_outputs, n_rows)
    place_of: Ints  # per player: their place among those wanted, or -1
    pair_of: Ints  # int32 [higher place, lower place]: one more than the pair's place in `sums`
    n_pairs: Ints  # (1,). Pairs are given a place when first met, since most never share a path
    singles: Floats  # (bits, n_rows)
    together: Floats  # (bits, bits), all zero between leaves
    lists: Ints  # (2, bits)


def interactions_for(sums: Floats, place_of: Ints, most_players: int) -> Interactions:
    """Allocate for one thread, and for paths that test up to `most_players`."""
    return Interactions(
        sums,
        place_of,
        pair_of=np.zeros((place_of.max() + 1,) * 2, np.int32),
        n_pairs=np.zeros(1, np.int32),
        singles=np.empty((most_players, sums.shape[2])),
        together=np.zeros((most_players, most_players)),
        lists=np.zeros((2, most_players), np.int64),
    )


@inner
def place_of_pair(pairs: Interactions, first: int, second: int) -> int:
    """Return the place in `sums` of these players, or -1 if one is not wanted."""
    one, other = pairs.place_of[first], pairs.place_of[second]
    if min(one, other) < 0:
        return -1
    higher, lower = np.uint64(max(one, other)), np.uint64(min(one, other))
    if pairs.pair_of[higher, lower] == 0:
        pairs.n_pairs[0] += 1
        pairs.pair_of[higher, lower] = pairs.n_pairs[0]
    return pairs.pair_of[higher, lower] - 1  # type: ignore[no-any-return]


@inner
def _weight(orders: Floats, before: int, after: int) -> float:
    """Return the chance that a merged pair comes after some given players and before others."""
    return float(orders[before, after] / (before + after + 1)) if min(before, after) >= 0 else 0.0


@inner
def _credit_by_tables(pairs: Interactions, leaf: Leaf, space: LeafSpace) -> None:
    """Give i and j, for a row that passes U, A(U) - B(U - i) - B(U - j) + C(U - i - j).

    The tables sum Z(S) over subsets, with the weights w(|S| - 2), w(|S| - 2) + w(|S| - 1), and
    w(|S| - 2) + 2 w(|S| - 1) + w(|S|), where w is the index's weight of a coalition's size.
    """
    n_players, n_rows, fails = leaf.players.size, pairs.sums.shape[2], leaf.fails[0]
    size, weight = max(TILE, 1 << n_players), space.scratch
    whole, less_one = space.tables[0, :size], space.tables[1, :size]
    less_two = space.tables[2, :size]
    count_within(fails[n_rows:], n_players, less_two)
    for members in range(n_players + 4):
        weight[members] = _weight(space.orders, members - 2, n_players - members)
    for subset in range(size):
        near, count = weight[count_bits(subset) :], less_two[subset]
        whole[subset] = count * near[0]
        less_one[subset] = count * (near[0] + near[1])
        less_two[subset] = count * (near[0] + 2 * near[1] + near[2])
    for table in range(3):
        sum_over_subsets(space.tables[table, :size], n_players)

    everyone = np.uint32((1 << n_players) - 1)
    for first in range(n_players):
        mine, without = pairs.singles[first], everyone & ~np.uint32(1 << first)
        for row in range(n_rows):
            mine[row] = whole[everyone & ~fails[row]] / 2 - less_one[without & ~fails[row]]
        for second in range(first):
            pair = place_of_pair(pairs, leaf.players[first], leaf.players[second])
            theirs, others = pairs.singles[second], without & ~np.uint32(1 << second)
            for column in range(leaf.value.size if pair >= 0 else 0):
                value, credit = leaf.value[column], pairs.sums[pair, column]
                for row in range(n_rows if value else 0):
                    credit[row] += value * (
                        mine[row] + theirs[row] + less_two[others & ~fails[row]]
                    )


@inner
def _list_bits(word: Any, first: int, found: Ints, count: int) -> int:
    while word:
        found[count] = first + lowest_bit(word)
        word &= word - 1
        count += 1
    return count


@inner
def _list_fails(fails: Ints, row: int, found: Ints) -> int:
    count = 0
    for word in range(fails.shape[0]):
        count = _list_bits(np.int64(fails[word, row]), word * WORD, found, count)
    return count


@inner
def _pay(pairs: Interactions, leaf: Leaf, row: int, first: int, second: int, index: float) -> None:
    pair = place_of_pair(pairs, leaf.players[first], leaf.players[second])
    if pair >= 0:
        for column in range(leaf.value.size):
            pairs.sums[pair, column, row] += leaf.value[column] * index


@inner
def _credit_partners(
    pairs: Interactions, leaf: Leaf, space: LeafSpace, row: int, partners: Ints
) -> None:
    """Credit `row`, given the background rows with which it reaches the leaf.

    The players that a partner fails must be present, and those that the row fails absent. Two of
    one kind interact positively, and one of each negatively.
    """
    own, theirs, together = pairs.lists[0], pairs.lists[1], pairs.together
    n_own, both_absent = _list_fails(leaf.fails, row, own), 0.0
    for other in partners:
        n_theirs = _list_fails(leaf.fails, other, theirs)
        both_absent += _weight(space.orders, n_theirs, n_own - 2)
        both_present = _weight(space.orders, n_theirs - 2, n_own)
        mixed = _weight(space.orders, n_theirs - 1, n_own - 1)
        for place in range(n_theirs):
            with_this = together[theirs[place]]
            with_this[theirs[place]] -= mixed  # the same with each of the row's own
            for earlier in theirs[:place]:
                with_this[earlier] += both_present
    n_theirs = 0
    for word in range(leaf.fails.shape[0]):
        any_fail = 0
        for other in partners:
            any_fail |= np.int64(leaf.fails[word, other])
        n_theirs = _list_bits(any_fail, word * WORD, theirs, n_theirs)
    for place in range(n_theirs):
        bit = theirs[place]
        for absent in own[:n_own]:
            _pay(pairs, leaf, row, bit, absent, together[bit, bit])
        together[bit, bit] = 0
        for earlier in theirs[:place]:
            _pay(pairs, leaf, row, bit, earlier, together[bit, earlier])
            together[bit, earlier] = 0
    for place in range(n_own):
        for earlier in own[:place]:
            _pay(pairs, leaf, row, own[place], earlier, both_absent)


def credit_interactions(pairs: Interactions, leaf: Leaf, space: LeafSpace) -> None:
    """Add the leaf's indices, in the cheaper way."""
    n_rows = pairs.sums.shape[2]
    if leaf.players.size < 2:
        return
    if suits_tables(leaf, n_rows, 4):
        _credit_by_tables(pairs, leaf, space)
        return
    for row in range(n_rows):
        count = find_partners(leaf.fails, row, n_rows, space.partners)
        if count:
            _credit_partners(pairs, leaf, space, row, space.partners[:count])


@lean_kernel
def spread_pairs(pairs: Ints, indices: Floats, halves: Floats, first_row: int) -> None:
    """Add `indices` (n_pairs, n_outputs, n_rows) to `halves` (players, players, n_outputs, rows).

    Half goes to each of the pair's two cells, and is taken from both players' diagonal cells.
    """
    for pair in range(len(indices)):
        for column in range(indices.shape[1]):
            for side in range(2):
                one, other, index = pairs[side, pair], pairs[1 - side, pair], indices[pair, column]
                shared = halves[one, other, column, first_row:]
                alone = halves[one, one, column, first_row:]
                for row in range(index.size):
                    shared[row] += index[row] / 2
                    alone[row] -= index[row] / 2
