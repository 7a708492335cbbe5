"""Risk within a fixed time, when some subjects leave before it."""

from dataclasses import dataclass, replace

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.stats.intervals import Z_95, Interval


@dataclass(frozen=True, eq=False)
class Censoring:
    """Those whose outcome at `horizon` is known, and those who left too early to tell."""

    horizon: float
    months: Floats  # per known subject: to their event or death, or any time from the horizon on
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

    @property
    def deaths(self) -> Bools:
        """Those who are known never to have the event, although they did not reach the horizon."""
        return ~self.events & (self.months < self.horizon)

    def kaplan_meier_risk(self) -> Interval:
        """Return the share converted by the horizon: with deaths, Aalen and Johansen's estimate."""
        from scipy import stats

        if self.deaths.any():
            return self._risk_beside_deaths()
        censored = np.concatenate([self.months[~self.events], self.left_at])
        curve = stats.ecdf(stats.CensoredData(self.months[self.events], right=censored)).cdf
        limits = curve.confidence_interval()
        return Interval(
            *(float(part.evaluate(self.horizon)) for part in (curve, limits.low, limits.high))
        )

    def _risk_beside_deaths(self) -> Interval:
        from statsmodels.duration.survfunc import CumIncidenceRight

        status = np.concatenate([self.events + 2 * self.deaths, np.zeros(self.left_at.size, int)])
        with np.errstate(invalid="ignore", divide="ignore"):
            curve = CumIncidenceRight(np.concatenate([self.months, self.left_at]), status)
        last = np.searchsorted(curve.times, self.horizon, "right") - 1
        risk, error = float(curve.cinc[0][last]), float(np.nan_to_num(curve.cinc_se[0][last]))
        return Interval(risk, max(0, risk - Z_95 * error), min(1, risk + Z_95 * error))
