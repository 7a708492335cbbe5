"""The forms of model that can be explained exactly."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.explaining.game import Game, Lines
from cohortlens.explaining.tree_game import TreeGame
from cohortlens.kernels.trees import Trees

PROBABILITY, LOG_ODDS, SCORE, PREDICTION = "probability", "log-odds", "decision score", "prediction"
RISK, LOG_HAZARD, SOFTMAX_INPUT = "risk", "log hazard", "softmax input"


class _Form(ABC):
    @abstractmethod
    def against(self, background: Floats, player_of: Ints, n_players: int, reused: bool) -> Game:
        """Prepare to explain rows. For a game that is `reused`, more is worked out beforehand."""

    def shap(self, rows: Floats, background: Floats, player_of: Ints) -> Floats:
        """Return values (n_rows, n_players, n_outputs), in this thread."""
        return self.against(background, player_of, int(player_of.max()) + 1, False).values(rows)


@dataclass(frozen=True, eq=False)
class TreeForm(_Form):
    """A sum of trees, plus a constant. `output` is the model's own code for the same quantity."""

    trees: Trees
    units: str
    output: Callable[[Any], Floats]

    def against(self, background: Floats, player_of: Ints, n_players: int, reused: bool) -> Game:
        trees = TreeGame(self.trees, background, player_of, self.units == PROBABILITY, reused)
        return Game(n_players, self.trees.value.shape[1], len(background), trees)


@dataclass(frozen=True, eq=False)
class LinearForm(_Form):
    """Coefficients (n_features, n_outputs), plus a constant."""

    coefficients: Floats
    units: str
    output: Callable[[Any], Floats]

    def against(self, background: Floats, player_of: Ints, n_players: int, reused: bool) -> Game:
        lines = Lines(self.coefficients, background, player_of)
        return Game(n_players, self.coefficients.shape[1], len(background), lines=lines)


@dataclass(frozen=True, eq=False)
class SumForm(_Form):
    """Trees plus a line per feature, which may bend at zero. `scaling` acts on each feature."""

    scaling: Callable[[Any], Floats]
    slopes: Floats
    bends: Floats  # the slopes of the absolute values
    trees: Trees
    units: str
    output: Callable[[Any], Floats]

    def against(self, background: Floats, player_of: Ints, n_players: int, reused: bool) -> Game:
        scaled = self.scaling(background)
        return Game(
            n_players,
            self.trees.value.shape[1],
            len(background),
            TreeGame(self.trees, scaled, player_of, False, reused),
            Lines(self.slopes, scaled, player_of),
            Lines(self.bends, np.abs(scaled), player_of),
            self.scaling,
        )


Form = TreeForm | LinearForm | SumForm
