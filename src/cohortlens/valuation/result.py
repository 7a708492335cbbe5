"""The values that users get back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.arrays import Array, Floats
from cohortlens.valuation.estimate import Estimate, StoppedBy


@dataclass(frozen=True, eq=False)
class SubjectValues:
    """One value per subject, in the order in which subjects first appear.

    Attributes:
        subjects: The identifiers.
        values: Higher is more useful.
        stderr: Sampling error of the computation only, not the luck of the cohort or the folds.
        method: How the values were computed.
        metric: What they measure, for the methods that use one.
        evaluations: Coalitions scored, over all folds.
        stopped_by: "precision", "cap", "budget", or "exact" for a method that does not sample.
        noise_share: The share of the values' variance that is sampling noise.
        converged: Whether the values met the target precision.
    """

    subjects: Array
    values: Floats
    stderr: Floats
    method: str
    metric: str
    evaluations: int
    stopped_by: StoppedBy
    noise_share: float
    converged: bool

    @classmethod
    def of(cls, estimate: Estimate, subjects: Array, method: str, metric: str) -> "SubjectValues":
        reason = estimate.stopped_by
        converged = reason == "precision" or (reason != "cap" and estimate.precise)
        return cls(
            subjects,
            estimate.values,
            np.sqrt(estimate.variance),
            method,
            metric,
            estimate.evaluations,
            reason,
            estimate.noise_share,
            converged,
        )

    def to_frame(self) -> pd.DataFrame:
        """Return the columns `subject`, `value` and `stderr`."""
        return pd.DataFrame({"subject": self.subjects, "value": self.values, "stderr": self.stderr})

    def summary(self) -> dict[str, Any]:
        """Return how the values were computed, without the values."""
        names = ("method", "metric", "evaluations", "stopped_by", "noise_share", "converged")
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        details = ", ".join(
            f"{name}={value:.2g}" if isinstance(value, float) else f"{name}={value!r}"
            for name, value in self.summary().items()
        )
        return f"SubjectValues({len(self.subjects)} subjects, {details})"
