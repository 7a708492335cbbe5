"""A fitted model together with its preprocessing and calibration."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.learners.base import Model, Sample
from cohortlens.learners.dataset import Transform
from cohortlens.seeds import Seed
from cohortlens.stats.calibration import Calibrator
from cohortlens.stats.performance import Predictions


@dataclass(frozen=True, eq=False)
class Predictor:
    """Everything that turns a table of features into risks and explanations."""

    columns: list[str]
    transform: Transform
    model: Model
    calibrator: Calibrator
    background: Any  # transformed training rows in random order, which stand in for absent features

    @property
    def n_outputs(self) -> int:
        return self.calibrator.offsets.size

    def __call__(self, features: pd.DataFrame) -> Predictions:
        probabilities = self.model.predict(self.transform(features[self.columns]))
        return Predictions(probabilities, self.calibrator(probabilities))


def background_of(sample: Sample, seed: Seed) -> Any:
    """Return all training rows up to 1,000. Larger tables grow deeper trees, and get fewer."""
    n_rows = len(sample.targets)
    size = int(np.clip(2_000_000 / n_rows, 100, 1000))
    return sample.take(seed.generator().permutation(n_rows)[:size]).features
