"""Credit a leaf to the rows that are still live at it (see `reach`)."""

from math import ceil
from typing import NamedTuple

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.jit import inner
from cohortlens.kernels.lanes import TILE, count_bits, load_doubles, lowest_bit, store
from cohortlens.kernels.leaf_games import WORD, Leaf, LeafSpace
from cohortlens.kernels.leaf_interactions import Interactions, credit_partners
from cohortlens.kernels.paths import Paths

MASK = 64
PARTNERS = 2 * MASK  # background rows go down a tree this many at a time
_GROUP = 2 * TILE  # bits whose credit is computed at once
_HASH_BITS = 12
_BITS_OF_BYTES = (np.arange(256)[:, None] >> np.arange(TILE) & 1).astype(float).ravel()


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
    owed: Floats  # (n_outputs, groups, n_rows * _GROUP)
    n_owed: Ints  # per output: bits from this one on are owed nothing
    per_player: Floats  # [a, b]: what each of a partner's b fails earns, if the row has a
    bits_of_bytes: Floats
    n_fails: Ints  # uint32, per partner
    seen: Ints  # uint32, by a pattern's hash: the kind that may have it
    kinds: Ints  # uint32 (3, n_rows + 1): each kind's pattern and first place; each place's kind
    shares: Floats  # (kinds * _GROUP,)


def path_values_for(sums: Floats, space: LeafSpace) -> PathValues:
    """Allocate for one thread."""
    (n_outputs, _, n_rows), n_bits = sums.shape, len(space.orders)
    return PathValues(
        sums,
        owed=np.zeros((n_outputs, ceil(n_bits / _GROUP), n_rows * _GROUP)),
        n_owed=np.zeros(n_outputs, np.int64),
        per_player=space.orders / np.maximum(1, np.arange(n_bits)),
        bits_of_bytes=_BITS_OF_BYTES,
        n_fails=np.zeros(PARTNERS, np.uint32),
        seen=np.zeros(1 << _HASH_BITS, np.uint32),
        kinds=np.zeros((3, n_rows + 1), np.uint32),
        shares=np.zeros(n_rows * _GROUP),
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
def _list_partners(masks: Ints, place: int, start: int, partners: Ints) -> int:
    count = 0
    for half in range(2):
        mask = np.int64(masks[half, place])
        while mask:
            partners[count] = start + half * MASK + lowest_bit(mask)
            mask &= mask - 1
            count += 1
    return count


@inner
def _share_out(
    values: PathValues, leaf: Leaf, space: LeafSpace, place: int, masks: Ints, group: int, kind: int
) -> None:
    """Find what one group of bits earns for a row, as `leaf_games` does pair by pair."""
    own = 0
    for word in leaf.fails:
        own += count_bits(np.int64(word[place]))
    chances, per_player, bits = space.orders[own], values.per_player[own], values.bits_of_bytes
    fails, shift = leaf.fails[group * _GROUP // WORD], group * _GROUP % WORD
    theirs = fails[values.sums.shape[2] :]
    first, second, blame = load_doubles(bits, 0), load_doubles(bits, 0), 0.0
    low, high = np.int64(masks[0, place]), np.int64(masks[1, place])
    while low | high:  # one loop for both halves, since its end is hard to predict
        other = np.uint64(lowest_bit(low if low else high) + (0 if low else MASK))
        low, high = low & (low - 1), high & (high - (low == 0))
        pattern, count = theirs[other] >> shift, values.n_fails[other]
        blame += chances[count]
        first = first + per_player[count] * load_doubles(bits, (pattern & 255) * TILE)
        second = second + per_player[count] * load_doubles(bits, (pattern >> TILE & 255) * TILE)
    pattern, blame = fails[place] >> shift, blame * values.per_player[0, own]  # which is 1 / own
    first = first - blame * load_doubles(bits, (pattern & 255) * TILE)
    second = second - blame * load_doubles(bits, (pattern >> TILE & 255) * TILE)
    store(values.shares, kind * _GROUP, first)
    store(values.shares, kind * _GROUP + TILE, second)


def credit_live_values(
    values: PathValues, leaf: Leaf, space: LeafSpace, live: Live, depth: int
) -> None:
    rows, n_players = live.rows[depth, : live.counts[depth]], leaf.players.size
    for word in range(leaf.fails.shape[0]):
        theirs = leaf.fails[word, values.sums.shape[2] :]
        for other in range(theirs.size):
            so_far = values.n_fails[other] if word else np.uint32(0)
            values.n_fails[other] = so_far + count_bits(np.int64(theirs[other]))
    n_kinds, firsts, kind_of = (
        _sort_into_kinds(values, leaf, rows.size),
        values.kinds[1],
        values.kinds[2],
    )
    for group in range((n_players - 1) // _GROUP + 1):
        for kind in range(n_kinds):
            _share_out(values, leaf, space, firsts[kind], live.masks[depth], group, kind)
        for column in range(leaf.value.size):
            value, owed = leaf.value[column], values.owed[column, group]
            if value == 0:
                continue
            values.n_owed[column] = max(values.n_owed[column], n_players)
            for place in range(rows.size):
                for start in (0, TILE):
                    share = load_doubles(values.shares, kind_of[place] * _GROUP + start)
                    target = rows[place] * _GROUP + start
                    store(owed, target, load_doubles(owed, target) + value * share)


def settle_values(values: PathValues, live: Live, depth: int, bit: int, player: int) -> None:
    """Pay the player who has the path's last bit."""
    for column in range(values.n_owed.size):
        if values.n_owed[column] > bit:
            values.n_owed[column] = bit
            owed, sums = (
                values.owed[column, bit // _GROUP, bit % _GROUP :],
                values.sums[column, player],
            )
            for row in live.rows[depth, : live.counts[depth]]:
                sums[row] += owed[row * np.uint32(_GROUP)]
                owed[row * np.uint32(_GROUP)] = 0


def credit_live_interactions(
    pairs: Interactions, leaf: Leaf, space: LeafSpace, live: Live, depth: int
) -> None:
    for place in range(live.counts[depth]):
        count = _list_partners(live.masks[depth], place, pairs.sums.shape[2], space.partners)
        credit_partners(pairs, leaf, space, place, live.rows[depth, place], space.partners[:count])


def settle_nothing(pairs: Interactions, live: Live, depth: int, bit: int, player: int) -> None:
    """Interactions are paid at each leaf."""
