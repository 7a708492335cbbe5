"""Numbers that stand for "missing" in a column that nobody has described."""

from typing import NamedTuple

import numpy as np

from cohortlens.arrays import Bools, Floats
from cohortlens.vocabulary.scores import Score

_LARGE = (888, 888.8, 995, 996, 997, 998, 999, 8888, 9999, 99999)
_SMALL = (8, 9, 88, 88.8, 95, 96, 97, 98, 99)
_LARGE_NEGATIVE = (-88, -99, -888, -999, -8888, -9999, -99999)
_SMALL_NEGATIVE = (-1, -4, -7, -8, -9)
_ALL = np.sort([*_LARGE, *_SMALL, *_LARGE_NEGATIVE, *_SMALL_NEGATIVE])
_FAR, _APART = 2.5, 1.25  # times the largest measurement
_LEAST_VALUES = 10  # fewer do not show where a column's values end
_ON_SCALE = 0.9
_MOST_NEAR_SLIPS = 2


class Codes(NamedTuple):
    """The codes that a column holds, and the values that may or may not be codes."""

    certain: list[float]
    doubtful: list[float]


def has_fractions(values: Floats) -> bool:
    return bool((np.floor(values) < values).any())


def _are_codes(values: Floats) -> Bools:
    """Like `isin`, which is slow for a short column."""
    return np.asarray(_ALL.take(_ALL.searchsorted(values), mode="clip") == values)


def on_usual_scale(values: Floats, score: Score) -> bool:
    """Return whether a column named after a score holds it, and not its z-score or change."""
    values = values[~np.isnan(values)]
    inside = (values >= score.low) & (values <= score.high)
    strays = values[~inside & ~_are_codes(values)]
    if not inside.sum() >= _ON_SCALE * (inside.sum() + strays.size) > 0:
        return False
    # A slip is a whole number, and stands alone. An age in months runs on past the limit.
    near = np.abs(strays - strays.clip(score.low, score.high)) <= (score.high - score.low) / 2
    return not has_fractions(strays) and np.unique(strays[near]).size <= _MOST_NEAR_SLIPS


def codes_outside(values: Floats, low: float, high: float) -> list[float]:
    """Return the usual codes that occur beyond a known range."""
    return [code for code in np.intersect1d(values, _ALL).tolist() if not low <= code <= high]


def far_codes(low: float, high: float) -> list[float]:
    """Return the large codes that no column with this range of measurements could hold."""
    reach = _FAR * max(abs(low), abs(high))
    return [code for code in _LARGE if code > reach] + [
        code for code in _LARGE_NEGATIVE if -code > reach or low >= 0
    ]


def codes_in(values: Floats) -> Codes:
    """Judge each of the usual codes by how far it lies from the other values."""
    found = Codes([], [])
    coded = _are_codes(values)
    if not coded.any():
        return found
    real = values[~coded & np.isfinite(values)]
    if real.size < 2 or np.ptp(real) == 0:
        return found
    low, high = real.min(), real.max()
    far = far_codes(low, high)
    for code, count in zip(*np.unique(values[coded], return_counts=True), strict=True):
        if code in far:
            found.certain.append(code)
        elif real.size < _LEAST_VALUES:
            continue
        elif code in _SMALL_NEGATIVE:
            if low >= 0 and not _ends_a_tail(code, count, real):
                # -1 may be the step below a scale's 0, and surely is in -1, 0, 1.
                if code != -1 or low > 1 or has_fractions(real):
                    found.certain.append(code)
                elif high > 1:
                    found.doubtful.append(code)
        elif abs(code) > _FAR * max(-low, high) and (abs(code) > 9 or not has_fractions(real)):
            if not _ends_a_tail(code, count, values[np.abs(values) < abs(code)]):
                found.certain.append(code)
        elif abs(code) in (99, 999, 9999) and abs(code) > _APART * max(-low, high) and count > 2:
            found.doubtful.append(code)
    return found


def _ends_a_tail(code: float, count: int, real: Floats) -> bool:
    """Return whether a value is rare, and no further out than a thin tail could reach."""
    nearest = real.min() if code < 0 else real.max()
    thin = np.mean(real == nearest) < 0.05 or np.sum(real == nearest) == 1
    # A count that thins out by 3, such as of admissions, can well have a stray 8.
    is_count = 0 < code < 10 and nearest >= 3
    return bool(count <= 2 and thin and (is_count or abs(code - nearest) <= np.ptp(real) / 4))
