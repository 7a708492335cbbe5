"""What the survival learners share: rows in order of time, and checks of stored arrays."""

from dataclasses import dataclass, replace

import numpy as np

from cohortlens.arrays import Array, Floats, Ints
from cohortlens.kernels.cox import Cause
from cohortlens.learners.base import Parts, Sample
from cohortlens.stats.events import CAUSES, CENSORED


def time_order(labels: Array) -> Ints:
    """Return the order of time. Where times tie, the censored come last."""
    return np.lexsort((labels["status"] == CENSORED, labels["time"]))


def times_of(sample: Sample) -> Floats:
    if sample.times is None:
        raise ValueError("A sample for a time to an event needs its grid of times.")
    return np.array(sample.times, float)


def on_grid(sample: Sample, times: Floats) -> Sample:
    return replace(sample, times=times, n_outputs=1 + times.size)


def cause_of(labels: Array, weights: Floats, status: int) -> Cause:
    """`labels` are in order of time."""
    happened, ended = labels["status"] == status, labels["status"] != CENSORED
    return Cause(labels["time"].copy(), happened, ended, np.array(weights, float))


@dataclass(frozen=True, eq=False)
class InTimeOrder:
    """A sample's rows that have weight, sorted by time."""

    sample: Sample
    causes: list[Cause]

    @classmethod
    def of(cls, sample: Sample) -> "InTimeOrder":
        order = time_order(sample.targets)
        sample = sample.take(order[sample.weights[order] > 0])
        return cls(sample, [cause_of(sample.targets, sample.weights, each) for each in CAUSES])


def stored_numbers(parts: Parts, name: str, *shape: int) -> Floats:
    """Return an array of a stored model, once it is known to be sound."""
    if parts[name].shape != shape or not np.isfinite(parts[name]).all():
        raise ValueError(f"its array {name!r} is not sound")
    return np.array(parts[name], float, order="C")


def stored_baselines(parts: Parts, name: str, n_outputs: int) -> Floats:
    baselines = stored_numbers(parts, name, len(CAUSES), n_outputs - 1)
    if np.any(np.diff(baselines, prepend=0) < 0):
        raise ValueError("its cumulative hazards fall")
    return baselines
