"""Put tables in the form that a model is explained on: its columns, in its order."""

from typing import Any

import numpy as np
import pandas as pd

from cohortlens.api.inputs import aligned, as_table
from cohortlens.errors import CohortError
from cohortlens.explaining.dispatch import features_of
from cohortlens.limits import check_numbers, check_shape
from cohortlens.tables.frames import as_pandas, is_frame


class Layout:
    """What the model does not know about its columns is taken from a first table, `own`."""

    def __init__(self, model: Any, first: Any, name: str) -> None:
        first = as_pandas(first) if is_frame(first) else first
        table, by_name = as_table(first, name), isinstance(first, pd.DataFrame)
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
        self.own = table, self._for_model(table)

    def _for_model(self, table: pd.DataFrame) -> Any:
        if not self._as_frames:
            return table.to_numpy()
        return table if self._labels == self._names else table.set_axis(self._labels, axis=1)

    def read(self, X: Any, name: str) -> tuple[pd.DataFrame, Any]:
        """Return the rows under the features' names, and as the model takes them."""
        if (table := self._as_it_is(X, name)) is None:
            table = aligned(as_table(X, name), self._names, name, is_frame(X))
        elif type(X) is np.ndarray and not self._as_frames:
            return table, X
        return table, self._for_model(table)

    def _as_it_is(self, X: Any, name: str) -> pd.DataFrame | None:
        """Take plain numbers in the right order, since tidying one row outlasts explaining it."""
        if type(X) is np.ndarray:
            if X.dtype.kind != "f" or X.shape[1:] != self._columns.shape or not X.size:
                return None
            cells, table = X, pd.DataFrame(X, columns=self._columns)
        elif type(X) is pd.DataFrame and len(X) and X.columns.tolist() == self._names:
            if not all(isinstance(kind, np.dtype) and kind.kind in "fi" for kind in set(X.dtypes)):
                return None
            cells, table = X.to_numpy(), X.copy(deep=False)
        else:
            return None
        check_shape(len(cells), cells.shape[1], name)
        check_numbers(cells, self._names)
        return table
