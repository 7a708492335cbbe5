"""Each subject's change per year, and how much weight its precision earns it."""

from dataclasses import dataclass

import numpy as np

from cohortlens.arrays import Floats, Ints

_LEAST_TRUE_SHARE = 0.05  # of the slopes' variance; keeps a few long follow-ups from taking over


@dataclass(frozen=True, eq=False)
class Slopes:
    """A least-squares line through each subject's visits."""

    slopes: Floats
    spans: Floats  # the sum of squared distances of the visits' times from their mean
    residuals: Floats  # the sum of squared distances of the scores from the line
    n_visits: Ints

    @classmethod
    def fit(cls, subjects: Ints, years: Floats, scores: Floats) -> "Slopes":
        """Subjects are numbered without gaps, and each has visits at two times or more."""
        counts = np.bincount(subjects)
        years, scores = (
            each - (np.bincount(subjects, each) / counts)[subjects] for each in (years, scores)
        )
        spans = np.bincount(subjects, years**2)
        slopes = np.bincount(subjects, years * scores) / spans
        residuals = np.bincount(subjects, (scores - slopes[subjects] * years) ** 2)
        return cls(slopes, spans.astype(float), residuals.astype(float), counts)

    def take(self, rows: Ints) -> "Slopes":
        return Slopes(
            self.slopes[rows], self.spans[rows], self.residuals[rows], self.n_visits[rows]
        )

    def weights(self) -> Floats:
        """Return one over each slope's variance, true differences included, scaled to mean 1."""
        freedom = np.sum(self.n_visits - 2)
        if freedom == 0 or self.slopes.size < 2 or np.ptp(self.slopes) == 0:
            # Nothing shows the noise, so take it to be half of a typical slope's variance.
            weights = self.spans / (self.spans + np.median(self.spans))
        else:
            noise = self.residuals.sum() / freedom / self.spans
            # DerSimonian and Laird's estimate, in which noisy slopes count little.
            share = self.spans / self.spans.sum()
            spread = share @ (self.slopes - share @ self.slopes) ** 2
            between = (spread - (share * (1 - share)) @ noise) / (1 - share @ share)
            weights = 1 / (noise + max(between, _LEAST_TRUE_SHARE * spread))
        return np.asarray(weights / weights.mean())
