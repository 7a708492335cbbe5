"""Credit a leaf to the rows that are still live at it (see `reach`)."""

from math import ceil
from typing import Any, NamedTuple

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.jit import inner
from cohortlens.kernels.lanes import (
    TILE,
    aligned_zeros,
    count_bits,
    load_doubles,
    lowest_bit,
    store,
)
from cohortlens.kernels.leaf_games import MASK, WORD, Leaf, LeafSpace, chances_per_fail
from cohortlens.kernels.paths import Paths

PARTNERS = 2 * MASK  # background rows go down a tree this many at a time
GROUP = 2 * TILE  # bits whose credit is computed at once
_HASH_BITS = 12
BITS_OF_BYTES = aligned_zeros(256, TILE)
BITS_OF_BYTES[:] = np.arange(256)[:, None] >> np.arange(TILE) & 1


class Live(NamedTuple):
    """At each depth of the path, the rows that have a partner. `Walk.fails` follows their order."""

    counts: Ints
    rows: Ints  # uint32 (depth, n_rows)
    masks: Ints  # uint64 (depth, 2, n_rows): a bit per partner
    values: Floats  # float32 (depth, n_rows): of the feature that is tested there


def live_for(paths: Paths, n_rows: int) -> Live:
    """Allocate for one thread."""
    levels = paths.depth + 1
    return Live(
        counts=np.zeros(levels, np.int64),
        rows=np.empty((levels, n_rows), np.uint32),
        masks=np.empty((levels, 2, n_rows), np.uint64),
        values=np.empty((levels, n_rows), np.float32),
    )


class PathValues(NamedTuple):
    """SHAP values. Credit is kept by the path's bits, and paid when a player leaves the path."""

    sums: Floats  # (n_outputs, n_players, n_rows)
    owed: Floats  # (n_outputs, groups, n_rows * GROUP)
    n_owed: Ints  # per output: bits from this one on are owed nothing
    per_player: Floats  # see `chances_per_fail`
    bits_of_bytes: Floats
    n_fails: Ints  # uint32, per partner, if the path has several words of bits
    seen: Ints  # uint32, by a pattern's hash: the kind that may have it
    kinds: Ints  # uint32 (3, n_rows + 1): each kind's pattern and first place; each place's kind
    shares: Floats  # (kinds * GROUP,)


def path_values_for(sums: Floats, space: LeafSpace) -> PathValues:
    """Allocate for one thread."""
    (n_outputs, _, n_rows), n_bits = sums.shape, len(space.orders)
    return PathValues(
        sums,
        owed=aligned_zeros(n_outputs, ceil(n_bits / GROUP), n_rows * GROUP),
        n_owed=np.zeros(n_outputs, np.int64),
        per_player=chances_per_fail(n_bits - 1),
        bits_of_bytes=BITS_OF_BYTES,
        n_fails=np.zeros(PARTNERS, np.uint32),
        seen=np.zeros(1 << _HASH_BITS, np.uint32),
        kinds=np.zeros((3, n_rows + 1), np.uint32),
        shares=aligned_zeros(n_rows * GROUP),
    )


@inner
def _sort_into_kinds(values: PathValues, leaf: Leaf, n_live: int) -> int:
    """Count the kinds of rows. Those of a kind have one pattern, and so earn the same."""
    patterns, firsts, kind_of = values.kinds[0], values.kinds[1], values.kinds[2]
    fails, is_whole, count = leaf.fails[0], leaf.fails.shape[0] == 1, np.uint32(0)
    for place in range(n_live):
        pattern = fails[place]
        key = np.uint32(pattern * np.uint32(0x9E3779B1)) >> np.uint32(WORD - _HASH_BITS)
        earlier = values.seen[key]  # which may be left over from another leaf
        is_known = is_whole & (earlier < count) & (patterns[earlier] == pattern)
        patterns[count], firsts[count] = pattern, place
        kind_of[place] = values.seen[key] = earlier if is_known else count
        count = np.uint32(count + np.uint32(not is_known))
    return np.int64(count)  # type: ignore[return-value]


