"""An exact form and a background: the values and interactions of any rows, in blocks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from math import ceil

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.execution import Block, BlockOutput
from cohortlens.explaining.routes import Part, plan
from cohortlens.explaining.tree_game import TreeGame
from cohortlens.kernels.leaf_interactions import spread_pairs
from cohortlens.seeds import Seed

Runner = Callable[[list[Block]], Iterable[BlockOutput]]
Task = tuple[
    slice, list[Part], bool
]  # a block's rows and trees, and whether it is those rows' first

_ROWS_PER_BLOCK, _MOST_ROWS_PER_BLOCK, _LEAST_ROWS_PER_BLOCK = 2048, 65_536, 32
_LEAST_WORK = 2**20  # rows times leaves: a small model takes more rows to repay a block
_MOST_SUMS = 2**22  # in a block, of which a few per core are held at a time
_NANOSECONDS_PER_CELL = 3  # to read or add a number
_MOST_PLANS = 64
_SEED = Seed(0)


def one_by_one(blocks: list[Block]) -> Iterator[BlockOutput]:
    """Run blocks in this thread."""
    return (block.work(block.shared, block.seed, *block.arguments) for block in blocks)


class Lines:
    """A line through each column. `coefficients` is (n_columns, n_outputs)."""

    def __init__(self, coefficients: Floats, background: Floats, player_of: Ints) -> None:
        self._order = np.argsort(player_of, kind="stable")  # a player's columns may lie apart
        self._players, self._starts = np.unique(player_of[self._order], return_index=True)
        self._means = background.mean(axis=0, dtype=float)
        self._coefficients = coefficients[self._order].T[:, :, None]

    def add(self, rows: Floats, values: Floats) -> None:
        """Add to `values` (n_outputs, n_players, n_rows)."""
        terms = (rows - self._means).T[self._order] * self._coefficients
        if self._players.size < self._order.size:
            terms = np.add.reduceat(terms, self._starts, axis=1)
        values[:, self._players] += terms


@dataclass(frozen=True, eq=False)
class Game:
    """Those of a sum are the sum of its terms', and lines have no interactions."""

    n_players: int
    n_outputs: int
    n_background: int
    trees: TreeGame | None = None
    lines: Lines | None = None
    bends: Lines | None = None  # through the columns' absolute values
    scaling: Callable[[Floats], Floats] = np.asarray  # comes before all three
    _plans: dict[tuple[int, ...], list[Task]] = field(default_factory=dict)

    def values(
        self, rows: Floats, seed: Seed = _SEED, run: Runner = one_by_one, out: Floats | None = None
    ) -> Floats:
        """Return (n_rows, n_players, n_outputs), in `out` if that is given."""
        tasks = self._tasks(rows, self.n_players, False)
        if len(tasks) == 1 and out is None:  # a worker would only add its own delay
            return _values_block((self, rows), seed, *tasks[0])["values"].T
        values = np.empty((self.n_outputs, self.n_players, len(rows))) if out is None else out.T
        results = run(_blocks(_values_block, (self, rows), seed, tasks))
        for (chosen, _, is_first), result in zip(tasks, results, strict=True):
            if is_first:
                values[..., chosen] = result["values"]
            else:
                values[..., chosen] += result["values"]
        return values.T

    def add_interactions(
        self, rows: Floats, among: Ints, halves: Floats, first_row: int, seed: Seed, run: Runner
    ) -> None:
        """Add half of each pair's index to both its cells, and take it from their diagonal ones.

        `halves` is (players, players, n_outputs, n_rows), for the players `among` all.
        """
        if self.trees is None or among.size < 2:
            return
        place_of = np.full(self.n_players, -1)
        place_of[among] = np.arange(among.size)
        n_pairs = min(among.size**2 // 2, self.trees.most_pairs)
        on_a_path = self.trees.paths.most_players**2  # which are kept whether wanted or not
        tasks = self._tasks(rows, max(n_pairs, on_a_path), True)
        blocks = _blocks(_interactions_block, (self, rows, place_of), seed / "pairs", tasks)
        results = run(blocks) if len(blocks) > 1 else one_by_one(blocks)
        for (chosen, *_), result in zip(tasks, results, strict=True):
            spread_pairs(result["pairs"], result["indices"], halves, first_row + chosen.start)

    def _tasks(self, rows: Floats, n_sums: int, pairwise: bool) -> list[Task]:
        if (tasks := self._plans.get(key := (*rows.shape, n_sums, pairwise))) is None:
            tasks = self._plan(len(rows), max(n_sums * self.n_outputs, rows.shape[1]), pairwise)
            if len(self._plans) < _MOST_PLANS:  # planning takes longer than explaining one row
                self._plans[key] = tasks
        return tasks

    def _plan(self, n_rows: int, cells: int, pairwise: bool) -> list[Task]:
        # Each block of rows pays again for the background and for the leaves' tables.
        n_leaves = self.trees.n_leaves if self.trees else 0
        most = max(_ROWS_PER_BLOCK, self.n_background, _LEAST_WORK // (n_leaves + cells))
        most = min(most, _MOST_ROWS_PER_BLOCK, max(_LEAST_ROWS_PER_BLOCK, _MOST_SUMS // cells))
        step = ceil(n_rows / ceil(n_rows / most))
        groups: list[list[Part]] = [[]]
        if self.trees:
            overhead = _NANOSECONDS_PER_CELL * step * cells
            stored = None if pairwise else self.trees.stored
            groups = plan(self.trees.paths, step, self.n_background, overhead, stored, pairwise)
        return [
            (slice(start, start + step), parts, number == 0)
            for start in range(0, n_rows, step)
            for number, parts in enumerate(groups)
        ]


def _blocks(
    work: Callable[..., BlockOutput], shared: object, seed: Seed, tasks: list[Task]
) -> list[Block]:
    return [Block(work, shared, seed / "part" / number, task) for number, task in enumerate(tasks)]


def _values_block(
    shared: tuple[Game, Floats], _: Seed, chosen: slice, parts: list[Part], is_first: bool
) -> BlockOutput:
    game, rows = shared[0], shared[0].scaling(shared[1][chosen])
    if game.trees:
        values = game.trees.values(rows, game.n_players, parts)
    else:
        values = np.zeros((game.n_outputs, game.n_players, len(rows)))
    if game.lines and is_first:
        game.lines.add(rows, values)
    if game.bends and is_first:
        game.bends.add(np.abs(rows), values)
    return {"values": values}


def _interactions_block(
    shared: tuple[Game, Floats, Ints], _: Seed, chosen: slice, parts: list[Part], __: bool
) -> BlockOutput:
    game, rows, place_of = shared
    assert game.trees
    pairs, indices = game.trees.interactions(game.scaling(rows[chosen]), place_of, parts)
    return {"pairs": pairs, "indices": indices}
