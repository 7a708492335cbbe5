"""Explain each row with the outer fold's model that never saw it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cohortlens.execution import Executor
from cohortlens.explaining.attribution import Attribution
from cohortlens.explaining.over_time import OverTime
from cohortlens.learners.dataset import Dataset
from cohortlens.seeds import Seed
from cohortlens.selection import nested
from cohortlens.selection.evaluation import EVERYONE, SELECTED
from cohortlens.selection.explanations import Explanations

_MOST_SUBJECTS_FOR_SUMMARY = 3000


def explain_folds(
    folds: list[nested.Fold],
    data: Dataset,
    name: str,
    explanations: Explanations,
    executor: Executor,
) -> Attribution:
    """Add the summaries before and after removal, and return every row's values after it."""
    with executor.part(0, 0.5):
        before = after = _explained(folds, SELECTED, explanations, executor)
    shown = seen = nested.held_out_features(folds)
    if not all(fold.selected.kept.all() for fold in folds):
        # This model gets only a summary, for which a few thousand subjects are plenty.
        some = [fold.thinned(_MOST_SUBJECTS_FOR_SUMMARY // len(folds)) for fold in folds]
        shown = shown.take(np.sort(np.concatenate([fold.rows for fold in some])))
        with executor.part(0.5, 0.8):
            before = _explained(some, EVERYONE, explanations, executor)
    explanations.add_summary(f"{name} before", before, shown)
    explanations.add_summary(f"{name} after", after, seen)
    explanations.add_dependence(after, seen, data.subjects)
    with executor.part(0.8, 1):
        explanations.add_interactions(after, folds, data)
    return after


def explain_over_time(
    folds: list[nested.Fold], data: Dataset, keys: pd.DataFrame, seed: Seed, executor: Executor
) -> dict[str, pd.DataFrame]:
    """Return the tables of effects over time, if the outcome and the model have any."""
    when = OverTime.of(data.outcome.times, data.features)
    parts = [
        when.explain(fold.selected.predictors[SELECTED], fold.test.features, seed / n, executor)
        for n, fold in executor.steps(folds)
    ]
    explained = list(filter(None, parts))
    return when.tables(_pooled(folds, explained), keys, list(data.features)) if explained else {}


def _explained(
    folds: list[nested.Fold], model: str, explanations: Explanations, executor: Executor
) -> Attribution:
    parts = [
        explanations.explain(
            fold.selected.predictors[model], fold.test.features, f"{model} {number}"
        )
        for number, fold in executor.steps(folds)
    ]
    return _pooled(folds, parts)


def _pooled(folds: list[nested.Fold], parts: list[Attribution]) -> Attribution:
    values = nested.pooled(folds, [part.values for part in parts])
    bases = [np.tile(part.base_values, (len(part.values), 1)) for part in parts]
    return replace(parts[0], values=values, base_values=nested.pooled(folds, bases))
