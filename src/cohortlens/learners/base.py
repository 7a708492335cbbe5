"""What valuation and selection ask of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from cohortlens.arrays import Array, Floats, Ints

Parts = dict[str, Any]  # arrays; one whose name ends in ".json" holds the bytes of such a file


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows ready for a learner.

    For classes, `targets` run from 0 to `n_outputs` - 1. For a number they are floats, and there is
    one output. For a time to an event they are `EVENT_TIMES`, and the outputs are a score, higher
    for sooner, and then the risk at each of `times`.
    """

    features: Any  # a float array, or the user's own table for a pipeline
    targets: Array
    weights: Floats
    n_outputs: int
    groups: Ints | None = None  # each row's family or subject; None if rows are independent
    times: Floats | None = None  # ascending; only for a time to an event

    @property
    def weighted(self) -> bool:
        return bool(np.any(self.weights != 1))

    def take(self, rows: Ints) -> "Sample":
        features = self.features.take(rows, axis=0)
        groups = None if self.groups is None else self.groups[rows]
        targets, weights = self.targets[rows], self.weights[rows]
        return Sample(features, targets, weights, self.n_outputs, groups, self.times)


class Subsets(NamedTuple):
    """Subset `i` is `members[offsets[i]:offsets[i + 1]]`."""

    members: Ints  # uint32
    offsets: Ints  # int64

    @classmethod
    def of(cls, parts: list[Ints]) -> "Subsets":
        offsets = np.cumsum([0, *map(len, parts)])
        return cls(np.concatenate(parts).astype(np.uint32), offsets)

    def parts(self) -> list[Ints]:
        return np.split(self.members, self.offsets[1:-1])


class Model(Protocol):
    """A fitted model."""

    def predict(self, features: Any) -> Floats:
        """Return (n_rows, n_outputs): probabilities for classes, or the number."""


class Refitter(Protocol):
    """A training sample and query rows, prepared once for many fits."""

    def __call__(self, subsets: Subsets, states: Ints) -> Floats:
        """Fit on each subset of rows and predict the queries: (n_subsets, n_queries, n_outputs).

        No subset is empty or holds one class alone. `states` seed the fits.
        """


@dataclass(frozen=True, eq=False)
class OneByOne:
    """A refitter for a model that cannot fit many subsets in one call."""

    fit: Callable[[Ints, int], Model]  # from a subset's rows and its state
    queries: Any

    def __call__(self, subsets: Subsets, states: Ints) -> Floats:
        models = map(self.fit, subsets.parts(), states)
        return np.stack([model.predict(self.queries) for model in models])


class Learner(ABC):
    """A way to fit models."""

    name: str
    needs_scaling = False
    takes_raw_table = False  # it does its own encoding and imputing
    is_random = False  # two fits on the same rows may differ
    holds_gil = False  # threads would not run its fits side by side
    gives_only_winners = False  # a classifier without probabilities
    fits_each_class = False  # of three or more, so that the time grows with their number
    is_calibrated = False  # its outputs need no further calibration
    describes_no_one = False  # each of its leaves and categories holds five subjects or more

    @abstractmethod
    def fit(self, sample: Sample, state: int) -> Model:
        """Fit on all of `sample`."""

    def fit_on(self, sample: Sample, rows: Ints, state: int) -> Model:
        """Learn from `rows` only. A learner that calibrates itself does so for all of `sample`."""
        return self.fit(sample.take(rows), state)

    @abstractmethod
    def refitter(self, sample: Sample, queries: Any, winner_only: bool = False) -> Refitter:
        """Prepare for many fits. With `winner_only`, only the most probable class must be right."""

    @abstractmethod
    def seconds(self, n_rows: Any, n_features: int, n_queries: int) -> Any:
        """Return the rough time of one refit.

        This is a formula and never a clock, since it steers sampling, which must repeat exactly.
        """

    @property
    def signature(self) -> str:
        """What identifies the learner among a run's settings."""
        return self.name

    def pack(self, model: Any) -> Parts | None:
        """Return a fitted model as plain data, or None if it has no form that is safe to store."""
        return None

    def unpack(self, parts: Parts, n_features: int, n_outputs: int) -> Model:
        """Undo `pack`. The parts come from files, so raise ValueError unless they are sound."""
        raise ValueError(f"{self.name} cannot be stored")

    def replicate(self) -> "Learner":
        """Return the learner that is fitted to each resample, for the intervals of risks."""
        return self

    def bag_member(self) -> "Learner":
        """Return the learner that out-of-bag valuation fits to each bootstrap sample."""
        return self
