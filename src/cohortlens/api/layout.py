"""Put tables in the form that a model is explained on: its columns, in its order."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cohortlens.api.inputs import aligned, as_table
from cohortlens.arrays import Array
from cohortlens.errors import CohortError
from cohortlens.explaining.dispatch import features_of
from cohortlens.limits import check_numbers, check_shape
from cohortlens.tables.frames import as_pandas, is_frame

# Making a table can take longer than explaining its row, so that may be left for later.
Rows: TypeAlias = pd.DataFrame | Callable[[], pd.DataFrame]


def _is_plain(X: Any) -> bool:
    return type(X) is np.ndarray and X.dtype.kind == "f" and X.ndim == 2 and X.size > 0


class Layout:
    """What the model does not know about its columns is taken from a first table, `own`."""

    def __init__(self, model: Any, first: Any, name: str) -> None:
        first = as_pandas(first) if is_frame(first) else first
        is_plain = _is_plain(first)  # then one row shows the columns, and `read` copies it once
        table = as_table(first[:1] if is_plain else first, name)
        by_name = isinstance(first, pd.DataFrame)
        known, expected = features_of(model, table.columns.tolist())
        self._names = table.columns.tolist() if known is None else known
        table = aligned(table, self._names, name, by_name)
        if expected not in (None, len(self._names)):
            raise CohortError(
                f"{name} has {len(self._names)} features, but the model was fitted on {expected}."
            )
        self._columns = table.columns
        self._as_frames = known is not None or (by_name and expected is None)
        # A function expects the table's own labels, which need not be text.
        self._labels = list(first) if self._as_frames and known is None else self._names
        self.own: tuple[Rows, Any] = (
            self.read(first, name) if is_plain else (table, self._for_model(table))
        )

    def _for_model(self, table: pd.DataFrame) -> Any:
        if not self._as_frames:
            return table.to_numpy()
        return table if self._labels == self._names else table.set_axis(self._labels, axis=1)

    def read(self, X: Any, name: str) -> tuple[Rows, Any]:
        """Return the rows under the features' names, and as the model takes them.

        Plain numbers in the right order are taken as they are, since tidying them is slow.
        """
        if _is_plain(X) and X.shape[1] == len(self._names):
            self._check(X, name)
            later = partial(pd.DataFrame, X.copy("K"), columns=self._columns, copy=False)
            if not self._as_frames:
                cells = X.view()
                cells.flags.writeable = False  # a pipeline's step may work in place
                return later, cells
            table = later()
        elif self._is_tidy(X):
            self._check(X.to_numpy(), name)
            table = X.copy(deep=False)
        else:
            table = aligned(as_table(X, name), self._names, name, is_frame(X))
        return table, self._for_model(table)

    def _is_tidy(self, X: Any) -> bool:
        if type(X) is not pd.DataFrame or not len(X) or X.columns.tolist() != self._names:
            return False
        return all(isinstance(kind, np.dtype) and kind.kind in "fi" for kind in set(X.dtypes))

    def _check(self, cells: Array, name: str) -> None:
        check_shape(len(cells), cells.shape[1], name)
        check_numbers(cells, self._names)
