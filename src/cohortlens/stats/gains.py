"""Paired differences between models on the same held-out rows, all with one kind of interval."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from cohortlens.arrays import Floats, Ints
from cohortlens.seeds import Seed
from cohortlens.stats.intervals import Interval, percentile_interval, resample_subjects
from cohortlens.stats.metrics import Metric
from cohortlens.stats.performance import Predictions, ScoredRows


@dataclass(frozen=True, eq=False)
class Gains:
    """Held-out rows, and for each the fold that held it out if there were several.

    Resampling subjects holds the fitted models fixed. Where the folds' gains differ by more than
    that explains, an interval takes their spread instead, and so describes the procedure.
    """

    rows: ScoredRows
    fold_of: Ints | None
    seed: Seed

    def among(self, rows: Ints) -> "Gains":
        fold_of = None if self.fold_of is None else self.fold_of[rows]
        return Gains(self.rows.take(rows), fold_of, self.seed)

    def between(self, metric: Metric, first: Predictions, second: Predictions) -> Interval:
        """Return how much better `first` scores than `second`."""
        return self.over(metric, second, first.scored_by(metric)[None, None])[0]

    def over(self, metric: Metric, reference: Predictions, groups: Floats) -> list[Interval]:
        """Return the mean gain of each group of fits, given as (group, fit, row, output)."""
        labels, (n_groups, n_fits) = self.rows.labels, groups.shape[:2]
        sets = np.concatenate([reference.scored_by(metric)[None], *groups])

        def gains(weights: Floats, rows: Ints | slice = slice(None)) -> Floats:
            scores = metric(sets[:, rows], labels[rows], weights[:, rows])
            return np.asarray((scores[1:] - scores[0]).reshape(n_groups, n_fits, -1).mean(axis=1).T)

        draws = resample_subjects(gains, self.rows.clusters, self.rows.weights, self.seed)
        # Seeing no prediction change among n subjects does not show that none ever would.
        least = 2 / self.rows.n_subjects() * (1 if metric.winner_only else 0.25)
        halves = np.full(n_groups, least * labels.std() if metric.has_units else least)
        if self.fold_of is not None:
            folds = (np.flatnonzero(self.fold_of == fold) for fold in np.unique(self.fold_of))
            by_fold = np.array([gains(self.rows.weights[None], rows)[0] for rows in folds])
            halves = np.maximum(halves, _half_width(by_fold[~np.isnan(by_fold).any(axis=1)]))
        return [
            Interval(gain + 0.0, min(low, gain - half), max(high, gain + half))
            for (gain, low, high), half in zip(
                map(percentile_interval, draws.T), halves.tolist(), strict=True
            )
        ]


def _half_width(by_fold: Floats) -> Floats | float:
    """Nadeau and Bengio's corrected t interval, since the folds' training sets overlap."""
    if (k := len(by_fold)) < 2:
        return 0.0
    return np.asarray(
        stdtrit(k - 1, 0.975) * by_fold.std(axis=0, ddof=1) * np.sqrt(1 / k + 1 / (k - 1))
    )