@inner
def count_fails(fails: Ints, place: Any) -> Any:
    count, word = count_bits(np.int64(fails[0, place])), 1
    while word < fails.shape[0]:
        count += count_bits(np.int64(fails[word, place]))
        word += 1
    return np.uint64(count)


@inner
def as_vectors(bits_of_bytes: Floats, pattern: Any) -> tuple[Any, Any]:
    """Return a pattern's lowest `GROUP` bits as ones and zeros."""
    first, second = (pattern & 255) * TILE, (pattern >> TILE & 255) * TILE
    return load_doubles(bits_of_bytes, first), load_doubles(bits_of_bytes, second)


@inner
def _share_out(
    values: PathValues, leaf: Leaf, space: LeafSpace, place: int, masks: Ints, group: int, kind: int
) -> None:
    """Find what one group of bits earns for a row, as `leaf_games` does pair by pair."""
    own = count_fails(leaf.fails, place)
    chances, per_player, bits = space.orders[own], values.per_player[own], values.bits_of_bytes
    fails, shift = leaf.fails[group * GROUP // WORD], group * GROUP % WORD
    (first, second), blame, partners = as_vectors(bits, 0), 0.0, fails[values.sums.shape[2] :]
    low, high = np.int64(masks[0, place]), np.int64(masks[1, place])
    while low | high:  # one loop for both halves, since its end is hard to predict
        other = np.uint64(lowest_bit(low if low else high) + (0 if low else MASK))
        low, high = low & (low - 1), high & (high - (low == 0))
        pattern = np.int64(partners[other])
        count = np.uint32(count_bits(pattern)) if len(leaf.fails) == 1 else values.n_fails[other]
        theirs = as_vectors(bits, pattern >> shift)
        blame += chances[count]
        first = first + per_player[count] * theirs[0]
        second = second + per_player[count] * theirs[1]
    blame *= values.per_player[0, own]  # which is 1 / own
    mine = as_vectors(bits, fails[place] >> shift)
    store(values.shares, kind * GROUP, first - blame * mine[0])
    store(values.shares, kind * GROUP + TILE, second - blame * mine[1])


def credit_live_values(
    values: PathValues, leaf: Leaf, space: LeafSpace, live: Live, depth: int
) -> None:
    rows, n_players = live.rows[depth, : live.counts[depth]], leaf.players.size
    if len(leaf.fails) > 1:  # count once, not for each group of bits
        for other in range(leaf.fails.shape[1] - values.sums.shape[2]):
            values.n_fails[other] = count_fails(leaf.fails, values.sums.shape[2] + other)
    n_kinds = _sort_into_kinds(values, leaf, rows.size)
    firsts, kind_of = values.kinds[1], values.kinds[2]
    for group in range((n_players - 1) // GROUP + 1):
        for kind in range(n_kinds):
            _share_out(values, leaf, space, firsts[kind], live.masks[depth], group, kind)
        for column in range(leaf.value.size):
            value, owed = leaf.value[column], values.owed[column, group]
            if value == 0:
                continue
            values.n_owed[column] = max(values.n_owed[column], n_players)
            for place in range(rows.size):
                for start in (0, TILE):
                    share = load_doubles(values.shares, kind_of[place] * GROUP + start)
                    target = rows[place] * GROUP + start
                    store(owed, target, load_doubles(owed, target) + value * share)


def settle_values(values: PathValues, live: Live, depth: int, players: Ints) -> None:
    """Pay the path's last player."""
    bit, player = players.size - 1, players[-1]
    for column in range(values.n_owed.size):
        if values.n_owed[column] > bit:
            values.n_owed[column] = bit
            owed, sums = (
                values.owed[column, bit // GROUP, bit % GROUP :],
                values.sums[column, player],
            )
            for row in live.rows[depth, : live.counts[depth]]:
                sums[row] += owed[row * np.uint32(GROUP)]
                owed[row * np.uint32(GROUP)] = 0
