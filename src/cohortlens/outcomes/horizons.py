"""The times at which risks are given."""

import numpy as np

from cohortlens.arrays import Array
from cohortlens.stats.events import EVENT

_MOST_STEPS = 12
_ROUND_MONTHS = (1, 2, 3, 6, 12, 24, 36, 60, 120, 180, 240, 300, 360, 480, 600)
_STILL_FOLLOWED = 0.1


def default_horizon(labels: Array) -> float:
    """Return the last round time up to which a tenth are followed, if half the events precede it.

    Otherwise return that time unrounded, or that of the middle event if it is later.
    """
    reached = float(np.quantile(labels["time"], 1 - _STILL_FOLLOWED, method="lower"))
    middle = float(np.median(labels["time"][labels["status"] == EVENT]))
    fitting = [months for months in _ROUND_MONTHS if max(middle, reached / 2) <= months <= reached]
    return float(fitting[-1]) if fitting else max(reached, middle)


def time_grid(horizons: tuple[float, ...]) -> tuple[float, ...]:
    """Return the horizons and even steps up to the last. No outcome has a part in these."""
    if not horizons:
        return ()
    last = horizons[-1]
    fitting = [step for step in _ROUND_MONTHS if _MOST_STEPS / 2 < last / step <= _MOST_STEPS]
    step = fitting[0] if fitting else last / _MOST_STEPS
    steps = (float(f"{step * number:.4g}") for number in range(1, _MOST_STEPS + 1))
    apart = (time for time in steps if min(abs(time - each) for each in horizons) > step / 10)
    return tuple(sorted({*horizons, *(time for time in apart if time < last)}))
