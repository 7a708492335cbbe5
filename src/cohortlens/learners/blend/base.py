"""What the blends share, whatever their outcome."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.learners.base import Learner, Sample
from cohortlens.learners.blend.training import Prepared, Training
from cohortlens.seeds import Seed


@dataclass(frozen=True)
class AnyBlend(Learner):
    """Members that are tuned and stacked on held-out scores."""

    effort: float = 1.0  # scales the number of trees

    name = "blend"
    is_random = True
    is_calibrated = True
    fits_each_class = True
    describes_no_one = True
    fixed_seconds: ClassVar[float]  # of a fit, however few its rows

    @abstractmethod
    def held_out(self, sample: Sample, state: int) -> tuple[Floats, Floats]:
        """Return every row's outputs from fits without its subject: the blend's, and each member's.

        Their shapes are (n_rows, n_outputs) and (n_members, n_rows, n_outputs).
        """

    def training(self, data: Prepared, rows: Ints, state: int) -> Training:
        weights = data.weights * np.bincount(rows, minlength=data.order.size)[data.order]
        return Training(data, weights, Seed(int(state)), self.effort)

    def seconds(self, n_rows: Any, n_features: int, n_queries: int) -> Any:
        fitting = self.fixed_seconds + n_rows * (6e-5 + 1.3e-6 * n_features)
        return fitting * (0.4 + 0.6 * self.effort) + 2e-5 * self.effort * n_queries

    def replicate(self) -> Self:
        return replace(self, effort=0.25)
