"""Test the whole procedure on outer folds that take no part in it."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import numpy as np
import pandas as pd

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.execution import Executor
from cohortlens.learners.dataset import Dataset
from cohortlens.seeds import Seed
from cohortlens.selection.procedure import Procedure, Selected
from cohortlens.stats.performance import Predictions

N_OUTER_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Fold:
    """A run of the procedure, and the subjects that it never saw."""

    selected: Selected
    test: Dataset  # harmonised as the training rows were
    rows: Ints

    def thinned(self, most: int) -> "Fold":
        """Keep up to `most` of the held-out subjects, evenly spaced."""
        n = self.test.n_subjects
        chosen = np.arange(n) % ceil(n / most) == 0
        return Fold(
            self.selected, self.test.of_subjects(chosen), self.rows[self.test.rows_of(chosen)]
        )


def cross_validate(
    data: Dataset, masks: list[Bools], procedure: Procedure, seed: Seed, executor: Executor
) -> list[Fold]:
    folds = []
    for fold, held in executor.steps(masks):
        fit = procedure.fit(data.of_subjects(~held), seed / fold, executor)
        test = data.of_subjects(held).through(fit.train.harmoniser)
        folds.append(Fold(fit, test, data.rows_of(held)))
    return folds


def pooled(folds: list[Fold], parts: list[Floats], axis: int = 0) -> Floats:
    """Put the folds' results back into the order of the rows."""
    order = np.argsort(np.concatenate([fold.rows for fold in folds]))
    return np.concatenate(parts, axis).take(order, axis)


def fold_numbers(folds: list[Fold]) -> Ints:
    """Return the fold that held each row out."""
    return pooled(folds, [np.full(len(fold.rows), n) for n, fold in enumerate(folds)]).astype(int)


def held_out_features(folds: list[Fold]) -> pd.DataFrame:
    """Return every row's features, as the fold that held it out saw them."""
    order = np.argsort(np.concatenate([fold.rows for fold in folds]))
    return pd.concat([fold.test.features for fold in folds]).take(order)


def held_out(
    folds: list[Fold], predict: Callable[[Selected, pd.DataFrame], dict[str, Predictions]]
) -> dict[str, Predictions]:
    """Return each model's predictions for every row, from the fold that held its subject out."""
    parts = [predict(fold.selected, fold.test.features) for fold in folds]
    return {
        name: Predictions(
            pooled(folds, [part[name].outputs for part in parts]),
            pooled(folds, [part[name].risks for part in parts]),
            first.threshold,
        )
        for name, first in parts[0].items()
    }


def held_out_predictions(folds: list[Fold]) -> dict[str, Predictions]:
    return held_out(
        folds, lambda fit, rows: {name: predict(rows) for name, predict in fit.predictors.items()}
    )


def site_folds(sites: Ints) -> list[Bools]:
    """Deal whole sites, the largest first, into the fold with the fewest subjects so far."""
    from sklearn.model_selection import GroupKFold

    splits = GroupKFold(min(N_OUTER_FOLDS, sites.max() + 1)).split(sites, groups=sites)
    return [np.isin(np.arange(sites.size), held) for _, held in splits]
