"""The Shapley values of one leaf, which is a small game among the D players that its path tests.

Every row has a D-bit pattern of the players whose tests it fails. A row and a background row
reach the leaf together exactly when the coalition holds all that the background row fails and
none that the row fails. So only the patterns matter, and there are two ways to sum over them.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.jit import inner
from cohortlens.kernels.lanes import TILE, count_bits, load_doubles, lowest_bit, store

WORD = 32
MASK = 64  # background rows to a mask
MOST_PLAYERS_FOR_TABLES = 18
# Adding to a few counters waits on each last addition, so vectors count their subsets sooner.
_FEW_PLAYERS, _MANY_ROWS = 3, 128


class Leaf(NamedTuple):
    """A leaf, and how each row fares on the way to it."""

    node: int
    fails: Ints  # uint32 (words, rows then background rows)
    players: Ints  # the player behind each bit
    value: Floats  # (n_outputs,)


class Values(NamedTuple):
    """SHAP values, summed over the background."""

    sums: Floats  # (n_outputs, n_players, n_rows)


class LeafSpace(NamedTuple):
    """Constants and scratch arrays."""

    orders: Floats  # see `order_chances`
    tables: Floats
    scratch: Floats
    partners: Ints
    gaps: Ints  # per row: how many of the players that it fails are missing, and so do not play


@lru_cache(maxsize=8)
def order_chances(most_players: int) -> Floats:
    """Return the table whose [a, b] is a! b! / (a + b)!."""
    counts = np.arange(most_players + 1)
    factors = np.maximum(counts, 1) / np.maximum(counts + counts[:, None], 1)
    factors[:, 0] = 1
    return np.asarray(factors.cumprod(axis=1))


@lru_cache(maxsize=8)
def chances_per_fail(most_players: int) -> Floats:
    """Return the table of what each of a partner's b fails earns, at [a, b] if the row has a."""
    return np.asarray(order_chances(most_players) / np.maximum(1, np.arange(most_players + 1)))


def leaf_space(most_players: int, n_rows: int, n_background: int) -> LeafSpace:
    """Allocate for one thread, and for paths that test up to `most_players`."""
    return LeafSpace(
        orders=order_chances(most_players),
        tables=np.empty((3, max(TILE, 1 << min(most_players, MOST_PLAYERS_FOR_TABLES)))),
        scratch=np.zeros(n_rows + most_players + 5),
        partners=np.zeros(n_background + 1, np.uint32),
        gaps=np.zeros(n_rows, np.int32),
    )


