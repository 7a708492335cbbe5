"""What removal is measured against: Shapley values, chance, and other shares removed."""

import numpy as np
import pandas as pd

from cohortlens.arrays import Bools, Floats
from cohortlens.execution import Executor
from cohortlens.seeds import Seed
from cohortlens.selection.evaluation import BY_SHAPLEY, EVERYONE, SELECTED, Criterion
from cohortlens.selection.nested import Fold, pooled
from cohortlens.selection.procedure import Procedure
from cohortlens.selection.removal import random_like, refit_without, without_share
from cohortlens.stats.gains import Gains
from cohortlens.stats.performance import Predictions

CURVE_SHARES = (0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3)
_SECONDS_FOR_REPEATS = 10
_LEAST_AT_RANDOM, _MOST_AT_RANDOM = 5, 100
_SLOW_FIT = 0.5  # seconds; a slower model gets every other share


class Controls:
    """Refits of the outer folds' models, each compared with the model on everyone."""

    def __init__(
        self,
        folds: list[Fold],
        predictions: dict[str, Predictions],
        procedure: Procedure,
        criterion: Criterion,
        gains: Gains,
        executor: Executor,
        quick: bool,
    ) -> None:
        self._folds, self._predictions, self._learner = folds, predictions, procedure.learner
        self._criterion, self._gains, self._executor = criterion, gains, executor
        self._seconds = folds[0].selected.train.seconds_to_fit(procedure.learner)
        self._quick = quick

    def _affordable(self, fits_each: int, least: int, most: int) -> int:
        """Return how many repeats a slow model can have. A quick run gets the fewest."""
        if self._quick:
            return least
        count = _SECONDS_FOR_REPEATS / (self._seconds * fits_each * len(self._folds))
        return int(np.clip(count, least, most))

    def _refitted(self, masks: list[list[Bools]], seed: Seed) -> Predictions:
        """Return predictions (mask, row, output), calibrated as the model on everyone is."""
        parts = []
        for number, fold in self._executor.steps(self._folds):
            train = fold.selected.train
            outputs = refit_without(
                train, fold.test, self._learner, masks[number], seed / number, self._executor
            )
            parts.append(fold.selected.predictors[EVERYONE].from_outputs(outputs))
        return Predictions(
            pooled(self._folds, [part.outputs for part in parts], axis=1),
            pooled(self._folds, [part.risks for part in parts], axis=1),
            parts[0].threshold,
        )

    def curve(self, seed: Seed) -> pd.DataFrame:
        """Score each share removed, lowest first and at random, with its change from none."""
        shown = CURVE_SHARES[:: 2 if self._quick or self._seconds > _SLOW_FIT else 1]
        shares = shown[1:]
        repeats, masks = self._affordable(2 * len(shares), 1, 3), []
        for number, fold in enumerate(self._folds):
            assert fold.selected.ranking is not None
            strata = fold.selected.train.strata
            ranked = [without_share(share, fold.selected.ranking, strata) for share in shares]
            chance = [
                random_like(mask, strata, seed / "random" / number / step, repeats)
                for step, mask in enumerate(ranked)
            ]
            masks.append(
                [mask for mask in ranked for _ in range(repeats)]
                + [mask for group in chance for mask in group]
            )
        refits, everyone = self._refitted(masks, seed), self._predictions[EVERYONE]
        rows, scored = [], self._gains.rows
        # Accuracy also moves when removal only shifts the class balance, and the AUC does not.
        for metric in dict.fromkeys((self._criterion.metric, self._criterion.outcome.headline)):
            sets = refits.scored_by(metric)
            groups = sets.reshape(2 * len(shares), repeats, *sets.shape[1:])
            changes = iter(self._gains.over(metric, everyone, groups))
            start = metric(everyone.scored_by(metric)[None], scored.labels, scored.weights[None])
            for order in ("value", "random"):
                for share in shown:
                    change = next(changes) if share else (0.0, 0.0, 0.0)
                    rows.append((metric.name, order, share, start.item() + change[0], *change))
        return pd.DataFrame(
            rows, columns=["metric", "order", "share_removed", "score", "change", "low", "high"]
        )

    def at_random(self, seed: Seed) -> Predictions:
        """Remove as many of each class as each fold did, but at random."""
        count = self._affordable(1, _LEAST_AT_RANDOM, _MOST_AT_RANDOM)
        masks = [
            random_like(fold.selected.kept, fold.selected.train.strata, seed / "masks" / n, count)
            for n, fold in enumerate(self._folds)
        ]
        return self._refitted(masks, seed)

    def single_gains(self, refits: Predictions) -> Floats:
        metric, rows = self._criterion.metric, self._gains.rows
        sets = [self._predictions[EVERYONE].scored_by(metric)[None], refits.scored_by(metric)]
        scores = metric(np.concatenate(sets), rows.labels, rows.weights[None])[:, 0]
        return np.asarray(scores[1:] - scores[0])

    def removals(self, at_random: Predictions | None) -> pd.DataFrame:
        """Return each way to remove, the share of subjects that it took, and its gains."""

        def share(name: str) -> float:
            return float(np.mean([np.mean(~fold.selected.masks[name]) for fold in self._folds]))

        ways = {
            name: (self._predictions[name], share(name))
            for name in (SELECTED, BY_SHAPLEY)
            if name in self._predictions
        }
        ways |= {"random": (at_random, share(SELECTED))} if at_random else {}
        rows = []
        for name, (predictions, removed) in ways.items():
            for metric in self._criterion.measures:
                sets = predictions.scored_by(metric)
                groups = sets.reshape(1, -1, *sets.shape[-2:])
                (gain,) = self._gains.over(metric, self._predictions[EVERYONE], groups)
                rows.append((name, removed, metric.name, *gain))
        return pd.DataFrame(
            rows, columns=["removal", "share_removed", "metric", "gain", "low", "high"]
        )
