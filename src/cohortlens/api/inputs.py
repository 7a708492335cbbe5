"""Check arrays and DataFrames at the door, and number their labels and subjects."""

from typing import Any

import numpy as np
import pandas as pd

from cohortlens.api.overlap import refuse_copied_rows, refuse_shared_subjects
from cohortlens.arrays import Array
from cohortlens.errors import CohortError, listing
from cohortlens.learners.dataset import Dataset
from cohortlens.limits import check_classes, check_finite, check_numbers, check_shape


def as_table(X: Any, name: str = "X") -> pd.DataFrame:
    """Return features as a DataFrame with unique text column names."""
    cells = (
        X if isinstance(X, pd.DataFrame) else np.asarray(X, object if isinstance(X, list) else None)
    )
    if cells.ndim != 2:
        raise CohortError(
            f"{name} must be a dense table of rows and features; its shape is {cells.shape}."
        )
    if cells.size == 0:
        raise CohortError(f"{name} has no rows or no features; its shape is {cells.shape}.")
    check_shape(len(cells), cells.shape[1], name)
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "f":  # pandas would take far longer
        check_numbers(cells, names := list(map(str, range(cells.shape[1]))))
        return pd.DataFrame(cells, columns=pd.Index(names, object))
    table = pd.DataFrame(cells).rename(columns=str).infer_objects()
    if table.columns.has_duplicates:
        raise CohortError(
            f"{name} repeats the column {listing(table.columns[table.columns.duplicated()])}."
        )
    check_finite(table)
    return table


def aligned(table: pd.DataFrame, names: list[str], name: str, by_name: bool) -> pd.DataFrame:
    """Return `table` with these columns, matched `by_name` if both sides have names."""
    own = table.columns.tolist()
    if own == names:
        return table
    unnamed = names == [str(place) for place in range(len(names))] and set(own) != set(names)
    if by_name and not unnamed:
        if missing := [column for column in names if column not in table]:
            raise CohortError(f"{name} lacks the feature {listing(missing)}.")
        return table[names]
    if len(own) != len(names):
        raise CohortError(f"{name} has {len(own)} features, but {len(names)} are expected.")
    return table.set_axis(names, axis=1)


def _as_column(values: Any, n_rows: int, name: str) -> Array:
    column = np.asarray(values)
    if column.shape not in ((n_rows,), (n_rows, 1)):
        raise CohortError(
            f"{name} must have one entry for each of {n_rows} rows; its shape is {column.shape}."
        )
    if (missing := pd.isna(np.asarray(values, object))).any():
        raise CohortError(
            f"{name} is missing in {missing.sum()} rows (first: row {missing.argmax()})."
        )
    return column.ravel()


def training_data(X: Any, y: Any, groups: Any) -> tuple[Dataset, Array, Array]:
    """Return the dataset, its subjects' identifiers and its sorted classes."""
    table = as_table(X)
    labels, classes = pd.factorize(_as_column(y, len(table), "y"), sort=True)
    check_classes([str(name) for name in classes], "y")
    names = np.arange(len(table)) if groups is None else _as_column(groups, len(table), "groups")
    subjects, identifiers = pd.factorize(names)
    if identifiers.size < 2:
        raise CohortError("All rows belong to one subject; at least two are needed.")
    data = Dataset(table, labels, subjects, np.ones(len(table)), tuple(map(str, classes)))
    return data, np.asarray(identifiers), np.asarray(classes)


def validation_data(
    valid: Any, train: Dataset, identifiers: Array | None, classes: Array
) -> Dataset:
    """Check `(X, y)` or `(X, y, groups)` against the training data."""
    if not isinstance(valid, tuple | list) or len(valid) not in (2, 3):
        raise CohortError("valid must be (X_valid, y_valid) or (X_valid, y_valid, groups_valid).")
    table = as_table(valid[0], "X_valid")
    has_names = isinstance(valid[0], pd.DataFrame)
    table = aligned(table, list(train.features), "X_valid", has_names)
    given = _as_column(valid[1], len(table), "y_valid")
    labels = pd.Index(classes).get_indexer(pd.Index(given))
    if (labels < 0).any():
        raise CohortError(
            f"y_valid holds {listing(pd.unique(given[labels < 0]))}, which y does not."
        )
    if len(valid) == 3:
        if identifiers is None:
            raise CohortError(
                "Validation groups were given without training groups to compare them with."
            )
        names = map(str, _as_column(valid[2], len(table), "groups_valid"))
        refuse_shared_subjects(list(map(str, identifiers)), list(names), "validation")
    else:
        refuse_copied_rows(train.features, table, "validation")
    return Dataset(table, labels, np.arange(len(table)), np.ones(len(table)), train.classes)
