"""Number the players along each path of a tree, as every way of explaining it needs."""

from typing import NamedTuple

import numpy as np

from cohortlens.arrays import Bools, Ints
from cohortlens.kernels.jit import kernel
from cohortlens.kernels.trees import LEAF, Trees

LONG_PATH = 33  # paths with more players are counted with those that have this many


class Paths(NamedTuple):
    """A path gives each player a bit when it first tests them. The first four are per node."""

    above: Ints  # int32: how many players are tested on the way to the node
    bit: Ints  # int32: that of the node's own player, which is new if this equals `above`
    silent: Bools  # whether it is a leaf that can earn no credit
    tree: Ints  # int32: the place of its root, or -1 if no root leads to it
    player_of: Ints  # per feature. Those with one player are switched together
    leaves: Ints  # [tree, D] counts the leaves that are not silent, with D players above them
    depth: int  # the most tests on a path
    most_players: int  # on a path


@kernel
def survey(trees: Trees, player_of: Ints) -> Paths:
    """Walk every tree once. `player_of` must cover the features that they use."""
    n_nodes, n_players = trees.feature.size, player_of.max() + 1
    above, bits = np.zeros(n_nodes, np.int32), np.zeros(n_nodes, np.int32)
    silent, tree_of = np.zeros(n_nodes, np.bool_), np.zeros(n_nodes, np.int32)
    for node in range(n_nodes):
        tree_of[node] = -1
    leaves = np.zeros((trees.roots.size, LONG_PATH + 1), np.int64)
    bit_of, players = np.zeros(n_players, np.int32), np.zeros(n_players, np.int32)
    stack, deepest, most = np.empty((n_nodes + 1, 2), np.int32), 0, 0
    for tree in range(trees.roots.size):
        stack[0, 0], stack[0, 1], waiting = trees.roots[tree], 0, 1
        while waiting:
            waiting -= 1
            node, depth = stack[waiting, 0], stack[waiting, 1]
            known, tree_of[node] = above[node], tree
            if trees.feature[node] == LEAF:
                counts = False
                for value in trees.value[node]:
                    counts |= value != 0
                silent[node] = not (counts and depth)
                leaves[tree, min(known, LONG_PATH)] += not silent[node]
                deepest, most = max(deepest, depth), max(most, known)
                continue
            player = player_of[trees.feature[node]]
            bit = bit_of[player]  # which may be left over from another path
            bit = bit if (bit < known) & (players[bit] == player) else known
            bits[node], bit_of[player], players[bit] = bit, bit, player
            for child in (trees.left[node], trees.right[node]):
                stack[waiting, 0], stack[waiting, 1] = child, depth + 1
                above[child] = max(known, bit + 1)
                waiting += 1
    return Paths(above, bits, silent, tree_of, player_of, leaves, deepest, most)
