"""Risk within a fixed time, when some subjects leave before it."""

from dataclasses import dataclass, replace

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.stats.intervals import Interval


@dataclass(frozen=True, eq=False)
class Censoring:
    """Those whose outcome at `horizon` is known, and those who left too early to tell."""

    horizon: float
    months: Floats  # per known subject: to their event, or any time from the horizon on
    events: Bools  # per known subject: whether the event came by the horizon
    left_at: Floats  # per censored subject
    censored_weight: float = 1.0

    def take(self, rows: Ints) -> "Censoring":
        """Keep some known subjects, and the same share of each censored one."""
        share = self.censored_weight * len(rows) / len(self.months)
        return replace(
            self, months=self.months[rows], events=self.events[rows], censored_weight=share
        )

    def weights(self) -> Floats:
        """Return one over each known subject's chance of staying long enough, scaled to mean 1."""
        times, leaving = np.unique(self.left_at, return_counts=True)
        # An event at the moment of a departure counts as coming first.
        known = len(self.months) - np.searchsorted(np.sort(self.months), times, "right")
        at_risk = known + self.censored_weight * np.cumsum(leaving[::-1])[::-1]
        staying = np.concatenate([[1], np.cumprod(1 - self.censored_weight * leaving / at_risk)])
        weights = 1 / staying[np.searchsorted(times, np.minimum(self.months, self.horizon), "left")]
        return np.asarray(weights / weights.mean())

    def kaplan_meier_risk(self) -> Interval:
        """Return the share converted by the horizon, with Greenwood's interval."""
        from scipy import stats

        censored = np.concatenate([self.months[~self.events], self.left_at])
        curve = stats.ecdf(stats.CensoredData(self.months[self.events], right=censored)).cdf
        limits = curve.confidence_interval()
        return Interval(
            *(float(part.evaluate(self.horizon)) for part in (curve, limits.low, limits.high))
        )
