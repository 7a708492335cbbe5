"""Values with their sampling error, and the rule that decides when they are precise enough."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cohortlens.arrays import Floats
from cohortlens.errors import CohortError

StoppedBy = Literal["exact", "precision", "budget", "cap"]

# At a tenth, the values correlate at 0.95 with those of an endless run.
TARGET_NOISE_SHARE = 0.1
CAP_SECONDS = 600  # of one core, by the learner's formula
CAP_FITS = 5_000_000
_LEAST_CAP = 2000


@dataclass(frozen=True, eq=False)
class Estimate:
    """One value per subject."""

    values: Floats
    variance: Floats
    evaluations: int
    stopped_by: StoppedBy

    @property
    def noise_share(self) -> float:
        """The share of the values' variance across subjects that is sampling noise."""
        noise, spread = self.variance.mean(), self.values.var()
        return 0.0 if noise == 0 else float(noise / max(spread, noise))

    @property
    def precise(self) -> bool:
        return self.noise_share <= TARGET_NOISE_SHARE


def _least_favourable(parts: list[Estimate]) -> StoppedBy:
    return "cap" if any(part.stopped_by == "cap" for part in parts) else parts[0].stopped_by


def merged(values: Floats, variance: Floats, parts: list[Estimate]) -> Estimate:
    """Return values combined from `parts`, with their total work."""
    return Estimate(
        values, variance, sum(part.evaluations for part in parts), _least_favourable(parts)
    )


def mean_of_runs(runs: list[Estimate]) -> Estimate:
    variance = np.mean([run.variance for run in runs], axis=0) / len(runs)
    return merged(np.mean([run.values for run in runs], axis=0), variance, runs)


def fit_cap(seconds_each: float) -> int:
    """Return the most fits that a run without a budget may use."""
    return int(np.clip(CAP_SECONDS / seconds_each, _LEAST_CAP, CAP_FITS))


def require_budget(budget: int | None, least: int, method: str) -> None:
    if budget is not None and budget < least:
        raise CohortError(
            f"A budget of {budget} model fits is too small: {method} needs at least {least} here."
        )


def round_sizes(first: int, quick_growth_until: int) -> Iterator[int]:
    """Yield rounds that double the total at first, then add a fifth, so as to overshoot little."""
    total, size = 0, first
    while True:
        yield size
        total += size
        size = total if total < quick_growth_until else total // 5 + 1


def expected_total(estimate: Estimate, limit: int) -> float:
    """Project the fits that precision will take, for the progress bar."""
    share = min(estimate.noise_share, 0.98)
    needed = share / (1 - share) * (1 - TARGET_NOISE_SHARE) / TARGET_NOISE_SHARE
    return min(limit, estimate.evaluations * max(needed, 1.2))
