"""What the search for a cut and the criteria that score it both work on."""

from typing import Any, NamedTuple

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.jit import inner
from cohortlens.kernels.lanes import LANES, TILE

# Up to this many rows, comparing all pairs in vectors beats walking the ranks.
SMALL_NODE = 64
NO_CUT = np.float32(0)


class RankedTable(NamedTuple):
    """Training rows, with each feature ranked once for all the trees grown on them."""

    values: Floats  # float32 (n_features, n_rows); missing is +inf
    ranks: Ints  # uint32 (n_features, n_rows); equal values share a rank
    levels: Floats  # float32 (n_features, n_rows): the value of each rank
    n_levels: Ints  # (n_features,)
    n_outputs: int


class CutSpace(NamedTuple):
    """The node being split, and scratch arrays. `tally` and `seen` are left all zero."""

    criterion: Any  # a `Gini` or a `SquaredError`
    min_leaf: int  # distinct rows
    rows: Ints  # uint32: each node is a range of this, in ascending order
    count: Ints  # per training row: how often the bootstrap drew it
    tile: Floats  # (SMALL_NODE, TILE) values, flat
    weight: Floats  # per row of a small node: its count
    packed: Ints  # per row of a large node: its count, and its first output in the high half
    gathered: Ints  # per row of a large node: its rank
    tally: Ints  # per rank
    seen: Ints  # one bit per rank
    present: Ints  # the ranks in the node, ascending
    below: Ints  # int32 (1 + n_outputs, n_rows + LANES), flat: running counts, then outputs


def cut_space(table: RankedTable, criterion: Any, min_leaf: int) -> CutSpace:
    """Allocate the scratch arrays for one thread."""
    n_rows = table.values.shape[1]
    return CutSpace(
        criterion=criterion,
        min_leaf=min_leaf,
        rows=np.zeros(n_rows + 1, np.uint32),
        count=np.zeros(n_rows, np.int32),
        tile=np.zeros(SMALL_NODE * TILE + LANES, np.float32),
        weight=np.zeros(SMALL_NODE, np.float32),
        packed=np.zeros(n_rows + 3, np.int64),
        gathered=np.zeros(n_rows + LANES, np.int32),
        tally=np.zeros(n_rows, np.int64),
        seen=np.zeros(n_rows // 64 + 1, np.uint64),
        present=np.zeros(n_rows + LANES, np.int32),
        below=np.zeros((1 + table.n_outputs) * (n_rows + LANES), np.int32),
    )


@inner
def sum_tally(tally: Ints, present: Ints, sums: Ints) -> None:
    """Write the running sum of `tally` over the `present` ranks, and clear it."""
    running = 0
    for place in range(present.size):
        rank = np.uint64(present[place])
        running += tally[rank]
        tally[rank] = 0
        sums[place] = running
