"""A fitted model together with its preprocessing and calibration."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from cohortlens.learners.base import Model
from cohortlens.learners.dataset import Transform
from cohortlens.stats.calibration import Calibrator
from cohortlens.stats.performance import Predictions


@dataclass(frozen=True, eq=False)
class Predictor:
    """Everything that turns a table of features into risks."""

    transform: Transform
    model: Model
    calibrator: Calibrator
    background: Any  # the training rows, transformed, against which predictions are explained

    def __call__(self, features: pd.DataFrame) -> Predictions:
        probabilities = self.model.predict_proba(self.transform(features))
        return Predictions(probabilities, self.calibrator(probabilities))
