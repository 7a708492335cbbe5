"""A user's times to an event, checked at the door."""

from typing import Any, Self

import numpy as np
import pandas as pd

from cohortlens.arrays import Array, Bools, Floats
from cohortlens.errors import CohortError
from cohortlens.stats.events import COMPETING, EVENT, EVENT_TIMES, event_times


class TimeToEvent(np.ndarray[Any, Any]):
    """When each row's follow-up ended, and how: the `y` of a survival model.

    It is a structured array, so it can be indexed and split like any other `y`. Its fields are
    "time" and "status", which is 0 for censored, 1 for the event and 2 for a competing event.

    Args:
        time: From baseline to the end of follow-up, in any one unit.
        event: True or 1 where follow-up ended in the event.
        competing: True or 1 where it ended in something that rules the event out, such as death.
            Rows with neither are censored.

    Raises:
        CohortError: If a time is missing or negative, or a row's ending is unclear.

    Example:
        >>> import cohortlens as cl
        >>> y = cl.TimeToEvent([12, 60, 31], event=[1, 0, 0], competing=[0, 0, 1])
        >>> y[1:]["status"].tolist()
        [0, 2]
    """

    def __new__(cls, time: Any, event: Any, competing: Any = None) -> Self:
        times = as_times(time, "time")
        happened = _flags(event, "event", times.size)
        ruled_out = False if competing is None else _flags(competing, "competing", times.size)
        if (both := happened & ruled_out).any():
            raise CohortError(
                f"{both.sum()} rows have both the event and a competing event (first: row "
                f"{both.argmax()}). Mark only the one that came first."
            )
        return event_times(times, EVENT * happened + COMPETING * ruled_out).view(cls)

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        return np.asarray(part) if isinstance(key, str) and self.ndim else part


def is_time_to_event(y: Any) -> bool:
    """Return whether `y` is a structured array, as ours and scikit-survival's are."""
    return isinstance(y, np.ndarray) and y.dtype.names is not None


def as_event_times(y: Any, name: str = "y") -> Array:
    """Return the labels in a `TimeToEvent`, or in scikit-survival's array of event and time."""
    if is_time_to_event(y) and y.dtype == EVENT_TIMES and np.isin(y["status"], range(3)).all():
        return event_times(as_times(y["time"], f"{name}'s time"), y["status"])
    if is_time_to_event(y) and len(y.dtype) == 2 and y.dtype[0].kind == "b":
        event, time = y.dtype.names
        return event_times(as_times(y[time], f"{name}'s time"), EVENT * y[event])
    raise CohortError(
        f"{name} must be cohortlens.TimeToEvent(time, event, competing), or scikit-survival's "
        "structured array of a boolean event and a time."
    )


def as_times(values: Any, name: str) -> Floats:
    """Return a list of times as floats."""
    column = _numbers(values, name, "numbers, such as months from baseline")
    if (wrong := ~np.isfinite(column) | (column < 0)).any():
        raise CohortError(
            f"{name} must be finite and not negative, but {wrong.sum()} of its {column.size} "
            f"entries are not (first: {column[wrong][0]:g}, at place {wrong.argmax()})."
        )
    return column


def _flags(values: Any, name: str, n_rows: int) -> Bools:
    column = _numbers(values, name, "True or False, or 1 or 0")
    if column.size != n_rows:
        raise CohortError(f"{name} has {column.size} entries, but time has {n_rows}.")
    if (wrong := (column != 0) & (column != 1)).any():
        raise CohortError(
            f"{name} must hold True or False, or 1 or 0, but row {wrong.argmax()} holds "
            f"{column[wrong][0]:g}. For a column of codes, pass a comparison, such as status == 2."
        )
    return np.asarray(column == 1)


def _numbers(values: Any, name: str, expected: str) -> Floats:
    cells = np.asarray(values)
    if cells.ndim != 1 or cells.size == 0:
        raise CohortError(f"{name} must be one list of {expected}; its shape is {cells.shape}.")
    if cells.dtype.kind in "mM":  # which would become counts of nanoseconds
        raise CohortError(f"{name} must hold {expected}, not dates or durations.")
    try:
        return pd.Series(cells).to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise CohortError(f"{name} must hold {expected}: {error}") from error
