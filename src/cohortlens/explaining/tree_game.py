"""Trees and a background, made ready for the kernels."""

from functools import cached_property

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.errors import CohortError
from cohortlens.explaining.routes import Part, Route, worth_storing
from cohortlens.kernels.leaf_games import MASK, Values
from cohortlens.kernels.leaf_interactions import Interactions, interactions_for
from cohortlens.kernels.paths import survey
from cohortlens.kernels.reach import walk_within_reach
from cohortlens.kernels.reach_credit import PARTNERS, live_for, path_values_for
from cohortlens.kernels.reach_interactions import path_interactions_for
from cohortlens.kernels.row_by_row import trail_for, walk_row_by_row
from cohortlens.kernels.stored_tables import StoredTables, add_from_tables, blank_tables
from cohortlens.kernels.tree_shap import walk_every_leaf, walk_for
from cohortlens.kernels.trees import LEAF, Trees, by_feature


class TreeGame:
    """Means over the background. Nothing in it changes once it is made, so threads may share it."""

    def __init__(
        self, trees: Trees, background: Floats, player_of: Ints, sums_to_one: bool, reused: bool
    ) -> None:
        if trees.feature.max() >= background.shape[1]:  # the kernels do not check bounds
            raise CohortError(
                f"The rows have {background.shape[1]} features, but the model uses at least "
                f"{trees.feature.max() + 1}."
            )
        self._implied, value = None, trees.value / len(background)  # so that sums are means
        if sums_to_one:  # one class follows from the rest, so its pure leaves need no work
            is_leaf = trees.feature == LEAF
            counts = [np.count_nonzero(is_leaf & (shares > 0)) for shares in value.T]
            self._implied = int(np.argmax(counts))
            value[:, self._implied] = 0
        trees = trees._replace(value=value)
        self._trees, self._background = trees, by_feature(background)
        self.paths = survey(trees, np.ascontiguousarray(player_of, np.int64))
        self.n_leaves = int(self.paths.leaves.sum())
        self.stored: Bools | None = worth_storing(self.paths) if reused else None
        self._tables = None if self.stored is None else self._filled_tables(self.stored)

    def _filled_tables(self, chosen: Bools) -> StoredTables:
        tables, background = blank_tables(self._trees, self.paths, chosen), self._background
        walk = walk_for(self.paths, background[:, :0].copy(), background, background.shape[1])
        some = self._trees._replace(roots=self._trees.roots[chosen])
        walk_every_leaf(tables, some, self.paths, walk)
        return tables

    @cached_property
    def most_pairs(self) -> int:
        """A bound on the pairs of players that share a path: a split meets those above it."""
        return int(self.paths.above[self._trees.feature != LEAF].sum())

    def _walk(self, ledger: Values | Interactions, columns: Floats, part: Part) -> None:
        trees, paths = self._trees._replace(roots=self._trees.roots[part.trees]), self.paths
        if part.route == Route.EVERY_LEAF:
            walk = walk_for(paths, columns, self._background, self._background.shape[1])
            walk_every_leaf(ledger, trees, paths, walk)
            return
        background = self._background[:, part.background]
        if part.route == Route.ROW_BY_ROW:
            assert isinstance(ledger, Values)
            with_room = np.zeros((len(background), background.shape[1] + MASK), np.float32)
            with_room[:, :-MASK] = background
            trail = trail_for(paths, ledger.sums.shape[1])
            walk_row_by_row(trees, paths, columns, with_room, trail, ledger.sums)
            return
        background = np.ascontiguousarray(background)
        walk = walk_for(paths, columns, background, min(PARTNERS, background.shape[1]))
        own = (
            path_values_for(ledger.sums, walk.space)
            if isinstance(ledger, Values)
            else path_interactions_for(ledger, walk.space)
        )
        walk_within_reach(own, trees, paths, walk, live_for(paths, columns.shape[1]))

    def _complete(self, by_output: Floats) -> None:
        if self._implied is not None:
            for output, sums in enumerate(by_output):
                if output != self._implied:
                    by_output[self._implied] -= sums

    def values(self, rows: Floats, n_players: int, parts: list[Part]) -> Floats:
        """Return these parts' share of the values, (n_outputs, n_players, n_rows)."""
        columns = by_feature(rows)
        sums = np.zeros((self._trees.value.shape[1], n_players, len(rows)))
        for part in parts:
            if self._tables and part.route == Route.STORED_TABLES:
                add_from_tables(self._trees, self.paths, self._tables, columns, sums)
            else:
                self._walk(Values(sums), columns, part)
        self._complete(sums)
        return sums

    def interactions(self, rows: Floats, place_of: Ints, parts: list[Part]) -> tuple[Ints, Floats]:
        """Return pairs of places (2, n_pairs) and their indices (n_pairs, n_outputs, n_rows).

        `place_of` numbers the players that are wanted, and is -1 for the rest.
        """
        columns, n_wanted = by_feature(rows), place_of.max() + 1
        most = min(n_wanted * (n_wanted - 1) // 2, self.most_pairs)
        sums = np.zeros((most, self._trees.value.shape[1], len(rows)))
        ledger = interactions_for(sums, place_of, self.paths.most_players)
        for part in parts:
            self._walk(ledger, columns, part)
        sums, met = sums[: ledger.n_pairs[0]], np.nonzero(ledger.pair_of)
        self._complete(sums.swapaxes(0, 1))
        return np.array(met)[:, ledger.pair_of[met].argsort()], sums
