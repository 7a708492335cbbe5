"""Intervals that resample subjects, however many rows each has."""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.seeds import Seed

N_RESAMPLES = 1000
Z_95 = NormalDist().inv_cdf(0.975)
# In cross-validation each subject also trains the models that judge the others. Resampling sees one
# direction of that influence, so the variance of a null difference can be twice its estimate.
CV_VARIANCE_FACTOR = 2
_CELLS_AT_ONCE = 2_000_000


class Interval(NamedTuple):
    """An estimate and its 95% limits."""

    estimate: float
    low: float
    high: float

    def stored(self, name: str) -> dict[str, object]:
        """Return the keys by which `summary.json` holds it."""
        return {name: self.estimate, f"{name}_interval": [self.low, self.high]}

    def covering(self, low: float, high: float) -> "Interval":
        """Widen the limits to these, where they are narrower."""
        return Interval(self.estimate, min(self.low, low), max(self.high, high))


def interval_columns(*names: str) -> list[str]:
    """Return the columns in which a table holds each estimate and its limits."""
    return [f"{name}{end}" for name in names for end in ("", "_low", "_high")]


def resample_subjects(
    statistic: Callable[[Floats], Floats],
    subjects: Ints,
    weights: Floats,
    seed: Seed,
    count: int = N_RESAMPLES,
) -> Floats:
    """Return `statistic` for the rows as they are, then for each of `count` resamples.

    It maps row weights (n_weightings, n_rows) to an array whose first axis is the weighting.
    This is the Bayesian bootstrap: subjects get exponential weights, so no class can vanish.
    """
    generator, n_subjects = seed.generator(), int(subjects.max()) + 1
    step = max(1, _CELLS_AT_ONCE // subjects.size)
    results = [statistic(weights[None])]
    for start in range(0, count, step):
        draws = generator.standard_exponential((min(step, count - start), n_subjects))
        results.append(statistic(draws.take(subjects, axis=1) * weights))
    return np.concatenate(results)


def percentile_interval(draws: Floats) -> Interval:
    """Summarise one column of `resample_subjects`."""
    low, high = np.quantile(draws[1:], [0.025, 0.975])
    return Interval(float(draws[0]), float(low), float(high))


def wilson_interval(share: float, n: float) -> Interval:
    """Return Wilson's interval for a share of `n` independent cases."""
    from statsmodels.stats.proportion import proportion_confint

    low, high = proportion_confint(share * n, n, method="wilson")
    return Interval(share, min(share, float(low)), max(share, float(high)))


def share_interval(draws: Floats, n_subjects: int) -> Interval:
    """Like `percentile_interval`, for a proportion: 12 right out of 12 is not certainty."""
    resampled = percentile_interval(draws)
    if n_subjects == 0 or np.isnan(resampled.estimate):
        return resampled
    floor = wilson_interval(min(resampled.estimate, 1.0), n_subjects)
    return resampled.covering(floor.low, floor.high)
