"""Test the whole procedure on outer folds that take no part in it."""

from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np
import pandas as pd

from cohortlens.arrays import Array, Bools, Floats, Ints
from cohortlens.execution import Executor
from cohortlens.learners.dataset import Dataset
from cohortlens.seeds import Seed
from cohortlens.selection.procedure import Procedure, Selected
from cohortlens.selection.removal import random_like, refit_without, without_share
from cohortlens.stats.intervals import percentile_interval, resample_subjects
from cohortlens.stats.metrics import Metric
from cohortlens.stats.performance import Predictions

N_OUTER_FOLDS, N_SEEDS = 5, 10
CURVE_SHARES = (0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3)
_SECONDS_FOR_REPEATS = 10


@dataclass(frozen=True, eq=False)
class Fold:
    """A run of the procedure, and the subjects that it never saw."""

    selected: Selected
    test: Dataset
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
    return [
        Fold(
            procedure.fit(data.of_subjects(~held), seed / fold, executor),
            data.of_subjects(held),
            data.rows_of(held),
        )
        for fold, held in executor.steps(masks)
    ]


def pooled(folds: list[Fold], parts: list[Floats], axis: int = 0) -> Floats:
    """Put the folds' results back into the order of the rows."""
    order = np.argsort(np.concatenate([fold.rows for fold in folds]))
    return np.concatenate(parts, axis).take(order, axis)


def held_out_predictions(folds: list[Fold]) -> dict[str, Predictions]:
    """Return each model's predictions for every row, from the fold that held its subject out."""
    predictions = {}
    for name in folds[0].selected.predictors:
        parts = [fold.selected.predictors[name](fold.test.features) for fold in folds]
        predictions[name] = Predictions(
            pooled(folds, [part.probabilities for part in parts]),
            pooled(folds, [part.risks for part in parts]),
        )
    return predictions


def _affordable(
    procedure: Procedure, folds: list[Fold], fits_each: int, least: int, most: int
) -> int:
    """Return how many repeats a slow model can have."""
    n_rows, n_features = folds[0].selected.train.features.shape
    seconds = procedure.learner.seconds(n_rows, n_features, len(folds[0].rows))
    return int(np.clip(_SECONDS_FOR_REPEATS / (seconds * fits_each * len(folds)), least, most))


def _refitted(
    folds: list[Fold],
    masks: list[list[Bools]],
    procedure: Procedure,
    seed: Seed,
    executor: Executor,
) -> list[Floats]:
    return [
        refit_without(
            fold.selected.train,
            fold.test,
            procedure.learner,
            masks[number],
            seed / number,
            executor,
        )
        for number, fold in executor.steps(folds)
    ]


def _by_weighting(metric: Metric, probabilities: Floats, labels: Array, weights: Floats) -> Floats:
    return metric(probabilities, labels, weights).T


def removal_curve(
    data: Dataset, folds: list[Fold], procedure: Procedure, seed: Seed, executor: Executor
) -> pd.DataFrame:
    """Score each share removed, lowest first and at random, with its paired change from none."""
    repeats = _affordable(procedure, folds, 2 * len(CURVE_SHARES), 1, 5)
    masks = []
    for number, fold in enumerate(folds):
        strata = fold.selected.train.strata
        ranked = [without_share(share, fold.selected.ranking, strata) for share in CURVE_SHARES]
        chance = [
            random_like(mask, strata, seed / "random" / number / step, repeats)
            for step, mask in enumerate(ranked)
        ]
        masks.append(
            [mask for mask in ranked for _ in range(repeats)]
            + [mask for group in chance for mask in group]
        )
    probabilities = pooled(folds, _refitted(folds, masks, procedure, seed, executor), axis=1)

    rows = []
    # Accuracy also moves when removal only shifts the class balance, and the AUC does not.
    for metric in dict.fromkeys((procedure.metric, data.outcome.headline)):
        draws = resample_subjects(
            partial(_by_weighting, metric, probabilities, data.labels),
            data.clusters,
            data.weights,
            seed,
            300,
        )
        draws = draws.reshape(len(draws), 2, len(CURVE_SHARES), repeats).mean(axis=-1)
        # Both curves start from everyone.
        draws[:, :, 0] = draws[:, :, 0].mean(axis=1, keepdims=True)
        rows += [
            (
                metric.name,
                order,
                share,
                draws[0, which, step],
                *percentile_interval(draws[:, which, step] - draws[:, which, 0]),
            )
            for which, order in enumerate(("value", "random"))
            for step, share in enumerate(CURVE_SHARES)
        ]
    return pd.DataFrame(
        rows, columns=["metric", "order", "share_removed", "score", "change", "low", "high"]
    )


def seeded_refits(
    folds: list[Fold], procedure: Procedure, seed: Seed, executor: Executor
) -> Floats:
    """Return what the metric scores, (after or before removal, seed, row, class)."""
    n_seeds = _affordable(procedure, folds, 2, 2, N_SEEDS) if procedure.learner.is_random else 1
    parts = []
    for number, fold in executor.steps(folds):
        selected = fold.selected
        states = np.tile((seed / number).states(n_seeds), 2)
        masks = [selected.kept] * n_seeds + [np.ones_like(selected.kept)] * n_seeds
        both = refit_without(
            selected.train, fold.test, procedure.learner, masks, seed / number, executor, states
        )
        after, before = np.split(both, 2)
        if procedure.metric.calibrated:
            after = selected.predictors["selected"].calibrator(after)
            before = selected.predictors["everyone"].calibrator(before)
        parts.append(np.stack([after, before]))
    return pooled(folds, parts, axis=2)


def random_removals(
    data: Dataset,
    folds: list[Fold],
    procedure: Procedure,
    most: int,
    seed: Seed,
    executor: Executor,
) -> Floats:
    """Return the held-out scores after removing as many as each fold did, but at random."""
    count = _affordable(procedure, folds, 1, min(20, most), most)
    masks = [
        random_like(fold.selected.kept, fold.selected.train.strata, seed / "masks" / number, count)
        for number, fold in enumerate(folds)
    ]
    parts = _refitted(folds, masks, procedure, seed, executor)
    if procedure.metric.calibrated:  # random removal leaves a model about as confident as before
        parts = [
            fold.selected.predictors["everyone"].calibrator(part)
            for fold, part in zip(folds, parts, strict=True)
        ]
    return procedure.metric(pooled(folds, parts, axis=1), data.labels, data.weights[None])[:, 0]


def site_folds(sites: Ints) -> list[Bools]:
    """Deal whole sites, the largest first, into the fold with the fewest subjects so far."""
    from sklearn.model_selection import GroupKFold

    splits = GroupKFold(min(N_OUTER_FOLDS, sites.max() + 1)).split(sites, groups=sites)
    return [np.isin(np.arange(sites.size), held) for _, held in splits]
