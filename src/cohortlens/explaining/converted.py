"""A model in a form that can be explained exactly, and the way to it from the user's columns."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse

from cohortlens.arrays import Floats, Ints
from cohortlens.errors import FitError
from cohortlens.explaining.forms import LOG_ODDS, SOFTMAX_INPUT, Form
from cohortlens.tables.frames import as_pandas, is_frame


def numbers(table: Any) -> Floats:
    """Return an array, a sparse matrix or a frame as floats, with NaN for what is missing."""
    if is_frame(table):
        return as_pandas(table).to_numpy(float, na_value=np.nan)
    cells = table.toarray() if issparse(table) else np.asarray(table)
    return cells if cells.dtype.kind == "f" else cells.astype(float)


class predicting(AbstractContextManager[None]):
    """Report a model's refusal of its rows. Each library has its own kind of error."""

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, Exception):
            raise FitError(f"The model cannot predict these rows: {error}") from error


def require_width(rows: Any, n_features: int) -> None:
    """For a library's inner methods, which do not check. `predicting` completes the message."""
    if rows.shape[1] != n_features:
        raise ValueError(f"it was fitted on {n_features} features, not {rows.shape[1]}")


def class_units(n_outputs: int) -> str:
    """Name the scores behind probabilities: one goes through a logistic, more through a softmax."""
    return LOG_ODDS if n_outputs == 1 else SOFTMAX_INPUT


@dataclass(frozen=True, eq=False)
class Converted:
    """It depends on the model alone, so one conversion serves any rows and any background.

    Each of the form's columns follows from one of the user's, and all that follow from the same
    one are one player. Mixing two rows before `read` is then the same as mixing them after it.
    """

    form: Form
    steps: tuple[Callable[[Any], Any], ...] = ()  # from the user's table to `form.output`'s
    tested: Callable[[Any], Floats] = numbers  # from that table to the form's columns
    source: Ints | None = None  # the user's column behind each of those; None if they are the same

    def read(self, table: Any) -> tuple[Floats, Floats]:
        """Return the model's own outputs (n_rows, n_outputs), and the columns for the form."""
        n_rows, table = len(table), self._through_steps(table)
        with predicting():  # the model checks the rows here, before any kernel reads them
            outputs = np.asarray(self.form.output(table), float)
        return outputs.reshape(n_rows, -1), self.tested(table)

    def columns(self, table: Any) -> Floats:
        """Return the columns for the form, without asking the model."""
        table = self._through_steps(table)
        with predicting():
            return self.tested(table)

    def _through_steps(self, table: Any) -> Any:
        with predicting():
            for step in self.steps:
                table = step(table)
        return table
