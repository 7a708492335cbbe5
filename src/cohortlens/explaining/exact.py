"""Explain a converted model a stretch of rows at a time, and check that the parts add up."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.errors import CohortError, FitError
from cohortlens.explaining.converted import Converted
from cohortlens.explaining.estimated import stacked
from cohortlens.explaining.game import Runner
from cohortlens.seeds import Seed

# Rows are read this many at a time, so that only the result grows with their number.
_ROWS_AT_ONCE, _CELLS_AT_ONCE = 2**16, 2**23
_MOST_CELLS_TO_JOIN = 2**19
_MOST_INTERACTION_BYTES = 2**33

Reading = tuple[Floats, Floats]  # the model's outputs, and the form's columns


@dataclass(frozen=True, eq=False)
class Attribution:
    """`base_values + values.sum(axis=1)` is the model's output, in `units`."""

    values: Floats  # (n_rows, n_players, n_outputs)
    base_values: Floats  # (n_outputs,)
    units: str
    exact: bool
    interactions: Floats | None = None  # (n_rows, players, players, n_outputs), of those asked for


def require_additive(
    values: Floats, base: Floats, actual: Floats, scale: float, first_row: int = 0
) -> None:
    total = base + values.sum(axis=1)
    gap = np.abs(total - actual)
    if not gap.max() <= 1e-4 * max(1.0, scale):  # XGBoost sums in float32
        worst = np.unravel_index(gap.argmax(), gap.shape)
        raise FitError(
            f"The explanation of row {first_row + worst[0]} sums to {total[worst]:.6g}, but the "
            f"model gives {actual[worst]:.6g}. The model may not be deterministic, or may change "
            "its inputs."
        )


def _rows_at_once(converted: Converted, rows: Any) -> int:
    """Categories can give the form far more columns than the rows have."""
    width = max(rows.shape[1], 0 if converted.source is None else converted.source.size)
    return int(max(1, min(_ROWS_AT_ONCE, _CELLS_AT_ONCE // width)))


def _stretch(rows: Any, start: int, step: int) -> Any:
    return rows if len(rows) <= step else getattr(rows, "iloc", rows)[start : start + step]


class Prepared:
    """A converted model and a background, which any rows can be explained against."""

    def __init__(
        self, converted: Converted, background: Reading, player_of: Ints, reused: bool
    ) -> None:
        outputs, columns = background
        own = player_of if converted.source is None else player_of[converted.source]
        self._converted = converted
        self._game = converted.form.against(columns, own, int(player_of.max()) + 1, reused)
        self._base, self._scale = outputs.mean(axis=0), np.abs(outputs).max()

    def attribute(
        self,
        rows: Any,
        seed: Seed,
        run: Runner,
        among: Ints | None = None,
        check: bool = True,
        first: Reading | None = None,
    ) -> Attribution:
        """Add the interactions of the players `among` all. `first` is its first stretch, read."""
        game, step = self._game, _rows_at_once(self._converted, rows)
        halves = None if among is None else self._blank_interactions(among.size, len(rows))
        # One stretch needs no second array to gather its values in.
        whole = (
            np.empty((game.n_outputs, game.n_players, len(rows))).T if len(rows) > step else None
        )
        for start in range(0, len(rows), step):
            if first and not start:
                outputs, columns = first
            elif check:
                outputs, columns = self._converted.read(_stretch(rows, start, step))
            else:
                columns = self._converted.columns(_stretch(rows, start, step))
            out = None if whole is None else whole[start : start + step]
            own = game.values(columns, own_seed := seed / start, run, out)
            if check:
                scale = max(self._scale, np.abs(outputs).max())
                require_additive(own, self._base, outputs, scale, start)
            if among is not None and halves is not None:
                diagonal = np.arange(among.size)
                halves[diagonal, diagonal, :, start : start + step] = own[:, among].transpose(
                    1, 2, 0
                )
                game.add_interactions(columns, among, halves, start, own_seed, run)
        values = own if whole is None else whole
        interactions = None if halves is None else halves.transpose(3, 0, 1, 2)
        return Attribution(
            values, self._base.copy(), self._converted.form.units, True, interactions
        )

    def _blank_interactions(self, n_players: int, n_rows: int) -> Floats:
        per_row = 8 * n_players**2 * self._game.n_outputs
        if n_rows * per_row > _MOST_INTERACTION_BYTES:
            most = _MOST_INTERACTION_BYTES // per_row
            raise CohortError(
                f"The interactions of {n_players:,} features in {n_rows:,} rows would take "
                f"{n_rows * per_row / 2**30:,.0f} GB of memory. "
                + (f"Explain up to {most:,} rows at a time." if most else "Use fewer features.")
            )
        return np.zeros((n_players, n_players, self._game.n_outputs, n_rows))


def attribute_once(
    converted: Converted,
    rows: Any,
    background: Any,
    player_of: Ints,
    seed: Seed,
    run: Runner,
    among: Ints | None,
) -> Attribution:
    """Read the background with the first rows, if a library's call costs more than joining them."""
    if isinstance(rows, np.ndarray) and rows.size + background.size > _MOST_CELLS_TO_JOIN:
        prepared = Prepared(converted, converted.read(background), player_of, reused=False)
        return prepared.attribute(rows, seed, run, among)
    n_first = min(len(rows), _rows_at_once(converted, rows))
    outputs, columns = converted.read(stacked(_stretch(rows, 0, n_first), background))
    prepared = Prepared(converted, (outputs[n_first:], columns[n_first:]), player_of, reused=False)
    return prepared.attribute(rows, seed, run, among, first=(outputs[:n_first], columns[:n_first]))
