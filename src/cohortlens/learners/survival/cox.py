"""Ridge Cox regression, once for the event and once for its competitor."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.cox import Cause, baseline_at, fit_ridge, incidences
from cohortlens.learners.base import Learner, OneByOne, Parts, Refitter, Sample
from cohortlens.learners.parts import stored_baselines, stored_numbers
from cohortlens.learners.survival.follow_up import cause_of, time_order, times_of
from cohortlens.stats.events import CAUSES

_TOLERANCE = 1e-10  # in log likelihood
_REFIT_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class CoxModel:
    """Per cause: slopes (2, n_features), and cumulative hazards (2, n_times) at the `centre`."""

    slopes: Floats
    centre: Floats
    baselines: Floats

    def _log_hazards(self, features: Any) -> Floats:
        return self.slopes @ np.asarray(features, float).T - (self.slopes @ self.centre)[:, None]

    def log_hazard(self, features: Any) -> Floats:
        """Return the event's, (n_rows, 1)."""
        return self._log_hazards(features)[:1].T

    linear_scores = log_hazard

    def predict(self, features: Any) -> Floats:
        return incidences(self._log_hazards(features), self.baselines)


@dataclass(frozen=True)
class Cox(Learner):
    """Proportional hazards on standardised features, with Efron's handling of ties."""

    penalty: float | None = None  # None is the number of features

    name = "cox"
    needs_scaling = True

    def fit(self, sample: Sample, state: int) -> CoxModel:
        return _Solver(self, sample, _TOLERANCE)(np.arange(len(sample.targets)), state)

    def refitter(self, sample: Sample, queries: Any, winner_only: bool = False) -> Refitter:
        return OneByOne(_Solver(self, sample, _REFIT_TOLERANCE), np.asarray(queries, float))

    def seconds(self, n_rows: Any, n_features: int, n_queries: int) -> Any:
        return 6e-5 + n_rows * (2e-7 + 1e-8 * n_features) + 1.5e-7 * n_queries

    def pack(self, model: CoxModel) -> Parts:
        return {"slopes": model.slopes, "cox_centre": model.centre, "baselines": model.baselines}

    def unpack(self, parts: Parts, n_features: int, n_outputs: int) -> CoxModel:
        return CoxModel(
            stored_numbers(parts, "slopes", len(CAUSES), n_features),
            stored_numbers(parts, "cox_centre", n_features),
            stored_baselines(parts, "baselines", n_outputs),
        )


class _Solver:
    """A sample laid out as the kernel takes it."""

    def __init__(self, cox: Cox, sample: Sample, tolerance: float) -> None:
        order = time_order(sample.targets)
        self._place_of_row = np.argsort(order)
        features = np.asarray(sample.features, float)[order]
        self._centre = np.average(features, axis=0, weights=sample.weights[order])
        self._columns = np.ascontiguousarray((features - self._centre).T)
        self._causes = [
            cause_of(sample.targets[order], sample.weights[order], each) for each in CAUSES
        ]
        self._penalties = np.array([cox.penalty or features.shape[1]], float)
        self._times, self._tolerance = times_of(sample), tolerance

    def __call__(self, rows: Ints, state: int) -> CoxModel:
        rows = np.sort(self._place_of_row[rows])
        columns = self._columns.take(rows, axis=1)
        slopes = np.zeros((len(CAUSES), len(columns)))
        baselines = np.zeros((len(CAUSES), self._times.size))
        for which, (times, happened, ended, weights) in enumerate(self._causes):
            if (own := happened[rows]).any():
                cause = Cause(times[rows], own, ended[rows], weights[rows])
                slopes[which] = fit_ridge(columns, cause, self._penalties, self._tolerance)[0]
                baselines[which] = baseline_at(self._times, slopes[which] @ columns, cause)
        return CoxModel(slopes, self._centre, baselines)
