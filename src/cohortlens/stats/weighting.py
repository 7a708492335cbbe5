"""Weights that are estimated from the outcomes, and so must be estimated anew within a fold."""

from typing import Protocol

from cohortlens.arrays import Floats, Ints


class Weighting(Protocol):
    """What the rows' weights follow from, such as follow-up."""

    def take(self, rows: Ints) -> "Weighting": ...

    def weights(self) -> Floats:
        """Return each row's weight, with a mean of one."""
