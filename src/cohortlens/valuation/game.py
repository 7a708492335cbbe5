"""The cooperative game: subjects are players, and a coalition is worth its model's score."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.errors import CohortError
from cohortlens.execution import Block, BlockOutput, Executor, block_sizes
from cohortlens.kernels.coalitions import rows_of_coalitions
from cohortlens.learners.base import Learner, Subsets
from cohortlens.learners.dataset import Dataset
from cohortlens.seeds import Seed
from cohortlens.stats.metrics import Metric

N_FOLDS = 5
_MANY_SUBJECTS = 5000
_PREDICTIONS_AT_ONCE = 500_000


class Game:
    """Training subjects scored on validation rows. Preprocessing is fitted once, on all players."""

    def __init__(self, train: Dataset, valid: Dataset, learner: Learner, metric: Metric) -> None:
        sample, transform = train.prepare(learner)
        self._refit = learner.refitter(sample, transform(valid.features), metric.winner_only)
        self._rows, self._class_bits = train.rows_by_subject, train.class_bits
        self._labels, self._weights = valid.labels, valid.weights[None]
        self._shape = sample.features.shape
        self.learner, self.metric = learner, metric
        self.n_players, self.n_classes = train.n_subjects, len(train.classes)
        shares = np.bincount(valid.labels, valid.weights, self.n_classes) / valid.weights.sum()
        self.empty_score = float(self._score(np.tile(shares, (1, valid.labels.size, 1)))[0])
        self.most_per_block = max(1, _PREDICTIONS_AT_ONCE // (valid.labels.size * self.n_classes))

    def __call__(self, coalitions: Subsets, states: Ints, classes_needed: int = 2) -> Floats:
        """Score each coalition. One with too few classes scores as the empty one, unfitted."""
        rows, offsets, usable = rows_of_coalitions(
            coalitions, self._rows, self._class_bits, classes_needed
        )
        scores = np.full(usable.size, self.empty_score)
        if usable.any():
            scores[usable] = self._score(self._refit(Subsets(rows, offsets), states[usable]))
        return scores

    def resampled_score(self, state: int, n_resamples: int, seed: Seed) -> float:
        """Return one fit's score on all players, averaged over resamples of the validation rows."""
        everyone = Subsets.of([np.arange(self._shape[0])])
        probabilities = self._refit(everyone, np.array([state], np.uint64))
        n = self._labels.size
        draws = seed.generator().multinomial(n, np.full(n, 1 / n), n_resamples)
        return float(np.nanmean(self.metric(probabilities, self._labels, draws * self._weights)))

    def seconds(self, size: Any) -> Any:
        """Return the rough time to score a coalition of `size` players."""
        n_rows, n_features = self._shape
        return self.learner.seconds(size * n_rows / self.n_players, n_features, self._labels.size)

    def _score(self, probabilities: Floats) -> Floats:
        return self.metric(probabilities, self._labels, self._weights)[:, 0]


def _score_everyone(game: Game, seed: Seed, count: int) -> BlockOutput:
    return {"scores": game(Subsets.of([np.arange(game.n_players)] * count), seed.states(count))}


@dataclass(frozen=True, eq=False)
class Split:
    """One game's data. `players` are its training subjects' numbers in the whole problem."""

    train: Dataset
    valid: Dataset
    players: Ints


@dataclass(frozen=True, eq=False)
class Problem:
    """What to value. Without `valid`, the game is the mean score over folds of `train`.

    A subject adds nothing in the fold that holds them out, so their value is the mean over all
    folds with a zero for that one, and Shapley values sum to the cross-validated gain.
    """

    train: Dataset
    valid: Dataset | None
    learner: Learner
    metric: Metric
    seed: Seed
    choose_features: Callable[[Dataset, Seed], list[str]] | None = None  # applied within each fold

    def __post_init__(self) -> None:
        if not (self.metric.winner_only or self.learner.gives_probabilities):
            raise CohortError(
                f"The metric {self.metric.name!r} needs probabilities, "
                f"and {self.learner.name} has no predict_proba."
            )

    @cached_property
    def splits(self) -> list[Split]:
        train = self.train
        if self.valid is not None:
            return [Split(train, self.valid, np.arange(train.n_subjects))]
        train.require_per_class(3, "cross-fitting")
        # Every fold must hold two classes, or it could not tell models apart.
        sizes = np.sort(np.bincount(train.strata))
        n_folds = N_FOLDS if (sizes > 0).sum() < 2 else int(np.clip(sizes[-2], 2, N_FOLDS))
        splits = []
        for fold, held in enumerate(train.folds(n_folds, self.seed / "folds")):
            players = train.of_subjects(~held).reweighted()
            if self.choose_features:
                players = players.with_columns(
                    self.choose_features(players, self.seed / "features" / fold)
                )
            valid = train.of_subjects(held).with_columns(list(players.features))
            splits.append(Split(players, valid, np.flatnonzero(~held)))
        return splits

    @cached_property
    def games(self) -> list[Game]:
        if self.metric.name == "auc" and any(
            np.ptp(split.valid.labels) == 0 for split in self.splits
        ):
            raise CohortError("The AUC needs two classes among the validation rows; there is one.")
        return [Game(split.train, split.valid, self.learner, self.metric) for split in self.splits]

    @property
    def fits_of_all(self) -> int:
        """A random learner's score on everyone is itself an estimate, and takes several fits."""
        if not self.learner.is_random:
            return 1
        return 8 if self.train.n_subjects <= _MANY_SUBJECTS else 2  # its error is shared by all

    def scores_of_all(self, executor: Executor) -> Floats:
        """Return the scores on all players: (n_games, fits_of_all)."""
        blocks = [
            Block(_score_everyone, game, self.seed / "all" / index / number, (size,))
            for index, game in enumerate(self.games)
            for number, size in enumerate(
                block_sizes(self.fits_of_all, game.seconds(game.n_players))
            )
        ]
        scores = [result["scores"] for result in executor.run(blocks, self.learner.holds_gil)]
        return np.concatenate(scores).reshape(len(self.games), -1)

    def combine(self, per_split: list[Floats], power: int = 1) -> Floats:
        """Average each split's values, or with `power` 2 their variances, by subject."""
        total = np.zeros(self.train.n_subjects)
        for split, values in zip(self.splits, per_split, strict=True):
            total[split.players] += values
        return np.asarray(total / len(per_split) ** power)
