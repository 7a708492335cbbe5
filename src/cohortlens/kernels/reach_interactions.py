"""Credit a leaf's interactions to the rows that are still live at it (see `reach`)."""

from math import ceil
from typing import Any, NamedTuple

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.jit import inner
from cohortlens.kernels.lanes import TILE, aligned_zeros, load_doubles, lowest_bit, store
from cohortlens.kernels.leaf_games import MASK, WORD, Leaf, LeafSpace
from cohortlens.kernels.leaf_interactions import Interactions, place_of_pair
from cohortlens.kernels.reach_credit import BITS_OF_BYTES, GROUP, Live, as_vectors, count_fails


class PathInteractions(NamedTuple):
    """Indices are kept by pairs of the path's bits, and paid when the later one leaves the path."""

    pairs: Interactions
    owed: Floats  # (n_outputs, groups, n_rows, bits * GROUP). Only earlier bits' lanes are read
    n_owed: Ints  # per output: bits from this one on are owed nothing
    weights: Floats  # [a, b]: the index of two of the row's a fails, one of each, two of the b
    bits_of_bytes: Floats


def path_interactions_for(pairs: Interactions, space: LeafSpace) -> PathInteractions:
    """Allocate for one thread."""
    (_, n_outputs, n_rows), n_bits = pairs.sums.shape, len(space.orders) - 1
    counts = np.arange(n_bits + 1)
    # The chance that a merged pair comes after some players and before others, from -2 of each.
    merged = np.pad(space.orders / (counts + counts[:, None] + 1), (2, 0))
    return PathInteractions(
        pairs,
        owed=aligned_zeros(n_outputs, ceil(n_bits / GROUP), n_rows, n_bits * GROUP),
        n_owed=np.zeros(n_outputs, np.int64),
        weights=np.stack([merged[:-2, 2:], -merged[1:-1, 1:-1], merged[2:, :-2]], axis=2),
        bits_of_bytes=BITS_OF_BYTES,
    )


@inner
def _add_to_each_fail(owed: Floats, fails: Ints, place: Any, first: Any, second: Any) -> None:
    bits, word = np.int64(fails[0, place]) & ~1, 0  # the first bit has no earlier one
    while True:
        while bits:
            target = (word * WORD + lowest_bit(bits)) * GROUP
            bits &= bits - 1
            store(owed, target, load_doubles(owed, target) + first)
            store(owed, target + TILE, load_doubles(owed, target + TILE) + second)
        word += 1
        if word >= fails.shape[0]:
            return
        bits = np.int64(fails[word, place])


@inner
def _credit_row(
    ledger: PathInteractions,
    fails: Ints,
    masks: Ints,
    place: Any,
    group: int,
    value: float,
    owed: Floats,
) -> None:
    """Add each fail's indices with one group of bits, as `leaf_interactions` does pair by pair."""
    bits, n_rows = ledger.bits_of_bytes, ledger.pairs.sums.shape[2]
    word, shift = fails[group * GROUP // WORD], group * GROUP % WORD
    weights = ledger.weights[count_fails(fails, place)]
    own_first, own_second = as_vectors(bits, word[place] >> shift)
    (first, second), both_absent = as_vectors(bits, 0), 0.0
    low, high = np.int64(masks[0, place]), np.int64(masks[1, place])
    while low | high:
        other = np.uint64(n_rows + lowest_bit(low if low else high) + (0 if low else MASK))
        low, high = low & (low - 1), high & (high - (low == 0))
        count = count_fails(fails, other)
        both_absent += value * weights[count, 0]
        mixed, both_present = value * weights[count, 1], value * weights[count, 2]
        their_first, their_second = as_vectors(bits, word[other] >> shift)
        first, second = first + mixed * their_first, second + mixed * their_second
        with_first = both_present * their_first + mixed * own_first
        with_second = both_present * their_second + mixed * own_second
        _add_to_each_fail(owed, fails, other, with_first, with_second)
    first, second = first + both_absent * own_first, second + both_absent * own_second
    _add_to_each_fail(owed, fails, place, first, second)


def credit_live_interactions(
    ledger: PathInteractions, leaf: Leaf, space: LeafSpace, live: Live, depth: int
) -> None:
    masks, n_players = live.masks[depth], leaf.players.size
    for column in range(leaf.value.size):
        value = leaf.value[column]
        if value == 0:
            continue
        ledger.n_owed[column] = max(ledger.n_owed[column], n_players)
        for group in range((n_players - 1) // GROUP + 1):
            for place in range(live.counts[depth]):
                owed = ledger.owed[column, group, live.rows[depth, place]]
                _credit_row(ledger, leaf.fails, masks, np.uint64(place), group, value, owed)


def settle_interactions(ledger: PathInteractions, live: Live, depth: int, players: Ints) -> None:
    """Pay the pairs of the path's last player."""
    bit, sums, places = players.size - 1, ledger.pairs.sums, ledger.pairs.lists[0]
    for earlier in range(bit):
        places[earlier] = place_of_pair(ledger.pairs, players[bit], players[earlier])
    for column in range(ledger.n_owed.size):
        if ledger.n_owed[column] <= bit:
            continue
        ledger.n_owed[column] = bit
        for group in range((bit + GROUP - 1) // GROUP):
            pairs = places[group * GROUP : min(bit, (group + 1) * GROUP)]
            for row in live.rows[depth, : live.counts[depth]]:
                owed = ledger.owed[column, group, row, bit * GROUP :]
                for lane in range(pairs.size):
                    if pairs[lane] >= 0:
                        sums[pairs[lane], column, row] += owed[lane]
                for start in (0, TILE):
                    store(owed, start, load_doubles(ledger.bits_of_bytes, 0))
