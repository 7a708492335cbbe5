"""What both protocols explain: the models before and after removal, and the values themselves."""

from collections import defaultdict

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats
from cohortlens.execution import Executor
from cohortlens.explaining import summaries
from cohortlens.explaining.attribution import Attribution, attribute, explain_predictor
from cohortlens.learners.base import Sample
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.encoding import Encoder
from cohortlens.learners.forest import RegressionForest
from cohortlens.learners.predictor import Predictor
from cohortlens.seeds import Seed

_MOST_SUBJECTS_REGRESSED, _MOST_FEATURES_PER_CUT = 600, 100


class Explanations:
    """Collects the tables behind the summary and force plots. A panel names one plot."""

    def __init__(self, by_kernel: bool, seed: Seed, executor: Executor) -> None:
        self._by_kernel, self._seed, self._executor = by_kernel, seed, executor
        self._parts: dict[str, list[pd.DataFrame]] = defaultdict(list)
        self.units: dict[str, str] = {}

    def explain(self, predictor: Predictor, features: pd.DataFrame, name: str) -> Attribution:
        return explain_predictor(
            predictor, features, self._seed / name, self._executor, self._by_kernel
        )

    def add_summary(self, panel: str, attribution: Attribution, features: pd.DataFrame) -> None:
        """Summarise the last class, which is the positive or the worst one."""
        self.units[panel] = attribution.units
        self._parts["shap_summaries"].append(
            summaries.summary_points(panel, attribution.values[..., -1], features)
        )
        self._parts["plausibility"].append(
            summaries.directions(panel, attribution.values[..., -1], features)
        )

    def add_force(self, panel: str, predictor: Predictor, row: pd.DataFrame) -> None:
        result = self.explain(predictor, row, f"force {panel}")
        self._parts["force"].append(
            summaries.force(panel, result.values[0, :, -1], result.base_values[-1], row.iloc[0])
        )

    def add_value_drivers(self, base_model: str, data: Dataset, values: Floats) -> None:
        """Per stratum, explain a forest that predicts subjects' values from their features."""
        for label, name in self._executor.steps(data.outcome.strata_names):
            if label not in data.row_strata:
                continue
            seed = self._seed / "drivers" / base_model / label
            rows = seed.generator().permutation(np.flatnonzero(data.row_strata == label))[
                :_MOST_SUBJECTS_REGRESSED
            ]
            features = data.features.take(rows)
            encode = Encoder.fit(features, scale=False)
            points = encode(features)
            tried = int(np.clip(points.shape[1] // 3, 1, _MOST_FEATURES_PER_CUT))
            sample = Sample(points, values[data.subjects[rows]], np.ones(len(rows)), 1)
            regressor = RegressionForest(max_features=tried, min_leaf=3).fit(sample, seed.state())
            shap = attribute(
                regressor, points, points, seed, self._executor, encode.column_of_output
            ).values[..., 0]
            self._parts["value_drivers"].append(
                summaries.summary_points(base_model, shap, features).assign(**{"class": name})
            )

    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: pd.concat(parts, ignore_index=True) for name, parts in self._parts.items()}
