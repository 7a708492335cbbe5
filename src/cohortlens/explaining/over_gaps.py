"""Exact SHAP values of a forest that averages over gaps. A missing feature gets zero."""

from dataclasses import dataclass, field

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.errors import CohortError
from cohortlens.execution import Block, BlockOutput
from cohortlens.explaining.forms import PROBABILITY, TreeForm
from cohortlens.explaining.game import Game, Runner, one_by_one
from cohortlens.kernels.gaps import gap_values_for, walk_over_gaps
from cohortlens.kernels.paths import survey
from cohortlens.kernels.tree_shap import walk_for
from cohortlens.kernels.trees import Trees, by_feature
from cohortlens.learners.averaging import AveragingForest
from cohortlens.seeds import Seed

_ROWS_PER_BLOCK = 1024
_SEED = Seed(0)


def _gaps_block(shared: tuple[Trees, Floats, Ints, Floats], _: Seed, chosen: slice) -> BlockOutput:
    trees, background, player_of, rows = shared
    # The first class follows from the rest, so its pure leaves need no work.
    trees = trees._replace(value=np.ascontiguousarray(trees.value[:, 1:]))
    paths, columns = survey(trees, player_of), by_feature(rows[chosen])
    missing = np.isnan(columns[np.unique(player_of, return_index=True)[1]])
    values = gap_values_for(missing.astype(np.uint32), trees.value.shape[1], paths.most_players)
    walk = walk_for(paths, columns, by_feature(background), len(background))
    walk_over_gaps(values, trees, paths, walk)
    sums = np.concatenate([-values.sums.sum(axis=0, keepdims=True), values.sums])
    return {"values": np.where(missing, 0.0, sums / len(background)).T}


@dataclass(frozen=True, eq=False)
class GapGame(Game):
    """Complete rows are explained as in any forest."""

    forest: tuple[Trees, Floats, Ints] = field(kw_only=True)  # with its background and players

    def values(
        self, rows: Floats, seed: Seed = _SEED, run: Runner = one_by_one, out: Floats | None = None
    ) -> Floats:
        incomplete = np.isnan(rows).any(axis=1)
        if not incomplete.any():
            return super().values(rows, seed, run, out)
        shared = (*self.forest, rows[incomplete])
        blocks = [
            Block(
                _gaps_block, shared, seed / "gaps" / start, (slice(start, start + _ROWS_PER_BLOCK),)
            )
            for start in range(0, incomplete.sum(), _ROWS_PER_BLOCK)
        ]
        values = np.empty((len(rows), self.n_players, self.n_outputs)) if out is None else out
        values[incomplete] = np.concatenate([result["values"] for result in run(blocks)])
        if not incomplete.all():
            values[~incomplete] = super().values(rows[~incomplete], seed, run)
        return values

    def add_interactions(
        self, rows: Floats, among: Ints, halves: Floats, first_row: int, seed: Seed, run: Runner
    ) -> None:
        if np.isnan(rows).any():
            raise CohortError(
                "This forest averages over gaps, and has interactions only for complete rows. "
                "Leave out the others."
            )
        super().add_interactions(rows, among, halves, first_row, seed, run)


class GapForm(TreeForm):
    """The values add up if they are taken against the forest's own background."""

    @classmethod
    def of(cls, model: AveragingForest) -> "GapForm":
        return cls(model.trees, PROBABILITY, model.predict)

    def against(self, background: Floats, player_of: Ints, n_players: int, reused: bool) -> Game:
        whole = super().against(background, player_of, n_players, reused)
        forest = (self.trees, background, np.ascontiguousarray(player_of, np.int64))
        return GapGame(n_players, whole.n_outputs, len(background), whole.trees, forest=forest)
