"""A fitted model together with its preprocessing and calibration."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, stdtrit

from cohortlens.arrays import Floats
from cohortlens.learners.base import Model, Sample
from cohortlens.learners.dataset import Transform
from cohortlens.learners.harmoniser import Harmoniser, NewRows
from cohortlens.seeds import Seed
from cohortlens.stats.calibration import Calibrator
from cohortlens.stats.performance import Predictions

MOST_BACKGROUND = 1000


@dataclass(frozen=True, eq=False)
class Predictor:
    """Everything that turns a table of features into risks and explanations.

    The table for a new cohort is `inputs(cohort)`, since a model may need each row's site.
    """

    columns: list[str]
    transform: Transform
    model: Model
    calibrator: Calibrator
    background: Any  # transformed training rows in random order, which stand in for absent features
    threshold: float | None = None  # see `Predictions`
    replicates: tuple[Model, ...] = ()  # refits on resampled subjects
    harmoniser: Harmoniser | None = None

    def inputs(self, cohort: NewRows) -> pd.DataFrame:
        """Return a cohort's features, without site effects if the model was trained so."""
        if self.harmoniser is None:
            return cohort.features
        return self.harmoniser(cohort.features, self.harmoniser.context_of(cohort))

    @property
    def n_outputs(self) -> int:
        return self.calibrator.offsets.size

    def __call__(self, features: pd.DataFrame) -> Predictions:
        return self.from_outputs(self.model.predict(self._rows(features)))

    def from_outputs(self, outputs: Floats) -> Predictions:
        return Predictions(outputs, self.calibrator(outputs), self.threshold)

    def members(self, features: pd.DataFrame) -> dict[str, Predictions]:
        """Return the predictions of each model within a blend. Other models have none."""
        members: dict[str, Floats] = getattr(self.model, "members", lambda rows: {})(
            self._rows(features)
        )
        return {name: self.from_outputs(outputs) for name, outputs in members.items()}

    def risk_limits(self, features: pd.DataFrame) -> tuple[Floats, Floats]:
        """Return each risk's limits: a t interval from the replicates' spread in log-odds."""
        rows = self._rows(features)
        centre, *others = (
            logit(self.calibrator(model.predict(rows)).clip(1e-6, 1 - 1e-6))
            for model in (self.model, *self.replicates)
        )
        half = stdtrit(len(others) - 1, 0.975) * np.std(others, axis=0, ddof=1)
        return expit(centre - half), expit(centre + half)

    def limit_columns(self, features: pd.DataFrame, classes: tuple[str, ...]) -> dict[str, Floats]:
        """Return those limits as `predictions.csv` names them. They need replicates."""
        if not self.replicates:
            return {}
        return {
            f"risk_{end}_{name}": own
            for end, risks in zip(("low", "high"), self.risk_limits(features), strict=True)
            for name, own in zip(classes, risks.T, strict=True)
        }

    def _rows(self, features: pd.DataFrame) -> Any:
        return self.transform(features[self.columns])


def background_of(sample: Sample, seed: Seed) -> Any:
    """Return all training rows up to 1,000. Larger tables grow deeper trees, and get fewer."""
    n_rows = len(sample.targets)
    size = int(np.clip(2_000_000 / n_rows, 100, MOST_BACKGROUND))
    return sample.take(seed.generator().permutation(n_rows)[:size]).features
