"""A sample prepared once for the blend, and what each fit on it gives its members."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.trees import Trees, by_feature
from cohortlens.learners.base import Sample
from cohortlens.learners.blend.links import link_for
from cohortlens.seeds import Seed

MOST_FOLDS = 5
_SUBJECTS_TIMES_FOLDS = 15_000  # with many subjects, more than two folds would only cost time
MOST_DEVIATIONS = 4.0


class Scaling(NamedTuple):
    """Features in standard deviations from their median, clipped. A gap counts as the median."""

    medians: Floats
    factors: Floats  # zero for a constant feature

    @classmethod
    def of(cls, features: Any) -> "Scaling":
        values = np.array(features, float, order="C")
        values[:, np.isnan(values).all(axis=0)] = 0
        medians = (np.nanmedian if np.isnan(values).any() else np.median)(values, axis=0)
        deviations = np.nan_to_num(values - medians).std(axis=0)
        return cls(medians, 1 / np.where(deviations > 1e-300, deviations, np.inf))

    def apply(self, features: Any) -> Floats:
        scaled = (np.asarray(features, float) - self.medians) * self.factors
        clipped = np.nan_to_num(scaled).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
        return np.ascontiguousarray(clipped, np.float32)


class Prepared:
    """A sample's rows, sorted by subject and scaled. Numbers are standardised."""

    def __init__(self, sample: Sample) -> None:
        groups = np.arange(len(sample.targets)) if sample.groups is None else sample.groups
        self.order = np.argsort(groups, kind="stable")
        _, self.subjects, sizes = np.unique(
            groups[self.order], return_inverse=True, return_counts=True
        )
        self.starts = np.cumsum([0, *sizes])
        self.n_folds = int(np.clip(_SUBJECTS_TIMES_FOLDS // sizes.size, 2, MOST_FOLDS))
        self.link = link_for(sample.n_outputs)
        self.scaling = Scaling.of(np.asarray(sample.features)[sample.weights > 0])
        self.features = self.scaling.apply(sample.features)[self.order]
        self.columns = by_feature(self.features)
        weights = np.asarray(sample.weights[self.order], float)
        self.weights = weights / weights[weights > 0].mean()
        # A subject's rows are much alike, so together they count as one piece of evidence.
        self.evidence = self.weights * np.unique(self.subjects[weights > 0]).size
        self.evidence /= self.weights.sum()
        labels = sample.targets[self.order]
        self.mean_labels = np.bincount(self.subjects, labels) / sizes
        self.origin, self.unit = 0.0, 1.0
        if not self.link.of_classes:
            self.origin = float(np.average(labels, weights=weights))
            spread = np.sqrt(np.average((labels - self.origin) ** 2, weights=weights))
            self.unit = float(spread) or 1.0
            labels = (labels - self.origin) / self.unit
        self.targets = self.link.targets(labels)

    @cached_property
    def axes(self) -> Floats:
        """The features' principal axes, as columns. A wide table has fewer axes than features."""
        centred = self.features - self.features.mean(axis=0, dtype=float)
        if centred.shape[1] > len(centred):
            squares, of_rows = np.linalg.eigh(centred @ centred.T)  # far quicker than an SVD
            real = squares > 1e-9 * squares[-1]
            return np.asarray(centred.T @ (of_rows[:, real] / np.sqrt(squares[real])))
        return np.linalg.eigh(centred.T @ centred)[1]

    @cached_property
    def folds(self) -> Ints:
        """Each row's fold. Subjects with like outcomes are dealt to different folds.

        The deal is the same for every seed, so that the penalties do not change with it.
        """
        generator, n = Seed(0).generator(), self.mean_labels.size
        ranked = np.lexsort((generator.random(n), self.mean_labels))
        rounds = np.tile(np.arange(self.n_folds), (n // self.n_folds + 1, 1))
        deals = generator.permuted(rounds, axis=1)
        fold_of = np.empty(n, np.int64)
        fold_of[ranked] = deals.ravel()[:n]
        return fold_of[self.subjects]


@dataclass(frozen=True, eq=False)
class Training:
    """One fit. Members learn from the rows with `weights`, and score every row as if unseen."""

    data: Prepared
    weights: Floats
    seed: Seed
    effort: float  # scales the number of trees

    @cached_property
    def constant(self) -> Floats:
        return self.data.link.constant(self.data.targets, self.weights)

    def support(self, held_out: Floats) -> Floats:
        """Weight the settings along a path by the likelihood of their held-out scores.

        Picking the single best would let a small change in the folds change the model by much.
        """
        data = self.data
        losses = data.link.losses(held_out, data.targets) @ data.evidence
        if not data.link.of_classes:  # the errors' variance is unknown
            losses = data.evidence.sum() / 2 * np.log(losses + 1e-12)
        likelihoods = np.exp(losses.min() - losses)
        return np.asarray(likelihoods / likelihoods.sum())


class Member(NamedTuple):
    """A fitted member, and its scores (n_rows, n_scores) for rows that it did not learn from."""

    part: Floats | Trees  # or coefficients: of the features, of their absolute values, and of one
    held_out: Floats
