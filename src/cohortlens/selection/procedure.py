"""Choose features, value, decide who to remove, refit and calibrate, on training rows only."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.execution import Executor
from cohortlens.learners.base import Learner
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.predictor import Predictor, background_of
from cohortlens.learners.registry import learner_for
from cohortlens.learners.steps import Steps
from cohortlens.seeds import Seed
from cohortlens.selection.removal import as_many_by, at_same_ranks, refit_without
from cohortlens.selection.removal_rule import Judgement, RemovalRule
from cohortlens.stats.calibration import Calibrator
from cohortlens.stats.metrics import Metric
from cohortlens.valuation.estimate import Estimate
from cohortlens.valuation.game import Problem
from cohortlens.valuation.methods import Method

N_INNER_FOLDS = 5
_ENOUGH_TO_CALIBRATE = 1000  # held-out subjects per class; more folds would only cost time
MOST_NOISE_TO_DECIDE = 0.5
BY_RULE = "screen"  # as runs store it

Removal = Callable[[Judgement, Ints], Bools]


@dataclass(frozen=True, eq=False)
class Selected:
    """One run of the procedure."""

    train: Dataset  # with the chosen features only
    judgement: Judgement
    values: Estimate | None
    ranking: Floats  # what chose the removed: lowest first
    decided_by: str
    kept: Bools
    predictors: dict[str, Predictor]  # "selected", "everyone" and "clinical"


@dataclass(frozen=True)
class Procedure:
    """All that is fitted on training rows. With a `method`, its values choose who is removed."""

    learner: Learner
    metric: Metric
    steps: Steps
    method: Method | None = None
    budget: int | None = None

    def problem(self, data: Dataset, seed: Seed) -> Problem:
        return Problem(data, None, self.learner, self.metric, seed / "values", self.steps)

    def fit(self, data: Dataset, seed: Seed, executor: Executor) -> Selected:
        data = data.reweighted()
        train = self.steps.fitted_on(data, seed / "features")
        with executor.part(0, 0.05):
            judgement = RemovalRule(train)(seed / BY_RULE, executor)
        values, ranking, decided_by, kept = None, judgement.margin, BY_RULE, judgement.kept
        if self.method:
            with executor.part(0.05, 0.9):
                values = self.method(self.problem(data, seed), self.budget, executor)
            if values.noise_share <= MOST_NOISE_TO_DECIDE:
                ranking, decided_by = values.values, self.method.name
                kept = as_many_by(ranking, kept, data.strata)

        def remove(inner: Judgement, strata: Ints) -> Bools:
            """Valuing again in each inner fold would cost five times as much, so imitate it."""
            if decided_by == BY_RULE:
                return inner.kept
            return at_same_ranks(kept, judgement.margin, data.strata, inner.margin, strata)

        with executor.part(0.9 if self.method else 0.05, 1):
            calibrators = self._calibrators(
                data, None if kept.all() else remove, seed / "calibration", executor
            )
        everyone = selected = fit_predictor(
            train, self.learner, np.ones_like(kept), calibrators[0], seed / "model"
        )
        if not kept.all():
            selected = fit_predictor(train, self.learner, kept, calibrators[1], seed / "model")
        predictors = {
            "selected": selected,
            "everyone": everyone,
            "clinical": clinical_predictor(data, self.steps, seed / "clinical"),
        }
        return Selected(train, judgement, values, ranking, decided_by, kept, predictors)

    def _calibrators(
        self, data: Dataset, remove: Removal | None, seed: Seed, executor: Executor
    ) -> list[Calibrator]:
        """Calibrate without and with removal, on held-out predictions for everyone."""
        rarest = np.unique(data.strata, return_counts=True)[1].min()
        n_folds = ceil(N_INNER_FOLDS * _ENOUGH_TO_CALIBRATE / rarest)
        folds = data.folds(N_INNER_FOLDS, seed)[:n_folds]
        held_out = np.empty((2 if remove else 1, len(data.labels), data.n_outputs))
        for fold, held in executor.steps(folds):
            train = self.steps.fitted_on(data.of_subjects(~held), seed / fold / "features")
            masks = [np.ones(train.n_subjects, bool)]
            if remove:
                with executor.part(0, 0.9):
                    judgement = RemovalRule(train)(seed / fold / BY_RULE, executor)
                    masks.append(remove(judgement, train.strata))
            with executor.part(0.9, 1):
                held_out[:, data.rows_of(held)] = refit_without(
                    train, data.of_subjects(held), self.learner, masks, seed / fold, executor
                )
        rows, fit = data.rows_of(np.any(folds, axis=0)), data.outcome.calibrator.fit
        return [fit(each[rows], data.labels[rows], data.weights[rows]) for each in held_out]


def fit_predictor(
    data: Dataset, learner: Learner, kept: Bools, calibrator: Calibrator, seed: Seed
) -> Predictor:
    sample, transform = data.prepare(learner)
    model = learner.fit(sample.take(data.rows_of(kept)), seed.state())
    background = background_of(sample, seed / "background")
    return Predictor(list(data.features), transform, model, calibrator, background)


def clinical_predictor(data: Dataset, steps: Steps, seed: Seed) -> Predictor:
    """Fit the yardstick: a linear model on everyone, without the brain volumes."""
    clinical, outcome = data.with_columns(steps.clinical(data)), data.outcome
    learner = learner_for(outcome.linear_model, outcome.task)
    held_out = np.empty((len(data.labels), data.n_outputs))
    for held in data.folds(N_INNER_FOLDS, seed):
        sample, transform = clinical.of_subjects(~held).prepare(learner)
        rows = data.rows_of(held)
        held_out[rows] = learner.fit(sample, 0).predict(transform(clinical.features.take(rows)))
    calibrator = outcome.calibrator.fit(held_out, data.labels, data.weights)
    return fit_predictor(clinical, learner, np.ones(data.n_subjects, bool), calibrator, seed)
