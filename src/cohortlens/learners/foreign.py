"""Learners from other libraries: fitted one at a time, and checked after each fit."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.errors import CohortError, FitError
from cohortlens.execution import one_openmp_thread
from cohortlens.learners.base import Learner, Model, Refitter, Sample, Subsets


@dataclass(frozen=True, eq=False)
class CheckedModel:
    """A model of the classes in `held`, which answers for all `n_classes`."""

    model: Model
    held: Ints
    n_classes: int
    name: str

    def predict(self, features: Any, winner_only: bool = False) -> Floats:
        probabilities = np.zeros((len(features), self.n_classes))
        predict = getattr(self.model, "predict_winner", None) if winner_only else None
        try:
            probabilities[:, self.held] = (predict or self.model.predict)(features)
        except Exception as error:
            raise FitError(f"{self.name} failed to predict: {error}") from error
        if not np.isfinite(probabilities).all():
            raise FitError(f"{self.name} gave predictions that are missing or infinite.")
        return probabilities


class ForeignLearner(Learner):
    """Subclasses supply one fit, on labels numbered without gaps."""

    predicts_classes = True

    @abstractmethod
    def fit_dense(self, sample: Sample, state: int) -> Model:
        """Fit a sample in which every class occurs.

        The model may offer its library's own object as `native`, for exact explanations.
        """

    def fit(self, sample: Sample, state: int) -> CheckedModel:
        held, labels = np.arange(sample.n_outputs), sample.targets
        if self.predicts_classes:
            held, labels = np.unique(sample.targets, return_inverse=True)
        try:
            model = self.fit_dense(replace(sample, targets=labels, n_outputs=held.size), int(state))
        except CohortError:
            raise
        except Exception as error:
            raise FitError(
                f"{self.name} failed on {labels.size} training rows: {error}\n"
                "Valuation also fits very small subsets. For a model that needs more rows, "
                "use the method 'banzhaf', 'loo' or 'oob'."
            ) from error
        return CheckedModel(model, held, sample.n_outputs, self.name)

    def refitter(self, sample: Sample, queries: Any, winner_only: bool = False) -> Refitter:
        return _OneByOne(self, sample, queries, winner_only)


@dataclass(frozen=True, eq=False)
class _OneByOne:
    learner: ForeignLearner
    sample: Sample
    queries: Any
    winner_only: bool

    def __call__(self, subsets: Subsets, states: Ints) -> Floats:
        # Sorted, so that a fit depends on who is in the subset and not on the order of the draw.
        samples = (self.sample.take(np.sort(rows)) for rows in subsets.parts())
        models = map(self.learner.fit, samples, states)
        with one_openmp_thread():
            return np.stack([model.predict(self.queries, self.winner_only) for model in models])
