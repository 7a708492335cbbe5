"""The two forms of model that can be explained exactly."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.errors import CohortError
from cohortlens.kernels.tree_shap import add_tree_shap, deepest_path
from cohortlens.kernels.trees import LEAF, Trees

PROBABILITY, LOG_ODDS, SCORE, PREDICTION = "probability", "log-odds", "decision score", "prediction"
_LEAVES_AT_ONCE = 20_000  # keeps a compiled call short enough to interrupt


@dataclass(frozen=True, eq=False)
class TreeForm:
    """A sum of trees, plus a constant. `output` is the model's own code for the same quantity."""

    trees: Trees
    units: str
    output: Callable[[Any], Floats]
    missing: float = np.nan  # a value that the model treats as NaN

    def shap(self, rows: Floats, background: Floats, player_of: Ints) -> Floats:
        """Return values (n_rows, n_players, n_outputs)."""
        trees, implied = self.trees, None
        if trees.feature.max() >= rows.shape[1]:  # the kernel does not check bounds
            raise CohortError(
                f"The rows have {rows.shape[1]} features, but the model uses at least "
                f"{trees.feature.max() + 1}."
            )
        if self.units == PROBABILITY:
            # One class follows from the rest, so its pure leaves need no work.
            implied = int(np.count_nonzero(trees.value[trees.feature == LEAF], axis=0).argmax())
            trees = trees._replace(value=trees.value * (np.arange(trees.value.shape[1]) != implied))
        columns = np.array(np.concatenate([rows, background]).T, np.float32, order="C")
        columns[columns == np.float32(self.missing)] = np.nan
        values, depth = (
            np.zeros((trees.value.shape[1], player_of.max() + 1, len(rows))),
            deepest_path(trees),
        )
        n_calls = min(
            len(trees.roots), 1 + len(trees.feature) * len(columns[0]) // (500 * _LEAVES_AT_ONCE)
        )
        for roots in np.array_split(trees.roots, n_calls):
            add_tree_shap(trees._replace(roots=roots), columns, player_of, depth, values)
        if implied is not None:
            values[implied] = -values.sum(axis=0)
        return values.T / len(background)


@dataclass(frozen=True, eq=False)
class LinearForm:
    """Coefficients (n_features, n_outputs), plus a constant."""

    coefficients: Floats
    units: str
    output: Callable[[Any], Floats]

    def shap(self, rows: Floats, background: Floats, player_of: Ints) -> Floats:
        """Return values (n_rows, n_players, n_outputs)."""
        terms = (rows - background.mean(axis=0))[:, :, None] * self.coefficients
        return np.add.reduceat(terms, np.flatnonzero(np.diff(player_of, prepend=-1)), axis=1)


Form = TreeForm | LinearForm
