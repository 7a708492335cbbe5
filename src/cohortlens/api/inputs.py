"""Check arrays and DataFrames at the door, and number their labels and subjects."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.api.event_times import as_event_times, is_time_to_event
from cohortlens.api.overlap import refuse_copied_rows, refuse_shared_subjects
from cohortlens.arrays import Array
from cohortlens.cohort.readings import Readings
from cohortlens.errors import CohortError, listing
from cohortlens.learners.dataset import Dataset
from cohortlens.limits import check_finite, check_numbers, check_shape
from cohortlens.outcomes import outcome_kind
from cohortlens.tables.frames import as_pandas, compact, from_frame, is_frame
from cohortlens.tables.reading import GUESS, Reading

_NUMBERS = ("integer", "floating", "mixed-integer-float", "boolean", "empty")


def as_table(X: Any, name: str = "X") -> pd.DataFrame:
    """Return features as a DataFrame with unique text column names."""
    cells = as_pandas(X) if is_frame(X) else np.asarray(X, object if isinstance(X, list) else None)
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
    table = pd.DataFrame(compact(cells) if isinstance(cells, pd.DataFrame) else cells)
    table = table.rename(columns=str)
    if table.columns.has_duplicates:
        raise CohortError(
            f"{name} repeats the column {listing(table.columns[table.columns.duplicated()])}."
        )
    if not all(isinstance(kind, np.dtype) and kind.kind != "O" for kind in table.dtypes.tolist()):
        table = with_plain_gaps(table).infer_objects()
    check_finite(table)
    return table


def with_plain_gaps(table: pd.DataFrame) -> pd.DataFrame:
    """Write `pd.NA` as NaN, and numbers held as objects as floats, which models expect."""
    table = table.copy(deep=False)
    for place, kind in enumerate(table.dtypes.tolist()):
        if getattr(kind, "na_value", None) is pd.NA or pd.api.types.is_object_dtype(kind):
            table.isetitem(place, _with_plain_gaps(table.iloc[:, place]))
    return table


def _with_plain_gaps(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "mM":
        return column
    cells = column.to_numpy(object, na_value=np.nan)
    present = pd.api.types.infer_dtype(cells[column.notna().to_numpy()])
    if present == "decimal" or (present in _NUMBERS and column.hasnans):
        cells = cells.astype(float)
    return pd.Series(cells, column.index).infer_objects()


def _as_features(X: Any, name: str = "X", like: pd.DataFrame | None = None) -> pd.DataFrame:
    """Like `as_table`, for models that are fitted here, to which a duration is its days."""
    table = as_table(X, name)
    if like is not None:
        table = aligned(table, list(like), name, is_frame(X))
    table = _with_typed_numbers(table, name, like)
    kinds = zip(table.columns.tolist(), table.dtypes.tolist(), strict=True)
    for duration in [column for column, kind in kinds if kind.kind == "m"]:
        table[duration] = table[duration].astype("timedelta64[us]") / np.timedelta64(1, "D")
    return table


def _with_typed_numbers(table: pd.DataFrame, name: str, like: pd.DataFrame | None) -> pd.DataFrame:
    """Read numbers that are held as text, such as ">1300", as `load_cohort` would."""
    kinds = zip(table.columns.tolist(), table.dtypes.tolist(), strict=True)
    text = [
        column
        for column, kind in kinds
        if kind.kind in "OU"
        and not isinstance(kind, pd.CategoricalDtype)
        and (like is None or like[column].dtype.kind in "fiub")
    ]
    if not text:
        return table
    # Row numbers keep the rows that are blank in all of these columns.
    cells = from_frame(table[text].reset_index(drop=True).assign(**{"\0row": range(len(table))}))
    cells.source = name
    known = {} if like is None else dict.fromkeys(text, Reading(GUESS, "number"))
    readings, table = Readings(trained=known), table.copy(deep=False)
    for column in text:
        values = readings.read(cells, column)
        if values.dtype.kind == "f" or like is not None:
            readings.require([column], "Correct it, or leave the cell blank.")
            table[column] = values.to_numpy()
    check_finite(table)
    changes = [each for each in readings.changes if table[each.column].dtype.kind == "f"]
    if changes:
        listed = (f"{column}, {change} ({count} cells)" for column, change, count, _ in changes)
        warnings.warn(f"{name} was changed in reading: {'; '.join(listed)}.", stacklevel=5)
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


def _as_labels(y: Any, n_rows: int, name: str, kind: str) -> Array:
    if kind != "time" and is_time_to_event(y):
        raise CohortError(f"{name} holds times to an event, but the outcome is a {kind}.")
    return _as_column(as_event_times(y, name) if kind == "time" else y, n_rows, name)


def subjects_of(groups: Any, n_rows: int) -> tuple[Array, Array]:
    """Return each row's subject as a number, and the subjects' identifiers."""
    names = np.arange(n_rows) if groups is None else _as_column(groups, n_rows, "groups")
    subjects, identifiers = pd.factorize(names)
    if identifiers.size < 2:
        raise CohortError("All rows belong to one subject; at least two are needed.")
    return subjects, np.asarray(identifiers)


def training_data(X: Any, y: Any, groups: Any, kind: str = "class") -> tuple[Dataset, Array]:
    """Return the dataset and its subjects' identifiers."""
    table = _as_features(X)
    kind = "time" if kind == "class" and is_time_to_event(y) else kind
    outcome, labels = outcome_kind(kind).of(_as_labels(y, len(table), "y", kind), "y")
    subjects, identifiers = subjects_of(groups, len(table))
    return Dataset(table, labels, subjects, np.ones(len(table)), outcome), identifiers


def validation_data(valid: Any, train: Dataset, identifiers: Array | None) -> Dataset:
    """Check `(X, y)` or `(X, y, groups)` against the training data."""
    if not isinstance(valid, tuple | list) or len(valid) not in (2, 3):
        raise CohortError("valid must be (X_valid, y_valid) or (X_valid, y_valid, groups_valid).")
    table = _as_features(valid[0], "X_valid", train.features)
    given = _as_labels(valid[1], len(table), "y_valid", train.outcome.kind)
    labels = train.outcome.encoded(given, "y_valid")
    if len(valid) == 3:
        if identifiers is None:
            raise CohortError(
                "Validation groups were given without training groups to compare them with."
            )
        names = map(str, _as_column(valid[2], len(table), "groups_valid"))
        refuse_shared_subjects(list(map(str, identifiers)), list(names), "validation")
    else:
        refuse_copied_rows(train.features, table, "validation")
    return Dataset(table, labels, np.arange(len(table)), np.ones(len(table)), train.outcome)
