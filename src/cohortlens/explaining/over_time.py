"""How each feature's effect on a forest's risk grows and fades with time."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Self

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats, Ints
from cohortlens.execution import Executor
from cohortlens.explaining.attribution import Attribution, explain_outputs, shap_table
from cohortlens.explaining.from_survival import with_outputs
from cohortlens.learners.predictor import Predictor
from cohortlens.seeds import Seed

_MOST_VALUES = 10_000_000


@dataclass(frozen=True, eq=False)
class OverTime:
    """The times that are explained, and their places among a model's outputs."""

    times: Floats
    places: Ints

    @classmethod
    def of(cls, grid: Floats | None, features: pd.DataFrame) -> Self:
        """Take the whole grid, or for a large table as few as two of its times."""
        grid = np.empty(0) if grid is None else grid
        step = max(1, min(ceil(features.size * grid.size / _MOST_VALUES), ceil(grid.size / 2)))
        places = np.arange(grid.size, 0, -step)[::-1]
        return cls(grid[places - 1], places)

    def explain(
        self, predictor: Predictor, features: pd.DataFrame, seed: Seed, executor: Executor
    ) -> Attribution | None:
        """Explain the uncalibrated risks of the predictor's survival forest, if it holds one."""
        if (forest := with_outputs(predictor.model, self.places)) is None:
            return None
        return explain_outputs(replace(predictor, model=forest), features, seed, executor)

    def tables(
        self, attribution: Attribution | None, keys: pd.DataFrame, features: list[str]
    ) -> dict[str, pd.DataFrame]:
        """Return each row's SHAP values at each time, and their mean size over the rows."""
        if attribution is None:
            return {}
        names = tuple(f"{time:g}" for time in self.times)
        sizes = np.abs(attribution.values).mean(axis=0)
        leading = np.argsort(-sizes.mean(axis=1), kind="stable")
        effects = {
            "feature": np.repeat(np.array(features)[leading], self.times.size),
            "months": np.tile(self.times, len(features)),
            "mean_abs_shap": sizes[leading].ravel(),
        }
        return {
            "shap_over_time": shap_table(attribution, keys, names, features),
            "effects_over_time": pd.DataFrame(effects),
        }