@inner
def sum_over_subsets(table: Floats, n_bits: int) -> None:
    """Replace each entry by the sum over its index's subsets. There are `TILE` or more."""
    for start in range(0, table.size, TILE):
        own = table[start : start + TILE]
        a, c, e, g = own[0], own[2], own[4], own[6]
        b, d, f, h = a + own[1], c + own[3], e + own[5], g + own[7]
        c, d, g, h = a + c, b + d, e + g, f + h
        own[1], own[2], own[3], own[4], own[5], own[6], own[7] = b, c, d, a + e, b + f, c + g, d + h
    for bit in range(3, n_bits):
        half = 1 << bit
        for count in range(table.size // (2 * TILE)):
            without = count * TILE + (count * TILE & -half)  # the next place that lacks the bit
            total = load_doubles(table, without) + load_doubles(table, without + half)
            store(table, without + half, total)


@inner
def count_within(patterns: Ints, n_players: int, table: Floats) -> None:
    """Fill `table` with Z(S), the number of these background rows that fail only within S."""
    for subset in range(table.size):
        table[subset] = 0
    if n_players <= _FEW_PLAYERS and patterns.size > _MANY_ROWS:
        for subset in range(1 << n_players):
            outside, count = np.uint32(~subset), np.int32(0)
            for row in range(patterns.size):
                count = np.int32(count + (np.uint32(patterns[row] & outside) == 0))
            table[subset] = count
        return
    for pattern in patterns:
        table[pattern] += 1
    sum_over_subsets(table, n_players)


@inner
def fill_tables(
    patterns: Ints, n_players: int, space: LeafSpace, joining: Floats, both: Floats
) -> None:
    """Fill the tables Q and R from the background's `patterns`.

    Let w be the Shapley weight of a coalition's size. For a row that passes the set U, player i
    gets Q(U) - R(U without i), where Q sums w(|S| - 1) Z(S) and R sums (w(|S| - 1) + w(|S|)) Z(S)
    over the subsets S.
    """
    count_within(patterns, n_players, both)
    weight = space.scratch
    for members in range(n_players + 4):
        inside = 1 <= members <= n_players
        weight[members] = (
            space.orders[members - 1, n_players - members] / n_players if inside else 0
        )
    for subset in range(both.size):
        members = np.uint64(count_bits(subset))
        joining[subset] = both[subset] * weight[members]
        both[subset] *= weight[members] + weight[members + np.uint64(1)]
    sum_over_subsets(joining, n_players)
    sum_over_subsets(both, n_players)


@inner
def _credit_by_tables(leaf: Leaf, space: LeafSpace, output: Floats) -> None:
    """Cost D * 2**D + background + D * rows, with no term in rows times background."""
    n_players, n_rows = leaf.players.size, output.shape[2]
    size = max(TILE, 1 << n_players)
    joining, both = space.tables[0, :size], space.tables[1, :size]
    per_row, fails = space.scratch, leaf.fails[0]
    fill_tables(fails[n_rows:], n_players, space, joining, both)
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
def find_partners(fails: Ints, row: int, n_rows: int, partners: Ints) -> int:
    """List the background rows that fail no player together with `row`, and count them."""
    mine, background, count = fails[0, row], fails[0, n_rows:], 0
    for other in range(background.size):
        partners[np.uint64(count)] = n_rows + other
        count += (background[other] & mine) == 0
    for word in fails[1:]:
        mine, kept = word[row], 0
        for other in partners[:count]:
            partners[np.uint64(kept)] = other
            kept += (word[other] & mine) == 0
        count = kept
    return count


@inner
def credit_by_pairs(leaf: Leaf, space: LeafSpace, output: Floats) -> None:
    """Cost rows * background at any depth. Few pairs reach a deep leaf, and only those do work.

    If the row fails a players and its partner b, the pair reaches the leaf with chance
    a! b! / (a + b)! in a random order of players. The b share that as credit, and the a as blame.
    """
    fails, n_rows, n_players = leaf.fails, output.shape[2], leaf.players.size
    shares, partners = space.scratch, space.partners
    for row in range(n_rows):
        n_partners = find_partners(fails, row, n_rows, partners)
        if n_partners == 0:
            continue
        own, blame = 0 - space.gaps[row], 0.0
        for word in fails:
            own += count_bits(np.int64(word[row]))
        for bit in range(n_players):
            shares[bit] = 0
        for other in partners[:n_partners]:
            theirs = 0
            for word in fails:
                theirs += count_bits(np.int64(word[other]))
            chance = space.orders[own, theirs]
            blame += chance
            for word in range(fails.shape[0]):
                bits = np.int64(fails[word, other])
                while bits:
                    shares[word * WORD + lowest_bit(bits)] += chance / theirs
                    bits &= bits - 1
        for bit in range(n_players):
            shares[bit] -= blame / max(own, 1) * (fails[bit // WORD, row] >> (bit % WORD) & 1)
        for column in range(leaf.value.size):
            for bit in range(n_players if leaf.value[column] else 0):
                output[column, leaf.players[bit], row] += leaf.value[column] * shares[bit]


@inner
def suits_tables(leaf: Leaf, n_rows: int, work_per_pair: int) -> bool:
    """Return whether tables cost less than pairing the rows."""
    size = leaf.players.size
    by_pairs = n_rows * (leaf.fails.shape[1] - n_rows) * (2 + 30 * work_per_pair * 0.75**size)
    return bool(size <= MOST_PLAYERS_FOR_TABLES and (size + 3) << size < by_pairs)


def credit_values(values: Values, leaf: Leaf, space: LeafSpace) -> None:
    """Add the leaf's values, in the cheaper way."""
    if suits_tables(leaf, values.sums.shape[2], 1):
        _credit_by_tables(leaf, space, values.sums)
    else:
        credit_by_pairs(leaf, space, values.sums)
