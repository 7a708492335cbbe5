"""Choose the cheapest way through each tree, and cut the work into parts.

Costs are formulas in nanoseconds, fitted to timings. No clock and no count of cores enters them,
so the same call always sums the same numbers in the same order.
"""

from enum import IntEnum
from math import ceil
from typing import NamedTuple

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.kernels.lanes import TILE
from cohortlens.kernels.leaf_games import MASK, MOST_PLAYERS_FOR_TABLES, WORD
from cohortlens.kernels.paths import LONG_PATH, Paths
from cohortlens.kernels.reach_credit import PARTNERS

_PLAYERS = np.arange(LONG_PATH + 1)  # on the way to a leaf
_TABLE_SIZE = np.where(_PLAYERS <= MOST_PLAYERS_FOR_TABLES, 2.0**_PLAYERS, 1e18)
_PART = 2e7  # long enough to hide the cost of a call, short enough to share out evenly
_LONGEST_PART = 1e9  # keeps a compiled call short enough to interrupt
_WORTH_COMPILING = 1e6  # a smaller saving does not call on a second kernel
_MOST_STORED_BYTES = 2**27


class Route(IntEnum):
    EVERY_LEAF = 0
    WITHIN_REACH = 1
    ROW_BY_ROW = 2
    STORED_TABLES = 3


_BY_PAIRS = (Route.WITHIN_REACH, Route.ROW_BY_ROW)


class Part(NamedTuple):
    """Some trees, against some of the background."""

    route: Route
    trees: Ints
    background: slice


def _at_every_leaf(paths: Paths, n_rows: int, n_background: int, pairwise: bool) -> Floats:
    words = paths.most_players // WORD + 1
    credits = _PLAYERS * (_PLAYERS + 3) / 2 if pairwise else _PLAYERS + 1
    tables = (_PLAYERS + 3) * _TABLE_SIZE / 6 + 0.8 * n_background + 0.55 * credits * n_rows
    per_pair = 0.55 + (40 if pairwise else 8) * 0.75**_PLAYERS
    pairs = n_rows * (4 + n_background * per_pair)
    per_leaf = 200 + 0.25 * words * (n_rows + n_background) + np.minimum(tables, pairs)
    return np.asarray(paths.leaves @ per_leaf)


def _reached(paths: Paths) -> tuple[Ints, Floats]:
    """Return each tree's leaves, and the share of them that one pair of rows tends to reach."""
    n_leaves = np.maximum(1, paths.leaves.sum(axis=1))
    return n_leaves, np.minimum(1, 1.5 * n_leaves**-0.62)


def _row_by_row(paths: Paths, n_rows: int, n_background: int) -> Floats:
    (n_leaves, reached), n_rounds = _reached(paths), ceil(n_background / MASK)
    per_leaf = 170 * np.minimum(1, reached * (n_background / n_rounds) ** 0.65)
    return np.asarray(n_rows * n_rounds * n_leaves * per_leaf)


def _within_reach(paths: Paths, n_rows: int, n_background: int, pairwise: bool) -> Floats:
    (n_leaves, reached), n_rounds = _reached(paths), ceil(n_background / PARTNERS)
    partners = n_background / n_rounds
    live = n_rows * np.minimum(1, reached * partners**0.65)  # rows, at a leaf
    per_leaf = 400 * np.minimum(1, 3 * live) + 26 * live
    if pairwise:
        per_leaf += 60 * live + 15 * n_rows * partners * reached
    return np.asarray(n_rounds * n_leaves * per_leaf)


def worth_storing(paths: Paths) -> Bools:
    """Return the trees whose tables fit in memory, taking the smallest first."""
    sizes = paths.leaves @ (16 * np.maximum(TILE, _TABLE_SIZE))
    order = np.argsort(sizes, kind="stable")
    chosen = np.zeros(sizes.size, bool)
    chosen[order] = sizes[order].cumsum() <= _MOST_STORED_BYTES
    return chosen


def plan(
    paths: Paths,
    n_rows: int,
    n_background: int,
    overhead: float,
    stored: Bools | None = None,
    pairwise: bool = False,
) -> list[list[Part]]:
    """Return the parts of each block. Every block costs `overhead`, to read rows and add sums."""
    costs = np.array(
        [cost(paths, n_rows, n_background, pairwise) for cost in (_at_every_leaf, _within_reach)]
    )
    if not pairwise:
        costs = np.vstack([costs, _row_by_row(paths, n_rows, n_background)])
    if stored is None and (costs[0] - costs.min(axis=0)).sum() < _WORTH_COMPILING:
        costs = costs[:1]
    routes, cost = costs.argmin(axis=0), costs.min(axis=0)
    blocks: list[list[Part]] = []
    if stored is not None:
        looking_up = n_rows * (paths.leaves[stored] @ (6 + 2 * _PLAYERS)).sum()
        if looking_up < cost[stored].sum():
            routes[stored], cost[stored] = Route.STORED_TABLES, looking_up / stored.sum()
    spent = np.inf
    enough = min(max(_PART, 20 * overhead), _LONGEST_PART)
    for route in reversed(Route):
        trees = np.flatnonzero(routes == route)
        total = cost[trees].sum()
        n_groups = min(trees.size, 1 if route == Route.STORED_TABLES else ceil(total / enough))
        for group in np.array_split(trees, n_groups) if n_groups else []:
            # Tables cost the same for any background, so only pairing rows is worth cutting up.
            n_cuts = ceil(cost[group].sum() / enough) if route in _BY_PAIRS else 1
            step = PARTNERS * ceil(n_background / PARTNERS / max(1, n_cuts))
            for start in range(0, n_background, step):
                each = cost[group].sum() * min(1, step / n_background)
                if spent + each > enough:
                    blocks.append([])
                    spent = 0
                blocks[-1].append(Part(route, group, slice(start, start + step)))
                spent += each
    return blocks or [[]]
