"""What the survival learners share: rows in order of time, and their causes."""

from dataclasses import dataclass, replace

import numpy as np

from cohortlens.arrays import Array, Floats, Ints
from cohortlens.kernels.cox import Cause
from cohortlens.learners.base import Sample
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
