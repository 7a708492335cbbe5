"""Labelled rows grouped by subject, and their splits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.arrays import Array, Bools, Floats, Ints
from cohortlens.errors import CohortError
from cohortlens.learners.base import Learner, Sample, Subsets
from cohortlens.learners.encoding import Encoder
from cohortlens.learners.harmoniser import Harmoniser
from cohortlens.outcomes import Outcome
from cohortlens.seeds import Seed
from cohortlens.stats.performance import ScoredRows
from cohortlens.stats.weighting import Weighting

Transform = Callable[[pd.DataFrame], Any]


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows before encoding. Subjects are numbered from 0 without gaps."""

    features: pd.DataFrame
    labels: Array
    subjects: Ints
    weights: Floats
    outcome: Outcome
    weighting: Weighting | None = None
    families: Ints | None = None  # per subject; members stay on one side of every split
    context: pd.DataFrame | None = None  # each row's site, age and the like
    harmoniser: Harmoniser | None = None  # the one that the features have been through

    @cached_property
    def n_subjects(self) -> int:
        return int(self.subjects.max()) + 1

    @property
    def classes(self) -> tuple[str, ...]:
        return self.outcome.classes

    @property
    def n_outputs(self) -> int:
        return self.outcome.n_outputs

    @property
    def scored(self) -> ScoredRows:
        return ScoredRows(self.labels, self.subjects, self.weights, self.classes, self.clusters)

    @property
    def family_of(self) -> Ints:
        """Each subject's family, which is only themselves unless families are known."""
        return np.arange(self.n_subjects) if self.families is None else self.families

    @property
    def clusters(self) -> Ints:
        """Each row's family: the unit that is split and resampled."""
        return self.subjects if self.families is None else self.families[self.subjects]

    @property
    def by_family(self) -> "Dataset":
        """The same rows, with each family as one subject."""
        return (
            self if self.families is None else replace(self, subjects=self.clusters, families=None)
        )

    @cached_property
    def rows_by_subject(self) -> Subsets:
        offsets = np.concatenate([[0], np.cumsum(np.bincount(self.subjects))])
        return Subsets(np.argsort(self.subjects, kind="stable").astype(np.uint32), offsets)

    @cached_property
    def row_strata(self) -> Ints:
        return self.outcome.strata(self.labels)

    @cached_property
    def stratum_bits(self) -> Ints:
        """For each subject, a bit per stratum among their rows."""
        bits = np.zeros(self.n_subjects, np.int64)
        np.bitwise_or.at(bits, self.subjects, 1 << self.row_strata.astype(np.int64))
        return bits

    @cached_property
    def strata(self) -> Ints:
        """Each subject's stratum: the rarest one, if their rows differ."""
        sizes = np.bincount(self.row_strata, minlength=len(self.outcome.strata_names))
        rarest_first = np.argsort(sizes, kind="stable")
        held = (self.stratum_bits[:, None] >> rarest_first) & 1
        return np.asarray(rarest_first[held.argmax(axis=1)])

    @cached_property
    def first_rows(self) -> Ints:
        return np.unique(self.subjects, return_index=True)[1]

    def mean_by_subject(self, per_row: Floats) -> Floats:
        return np.asarray(np.bincount(self.subjects, per_row) / np.bincount(self.subjects))

    def rows_of(self, chosen: Bools) -> Ints:
        """Return the rows of the subjects marked in `chosen`."""
        return np.flatnonzero(chosen[self.subjects])

    def of_subjects(self, chosen: Bools) -> "Dataset":
        """Return the subjects marked in `chosen`, renumbered in the same order."""
        rows = self.rows_of(chosen)
        subjects = (np.cumsum(chosen) - 1)[self.subjects[rows]]
        weighting = self.weighting.take(rows) if self.weighting else None
        return Dataset(
            self.features.take(rows),
            self.labels[rows],
            subjects,
            self.weights[rows],
            self.outcome,
            weighting,
            None if self.families is None else pd.factorize(self.families[chosen])[0],
            None if self.context is None else self.context.take(rows),
            self.harmoniser,
        )

    def through(self, harmoniser: Harmoniser | None) -> "Dataset":
        """Return these rows as a harmoniser adjusts them, unless it has done so already."""
        if harmoniser is None or harmoniser is self.harmoniser:
            return self
        assert self.context is not None
        features = harmoniser(self.features, self.context)
        return replace(self, features=features, harmoniser=harmoniser)

    def reweighted(self) -> "Dataset":
        """Weight these subjects on their own, so that no held-out outcome enters a fit."""
        return replace(self, weights=self.weighting.weights()) if self.weighting else self

    def with_columns(self, names: list[str]) -> "Dataset":
        return replace(self, features=self.features[names])

    def folds(self, n_folds: int, seed: Seed) -> list[Bools]:
        """Deal the subjects into folds, stratum by stratum, and return each fold's mask."""
        if self.families is not None:
            return self._folds_of_families(n_folds, seed)
        shuffled = seed.generator().permutation(self.n_subjects)
        fold_of = np.empty(self.n_subjects, np.int64)
        fold_of[shuffled[np.argsort(self.strata[shuffled], kind="stable")]] = (
            np.arange(self.n_subjects) % n_folds
        )
        return [fold_of == fold for fold in range(min(n_folds, self.n_subjects))]

    def _folds_of_families(self, n_folds: int, seed: Seed) -> list[Bools]:
        """Give each family, the largest first, to the fold that is shortest of its strata."""
        members = np.zeros((self.family_of.max() + 1, len(self.outcome.strata_names)))
        np.add.at(members, (self.family_of, self.strata), 1)
        shuffled = seed.generator().permutation(len(members))
        shares = members / members.sum(axis=0).clip(1)
        filled = np.zeros((min(n_folds, len(members)), members.shape[1]))
        fold_of = np.empty(len(members), np.int64)
        for family in shuffled[np.argsort(-members.sum(axis=1)[shuffled], kind="stable")]:
            fold_of[family] = np.argmin(filled @ shares[family] + 1e-12 * filled.sum(axis=1))
            filled[fold_of[family]] += shares[family]
        return [fold_of[self.family_of] == fold for fold in range(len(filled))]

    def require_subjects(self, least: int, purpose: str) -> None:
        """Refuse data that is too small to split. `least` is what one class of two would need."""
        units = ("subject", "subjects") if self.families is None else ("family", "families")
        bits = self.by_family.stratum_bits
        counts = np.sum(bits[:, None] >> np.arange(len(self.outcome.strata_names)) & 1, axis=0)
        if short := self.outcome.shortage(counts, len(bits), least):
            who, count, needed = short
            raise CohortError(
                f"{who} has {count} {units[count != 1]}, too few to split: {purpose} needs at "
                f"least {needed}."
            )

    def seconds_to_fit(self, learner: Learner) -> float:
        """Return the rough time of one fit on all rows."""
        (n_rows, n_features), n_classes = self.features.shape, len(self.classes)
        n_scores = n_classes if learner.fits_each_class and n_classes > 2 else 1
        return n_scores * float(learner.seconds(n_rows, n_features, n_rows // 4))

    def prepare(self, learner: Learner) -> tuple[Sample, Transform]:
        """Fit the learner's preprocessing here. Return these rows, and the step for others."""
        transform: Transform = _as_given
        if not learner.takes_raw_table:
            subjects = self.subjects if learner.describes_no_one else None
            transform = Encoder.fit(self.features, learner.needs_scaling, subjects)
        rows = (transform(self.features), self.labels, self.weights)
        return Sample(*rows, self.n_outputs, self.clusters, self.outcome.times), transform


def _as_given(table: pd.DataFrame) -> pd.DataFrame:
    return table
