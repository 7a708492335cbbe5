"""Labels for a time to an event: when follow-up ended, and how."""

from typing import Any

import numpy as np

from cohortlens.arrays import Array

EVENT_TIMES = [("time", "f8"), ("status", "i1")]
CENSORED, EVENT, COMPETING = 0, 1, 2
NOT_YET_KNOWN = -1  # the status of a row that is to be predicted
CAUSES = (EVENT, COMPETING)


def event_times(time: Any, status: Any) -> Array:
    """Return one label per row, as a structured array of `EVENT_TIMES`."""
    labels = np.empty(len(time), EVENT_TIMES)
    labels["time"], labels["status"] = time, status
    return labels
