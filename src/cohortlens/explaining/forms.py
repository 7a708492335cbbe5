"""The forms of model that can be explained exactly."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.errors import CohortError
from cohortlens.kernels.tree_shap import add_tree_shap, deepest_path, walk_for
from cohortlens.kernels.trees import LEAF, Trees, by_feature

PROBABILITY, LOG_ODDS, SCORE, PREDICTION = "probability", "log-odds", "decision score", "prediction"
RISK, LOG_HAZARD, SOFTMAX_INPUT = "risk", "log hazard", "softmax input"
_VISITS_AT_ONCE = 10_000_000  # of rows to nodes; keeps a compiled call short enough to interrupt


@dataclass(frozen=True, eq=False)
class TreeForm:
    """A sum of trees, plus a constant. `output` is the model's own code for the same quantity."""

    trees: Trees
    units: str
    output: Callable[[Any], Floats]

    def shap(self, rows: Floats, background: Floats, player_of: Ints) -> Floats:
        """Return values (n_rows, n_players, n_outputs)."""
        trees, depth, implied = self._prepared
        if trees.feature.max() >= rows.shape[1]:  # the kernel does not check bounds
            raise CohortError(
                f"The rows have {rows.shape[1]} features, but the model uses at least "
                f"{trees.feature.max() + 1}."
            )
        columns = by_feature(np.concatenate([rows, background]))
        walk = walk_for(columns, len(rows), player_of, depth)
        values = np.zeros((trees.value.shape[1], player_of.max() + 1, len(rows)))
        n_calls = 1 + trees.feature.size * columns.shape[1] // _VISITS_AT_ONCE
        for roots in np.array_split(trees.roots, min(n_calls, trees.roots.size)):
            add_tree_shap(trees._replace(roots=roots), walk, values)
        if implied is not None:
            values[implied] = -values.sum(axis=0)
        return values.T / len(background)

    @cached_property
    def _prepared(self) -> tuple[Trees, int, int | None]:
        """Return the trees to walk, their depth, and any class that is left out of them."""
        if self.units != PROBABILITY:
            return self.trees, deepest_path(self.trees), None
        # One class follows from the rest, so its pure leaves need no work.
        value, is_leaf = self.trees.value.copy(), self.trees.feature == LEAF
        implied = int(np.argmax([np.count_nonzero(is_leaf & (shares > 0)) for shares in value.T]))
        value[:, implied] = 0
        return self.trees._replace(value=value), deepest_path(self.trees), implied


@dataclass(frozen=True, eq=False)
class LinearForm:
    """Coefficients (n_features, n_outputs), plus a constant."""

    coefficients: Floats
    units: str
    output: Callable[[Any], Floats]

    def shap(self, rows: Floats, background: Floats, player_of: Ints) -> Floats:
        """Return values (n_rows, n_players, n_outputs)."""
        terms = (rows - background.mean(axis=0))[:, :, None] * self.coefficients
        order = np.argsort(player_of, kind="stable")  # a player's columns may lie apart
        starts = np.flatnonzero(np.diff(player_of[order], prepend=-1))
        return np.add.reduceat(terms[:, order], starts, axis=1)


@dataclass(frozen=True, eq=False)
class SumForm:
    """Trees plus a line per feature, which may bend at zero. `scaling` acts on each feature."""

    scaling: Callable[[Any], Floats]
    slopes: Floats
    bends: Floats  # the slopes of the absolute values
    trees: Trees
    units: str
    output: Callable[[Any], Floats]

    def shap(self, rows: Floats, background: Floats, player_of: Ints) -> Floats:
        """Return values (n_rows, n_players, n_outputs). Those of a sum are the sum of theirs."""
        rows, background = (self.scaling(each).astype(float) for each in (rows, background))
        lines, bends = (
            LinearForm(own, self.units, self.output) for own in (self.slopes, self.bends)
        )
        return (
            lines.shap(rows, background, player_of)
            + bends.shap(np.abs(rows), np.abs(background), player_of)
            + TreeForm(self.trees, self.units, self.output).shap(rows, background, player_of)
        )


Form = TreeForm | LinearForm | SumForm
