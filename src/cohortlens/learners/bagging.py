"""Fits on bootstrap samples of subjects, scored on those whom each sample left out."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cohortlens.arrays import Array, Bools, Floats, Ints
from cohortlens.execution import Block, BlockOutput, block_sizes
from cohortlens.kernels.coalitions import rows_of_coalitions
from cohortlens.learners.base import Learner, Refitter, Subsets
from cohortlens.learners.dataset import Dataset
from cohortlens.outcomes import Outcome
from cohortlens.seeds import Seed

_PREDICTIONS_AT_ONCE = 1_000_000


@dataclass(frozen=True, eq=False)
class Bagging:
    """A dataset prepared for one learner. Weights act as the chances of being drawn."""

    refit: Refitter
    outcome: Outcome
    labels: Array
    subjects: Ints
    rows: Subsets
    family_of: Ints  # families are drawn whole, and the next two are theirs
    family_rows: Subsets
    stratum_bits: Ints
    n_outputs: int
    chances: Floats | None
    seconds_each: float

    @classmethod
    def of(cls, data: Dataset, learner: Learner) -> "Bagging":
        sample, _ = replace(data, weights=np.ones_like(data.weights)).prepare(learner)
        families = data.by_family
        weights = families.mean_by_subject(data.weights)
        n_rows, n_features = sample.features.shape
        return cls(
            learner.refitter(sample, sample.features),
            data.outcome,
            data.labels,
            data.subjects,
            data.rows_by_subject,
            data.family_of,
            families.rows_by_subject,
            families.stratum_bits,
            sample.n_outputs,
            weights / weights.sum() if np.ptp(weights) else None,
            learner.seconds(n_rows, n_features, n_rows),
        )

    def draw(self, seed: Seed, count: int, chances: Floats | None = None) -> tuple[Floats, Bools]:
        """Return outputs (count, n_rows, n_outputs), and whom each fit left out."""
        n = self.stratum_bits.size
        drawn = seed.generator().choice(
            n, (count, n), p=self.chances if chances is None else chances
        )
        players = Subsets(drawn.astype(np.uint32).ravel(), np.arange(count + 1) * n)
        rows, offsets, usable = rows_of_coalitions(
            players, self.family_rows, self.stratum_bits, self.outcome.least_strata
        )
        left_out = np.ones((count, n), bool)
        np.put_along_axis(left_out, drawn, False, axis=1)
        left_out = left_out.take(self.family_of, axis=1)
        states = (seed / "fits").states(count)[usable]
        if usable.all():
            return self.refit(Subsets(rows, offsets), states), left_out
        # A sample of one class predicts that class.
        only = self.stratum_bits[drawn[:, :1, None]] >> np.arange(self.n_outputs) & 1
        outputs = np.repeat(only.astype(float), self.labels.size, axis=1)
        if usable.any():
            outputs[usable] = self.refit(Subsets(rows, offsets), states)
        return outputs, left_out

    def blocks(
        self, work: Callable[..., BlockOutput], seed: Seed, count: int, *arguments: object
    ) -> list[Block]:
        """Cut `count` fits into calls of `work(self, seed, size, *arguments)`."""
        sizes = block_sizes(
            count, self.seconds_each, _PREDICTIONS_AT_ONCE // (self.labels.size * self.n_outputs)
        )
        return [
            Block(work, self, seed / index / size, (size, *arguments))
            for index, size in enumerate(sizes)
        ]
