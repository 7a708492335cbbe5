"""Test the whole procedure on outer folds that take no part in it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats
from cohortlens.execution import Executor
from cohortlens.learners.dataset import Dataset
from cohortlens.seeds import Seed
from cohortlens.selection.procedure import Procedure, Selected, select
from cohortlens.selection.removal import keep_all_but, random_like, refit_without
from cohortlens.stats.intervals import percentile_interval, resample_subjects
from cohortlens.stats.metrics import Metric
from cohortlens.stats.performance import Outcomes, Predictions

N_OUTER_FOLDS = 5
CURVE_SHARES = (0.0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
CURVE_REPEATS = 5


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Every row's predictions from the fold that held its subject out."""

    selected: Predictions
    everyone: Predictions
    curves: Floats  # (by value or at random, share, repeat, row, class)
    folds: list[Selected]


def cross_validate(data: Dataset, procedure: Procedure, seed: Seed, executor: Executor) -> HeldOut:
    shape = (len(data.labels), len(data.classes))
    selected, everyone = (Predictions(np.empty(shape), np.empty(shape)) for _ in range(2))
    curves, folds = np.empty((2, len(CURVE_SHARES), CURVE_REPEATS, *shape)), []
    for fold, held in executor.steps(data.folds(N_OUTER_FOLDS, seed / "folds")):
        train, test, rows = data.of_subjects(~held), data.of_subjects(held), data.rows_of(held)
        with executor.part(0, 0.9):
            folds.append(result := select(train, procedure, seed / fold, executor))
        for pooled, predictor in ((selected, result.predictor), (everyone, result.everyone)):
            predictions = predictor(test.features)
            pooled.probabilities[rows], pooled.risks[rows] = (
                predictions.probabilities,
                predictions.risks,
            )
        by_value = [keep_all_but(share, result.ranking, train.strata) for share in CURVE_SHARES]
        masks = [mask for mask in by_value for _ in range(CURVE_REPEATS)]
        for step, mask in enumerate(by_value):
            masks += random_like(mask, train.strata, seed / fold / "random" / step, CURVE_REPEATS)
        with executor.part(0.9, 1):
            refitted = refit_without(
                train, test, procedure.learner, masks, seed / fold / "curve", executor
            )
        curves[..., rows, :] = refitted.reshape(*curves.shape[:3], *refitted.shape[1:])
    return HeldOut(selected, everyone, curves, folds)


def removal_curve(curves: Floats, metric: Metric, outcomes: Outcomes, seed: Seed) -> pd.DataFrame:
    """Score each share removed, with the paired change from removing nobody."""
    flat = curves.reshape(-1, *curves.shape[-2:])

    def scores(weights: Floats) -> Floats:
        return np.asarray(
            metric(flat, outcomes.labels, weights).T.reshape(-1, *curves.shape[:3]).mean(axis=-1)
        )

    draws = resample_subjects(scores, outcomes.subjects, outcomes.weights, seed)
    draws[:, :, 0] = draws[:, :, 0].mean(
        axis=1, keepdims=True
    )  # both curves start from the same models
    rows = [
        (
            order,
            share,
            draws[0, which, step],
            *percentile_interval(draws[:, which, step] - draws[:, which, 0]),
        )
        for which, order in enumerate(("value", "random"))
        for step, share in enumerate(CURVE_SHARES)
    ]
    return pd.DataFrame(rows, columns=["order", "share_removed", "score", "change", "low", "high"])
