"""The cooperative game: subjects are players, and a coalition is worth its model's score."""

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
from cohortlens.learners.steps import NO_STEPS, Steps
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
        self._rows, self._stratum_bits = train.rows_by_subject, train.stratum_bits
        self._labels, self._weights = valid.labels, valid.weights[None]
        self._shape = sample.features.shape
        self.learner, self.metric = learner, metric
        self.n_players, self.outcome = train.n_subjects, train.outcome
        constant = self.outcome.constant(valid.labels, valid.weights)
        self.empty_score = float(self._score(np.tile(constant, (1, len(valid.labels), 1)))[0])
        self.most_per_block = max(1, _PREDICTIONS_AT_ONCE // (len(valid.labels) * train.n_outputs))

    def __call__(self, coalitions: Subsets, states: Ints, least_strata: int = 0) -> Floats:
        """Score each coalition. One that cannot be fitted scores as the empty one."""
        rows, offsets, usable = rows_of_coalitions(
            coalitions, self._rows, self._stratum_bits, least_strata or self.outcome.least_strata
        )
        scores = np.full(usable.size, self.empty_score)
        if usable.any():
            scores[usable] = self._score(self._refit(Subsets(rows, offsets), states[usable]))
        return scores

    def resampled_score(self, state: int, n_resamples: int, seed: Seed) -> float:
        """Return one fit's score on all players, averaged over resamples of the validation rows."""
        everyone = Subsets.of([np.arange(self._shape[0])])
        outputs = self._refit(everyone, np.array([state], np.uint64))
        n = self._labels.size
        draws = seed.generator().multinomial(n, np.full(n, 1 / n), n_resamples)
        return float(np.nanmean(self.metric(outputs, self._labels, draws * self._weights)))

    def seconds(self, size: Any) -> Any:
        """Return the rough time to score a coalition of `size` players."""
        n_rows, n_features = self._shape
        return self.learner.seconds(size * n_rows / self.n_players, n_features, self._labels.size)

    def _score(self, outputs: Floats) -> Floats:
        return self.metric(outputs, self._labels, self._weights)[:, 0]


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
    steps: Steps = NO_STEPS  # fitted within each fold

    def __post_init__(self) -> None:
        if self.learner.is_calibrated:
            raise CohortError(
                f"The {self.learner.name} tunes itself in every fit, which is too slow for "
                "valuing subjects. Choose another --model."
            )
        if self.learner.gives_only_winners and not self.metric.winner_only:
            raise CohortError(
                f"The metric {self.metric.name!r} needs probabilities, "
                f"and {self.learner.name} has no predict_proba."
            )

    @cached_property
    def splits(self) -> list[Split]:
        train = self.train
        if self.valid is not None:
            return [Split(train, self.valid, np.arange(train.n_subjects))]
        train.require_subjects(3, "cross-fitting")
        # Every fold must hold two classes, or it could not tell models apart.
        sizes = np.sort(np.bincount(train.strata))
        n_folds = N_FOLDS if (sizes > 0).sum() < 2 else int(np.clip(sizes[-2], 2, N_FOLDS))
        splits = []
        for fold, held in enumerate(train.folds(n_folds, self.seed / "folds")):
            players = self.steps.fitted_on(
                train.of_subjects(~held).reweighted(), self.seed / "features" / fold
            )
            valid = train.of_subjects(held).through(players.harmoniser)
            valid = valid.with_columns(list(players.features))
            splits.append(Split(players, valid, np.flatnonzero(~held)))
        return splits

    @cached_property
    def games(self) -> list[Game]:
        if self.metric.needs_variety and any(
            np.unique(split.valid.labels).size == 1 for split in self.splits
        ):
            raise CohortError(
                f"The {self.metric.title} needs two classes or values among the validation rows; "
                "there is one."
            )
        games = [Game(split.train, split.valid, self.learner, self.metric) for split in self.splits]
        if any(np.isnan(game.empty_score) for game in games):
            raise CohortError(
                f"The {self.metric.title} is undefined on the validation rows, or on a fold of "
                "them: too few have the outcome. Add subjects, or choose another metric."
            )
        return games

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
