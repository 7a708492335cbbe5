"""Keep the leaves' tables of a background, so that a row costs a few look-ups per leaf."""

from typing import NamedTuple

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.kernels.jit import kernel
from cohortlens.kernels.lanes import TILE
from cohortlens.kernels.leaf_games import Leaf, LeafSpace, fill_tables
from cohortlens.kernels.paths import Paths
from cohortlens.kernels.trees import LEAF, Trees, goes_left


class StoredTables(NamedTuple):
    """The tables Q and R of `leaf_games`, for every leaf of some trees."""

    splits: Ints  # uint32: their other nodes, parents first
    leaves: Ints  # uint32, ordered by their number of players, which makes loops predictable
    place_of: Ints  # uint32, per node: its place in `leaves`
    starts: Ints  # uint32, per leaf and one more: where Q starts in `tables`. R follows it
    tables: Floats
    players: Ints  # uint32 (n_leaves, bits)


def blank_tables(trees: Trees, paths: Paths, chosen: Bools) -> StoredTables:
    """Allocate for the `chosen` trees. A walk with no rows then fills the tables."""
    nodes = np.flatnonzero(np.append(chosen, False)[paths.tree] & ~paths.silent).astype(np.uint32)
    splits, leaves = nodes[trees.feature[nodes] != LEAF], nodes[trees.feature[nodes] == LEAF]
    leaves = leaves[np.argsort(paths.above[leaves], kind="stable")]
    place_of = np.zeros(trees.feature.size, np.uint32)
    place_of[leaves] = np.arange(leaves.size)
    sizes = 2 * np.maximum(TILE, 1 << paths.above[leaves])
    starts = np.append(0, sizes).cumsum().astype(np.uint32)
    players = np.zeros((leaves.size, paths.above[leaves].max(initial=0)), np.uint32)
    return StoredTables(splits, leaves, place_of, starts, np.empty(starts[-1]), players)


def store_leaf(stored: StoredTables, leaf: Leaf, space: LeafSpace) -> None:
    place = stored.place_of[leaf.node]
    own = stored.tables[stored.starts[place] : stored.starts[place + 1]]
    half = own.size // 2
    fill_tables(leaf.fails[0], leaf.players.size, space, own[:half], own[half:])
    for bit in range(leaf.players.size):
        stored.players[place, bit] = leaf.players[bit]


@kernel
def add_from_tables(
    trees: Trees, paths: Paths, stored: StoredTables, columns: Floats, sums: Floats
) -> None:
    """Add to `sums` (n_outputs, n_players, n_rows)."""
    fails = np.empty(trees.feature.size, np.uint32)
    for root in trees.roots:
        fails[root] = 0
    for row in range(columns.shape[1]):
        for node in stored.splits:
            left = goes_left(trees, node, columns[np.uint32(trees.feature[node]), row])
            above, bit = fails[node], paths.bit[node]
            fails[np.uint32(trees.left[node])] = above | np.uint32(not left) << bit
            fails[np.uint32(trees.right[node])] = above | np.uint32(left) << bit
        for place in range(stored.leaves.size):
            node, start = stored.leaves[place], stored.starts[place]
            n_players, players = paths.above[node], stored.players[place]
            passes = np.uint32((1 << n_players) - 1) & ~fails[node]
            joining = stored.tables[start + passes]
            both = stored.tables[(start + stored.starts[place + 1]) >> np.uint32(1) :]
            for column in range(sums.shape[0]):
                value = trees.value[node, column]
                for bit in range(n_players if value else 0):
                    share = joining - both[passes & ~np.uint32(1 << bit)]
                    sums[column, players[bit], row] += value * share
