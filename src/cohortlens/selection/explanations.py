"""What both protocols explain: the models before and after removal, and the values themselves."""

from collections import defaultdict

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats, Ints
from cohortlens.execution import Executor
from cohortlens.explaining import dependence, pairs, summaries
from cohortlens.explaining.attribution import (
    Attribution,
    attribute,
    explain_pairs,
    explain_predictor,
)
from cohortlens.learners.base import Sample
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.encoding import Encoder
from cohortlens.learners.forest import RegressionForest
from cohortlens.learners.predictor import Predictor
from cohortlens.seeds import Seed
from cohortlens.selection.evaluation import SELECTED
from cohortlens.selection.nested import Fold, fold_numbers, held_out_features, pooled

_MOST_SUBJECTS_REGRESSED, _MOST_FEATURES_PER_CUT = 600, 100
_MOST_SUBJECTS_PAIRED = 3000


class Explanations:
    """Collects the tables behind the plots of SHAP values. A panel names one plot."""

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

    def add_dependence(
        self, attribution: Attribution, features: pd.DataFrame, subjects: Ints
    ) -> None:
        table = dependence.dependence(attribution.values[..., -1], features, subjects)
        if table is not None:
            self._parts["dependence"].append(table)

    def add_interactions(self, attribution: Attribution, folds: list[Fold], data: Dataset) -> None:
        """Pair the leading features of `attribution`, which explains the folds' held-out rows."""
        shap = attribution.values[..., -1]
        names = data.features.columns[dependence.leading(shap, pairs.N_FEATURES_PAIRED)]
        if not attribution.exact or len(names) < 2:
            return
        some = [fold.thinned(_MOST_SUBJECTS_PAIRED // len(folds)) for fold in folds]
        parts = [
            explain_pairs(
                fold.selected.predictors[SELECTED],
                fold.test.features,
                names,
                self._seed / "pairs" / number,
                self._executor,
            )
            for number, fold in self._executor.steps(some)
        ]
        rows = np.sort(np.concatenate([fold.rows for fold in some]))
        held_out = pairs.HeldOut(
            held_out_features(some)[names],
            interactions=pooled(some, [part[0] for part in parts]),
            rest=pooled(some, [part[1] for part in parts]),
            targets=data.outcome.targets(data.labels)[rows],
            output=attribution.values.shape[2] - 1,
            weights=data.weights[rows],
            clusters=data.clusters[rows],
            folds=fold_numbers(some),
        )
        table = pairs.strongest_pairs(held_out)
        if table.empty:  # the model is a sum of single effects
            return
        self._parts["interactions"].append(table)
        for pair in table.loc[table["confirmed"], ["feature", "other"]].to_numpy():
            # The feature with more values goes along the axis.
            name, other = sorted(pair, key=lambda each: -min(held_out.features[each].nunique(), 10))
            own = shap[rows, data.features.columns.get_loc(name)]
            self._parts["interaction_dependence"].append(
                dependence.trace_by(
                    held_out.features[name], held_out.features[other], own, data.subjects[rows]
                )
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
