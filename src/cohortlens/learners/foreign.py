"""Learners from other libraries: fitted one at a time, and checked after each fit."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.errors import CohortError, FitError
from cohortlens.execution import one_openmp_thread
from cohortlens.learners.base import Learner, Model, OneByOne, Refitter, Sample, Subsets


@dataclass(frozen=True, eq=False)
class CheckedModel:
    """A model of the classes in `held`, which answers for all. A number has one output."""

    model: Model
    held: Ints
    n_outputs: int
    name: str
    winner_only: bool = False  # only the most probable class must be right

    def predict(self, features: Any) -> Floats:
        outputs = np.zeros((len(features), self.n_outputs))
        predict = getattr(self.model, "predict_winner", None) if self.winner_only else None
        try:
            outputs[:, self.held] = (predict or self.model.predict)(features)
        except Exception as error:
            raise FitError(f"{self.name} failed to predict: {error}") from error
        if not np.isfinite(outputs).all():
            raise FitError(f"{self.name} gave predictions that are missing or infinite.")
        return outputs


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
        return ForeignRefitter(self._fit_for_winners if winner_only else self.fit, sample, queries)

    def _fit_for_winners(self, sample: Sample, state: int) -> CheckedModel:
        return replace(self.fit(sample, state), winner_only=True)


@dataclass(frozen=True, eq=False)
class ForeignRefitter:
    """Hands each subset to another library as a sample of its own, and keeps that to one thread."""

    fit: Callable[[Sample, int], Model]
    sample: Sample
    queries: Any

    def __call__(self, subsets: Subsets, states: Ints) -> Floats:
        with one_openmp_thread():
            return OneByOne(self._fit_on, self.queries)(subsets, states)

    def _fit_on(self, rows: Ints, state: int) -> Model:
        # Sorted, so that a fit depends on who is in the subset and not on the order of the draw.
        return self.fit(self.sample.take(np.sort(rows)), state)
