"""Choose features, value, decide who to remove, refit and calibrate, on training rows only."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.execution import Executor
from cohortlens.learners.base import Learner
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.predictor import Predictor, background_of
from cohortlens.learners.registry import learner_for
from cohortlens.learners.steps import NO_STEPS, Steps
from cohortlens.seeds import Seed
from cohortlens.selection.evaluation import BASE, BY_SHAPLEY, EVERYONE, SELECTED
from cohortlens.selection.removal import as_many_by, at_same_ranks, refit_without, without_lowest
from cohortlens.selection.removal_rule import Judgement, rule_for
from cohortlens.stats.calibration import Calibrator, Unchanged
from cohortlens.stats.metrics import Metric
from cohortlens.valuation.estimate import Estimate
from cohortlens.valuation.game import Problem
from cohortlens.valuation.methods import METHODS, Method

N_INNER_FOLDS = 5
_ENOUGH_TO_CALIBRATE = 1000  # held-out subjects per class; more folds would only cost time
MOST_NOISE_TO_DECIDE = 0.5
BY_RULE = "screen"  # as runs store it

Removal = Callable[[Judgement, Ints], Bools]


@dataclass(frozen=True, eq=False)
class Selected:
    """One run of the procedure. Its masks and predictors go by the names in `evaluation`."""

    train: Dataset  # with the chosen features only
    masks: dict[str, Bools]  # who is kept
    predictors: dict[str, Predictor]
    judgement: Judgement | None = None  # this and the rest: only if the procedure removes
    values: Estimate | None = None
    ranking: Floats | None = None  # what chose the removed: lowest first
    decided_by: str = BY_RULE

    @property
    def kept(self) -> Bools:
        return self.masks[SELECTED]


@dataclass(frozen=True)
class Procedure:
    """All that is fitted on training rows.

    Attributes:
        learner: The model.
        metric: What subjects' values measure.
        steps: What is fitted before the learner.
        method: If given, its values choose who is removed, within the removal rule's numbers.
        budget: That method's.
        removes: Whether anyone may be removed.
        base: The features of a base model, which goes through the same procedure.
        threshold: The risk from which a subject counts as positive.
        shapley_budget: If given, a further model leaves out everyone whose Shapley value for the
            linear model is below zero, as the first paper proposes.
    """

    learner: Learner
    metric: Metric
    steps: Steps
    method: Method | None = None
    budget: int | None = None
    removes: bool = True
    base: tuple[str, ...] = ()
    threshold: float = 0.5
    shapley_budget: int | None = None

    @property
    def own_steps(self) -> Steps:
        """A model that calibrates itself would be misled by features chosen on its own folds."""
        return replace(self.steps, volumes=()) if self.learner.is_calibrated else self.steps

    def problem(self, data: Dataset, seed: Seed) -> Problem:
        """A model that tunes itself is too slow to value subjects with, so a linear one does."""
        learner, outcome = self.learner, data.outcome
        if learner.is_calibrated:
            learner = learner_for(outcome.linear_model, outcome.task)
        return Problem(data, None, learner, self.metric, seed / "values", self.steps)

    def linear_problem(self, data: Dataset, seed: Seed) -> Problem:
        outcome = data.outcome
        learner = learner_for(outcome.linear_model, outcome.task)
        return Problem(
            data, None, learner, outcome.metric_named(None), seed / BY_SHAPLEY, self.steps
        )

    def fit(self, data: Dataset, seed: Seed, executor: Executor) -> Selected:
        data = data.reweighted()
        harmonised = self.steps.harmonised(data)
        train = self.own_steps.fitted_on(harmonised, seed / "features")
        everyone = np.ones(data.n_subjects, bool)
        chosen = Selected(train, {SELECTED: everyone, EVERYONE: everyone}, {})
        valuing = 0.7 if self.method or self.shapley_budget else 0.1
        if self.removes:
            with executor.part(0, valuing):
                chosen = self._choose(data, chosen, seed, executor)
        with executor.part(valuing, 0.9 if self.base else 1):
            predictors = self._predictors(data, chosen, seed, executor)
        if self.base:
            plain = replace(self, steps=NO_STEPS, method=None, base=(), shapley_budget=None)
            with executor.part(0.9, 1):
                base = plain.fit(harmonised.with_columns(list(self.base)), seed / BASE, executor)
            predictors[BASE] = base.predictors[SELECTED]
        return replace(chosen, predictors=predictors)

    def _choose(self, data: Dataset, chosen: Selected, seed: Seed, executor: Executor) -> Selected:
        with executor.part(0, 0.1):
            judgement = rule_for(self.learner, chosen.train)(seed / BY_RULE, executor)
        masks = chosen.masks | {SELECTED: judgement.kept}
        chosen = replace(chosen, masks=masks, judgement=judgement, ranking=judgement.margin)
        if self.method:
            with executor.part(0.1, 0.8):
                values = self.method(self.problem(data, seed), self.budget, executor)
            chosen = replace(chosen, values=values)
            if values.noise_share <= MOST_NOISE_TO_DECIDE:
                masks[SELECTED] = as_many_by(values.values, judgement.kept, data.strata)
                chosen = replace(chosen, ranking=values.values, decided_by=self.method.name)
        if self.shapley_budget:
            with executor.part(0.8 if self.method else 0.1, 1):
                problem = self.linear_problem(data, seed)
                linear = METHODS["shapley"](problem, self.shapley_budget, executor).values
            quota = np.bincount(data.strata, linear < 0)
            masks[BY_SHAPLEY] = without_lowest(quota, linear, data.strata)
        return chosen

    def _predictors(
        self, data: Dataset, chosen: Selected, seed: Seed, executor: Executor
    ) -> dict[str, Predictor]:
        """Fit and calibrate a model for each mask. One that keeps all is the model on everyone."""
        distinct = [EVERYONE, *(name for name, kept in chosen.masks.items() if not kept.all())]
        calibrators: list[Calibrator] = [Unchanged(1.0, np.zeros(data.n_outputs))] * len(distinct)
        if not self.learner.is_calibrated:
            removals = [_imitation(chosen, name) for name in distinct[1:]]
            calibrators = self._calibrators(data, removals, seed / "calibration", executor)
        fitted = {
            name: replace(
                fit_predictor(chosen.train, self.learner, chosen.masks[name], each, seed / "model"),
                threshold=self.threshold,
            )
            for name, each in zip(distinct, calibrators, strict=True)
        }
        return {name: fitted.get(name, fitted[EVERYONE]) for name in chosen.masks}

    def _calibrators(
        self, data: Dataset, removals: list[Removal], seed: Seed, executor: Executor
    ) -> list[Calibrator]:
        """Calibrate without and after each removal, on held-out predictions for everyone."""
        rarest = np.unique(data.strata, return_counts=True)[1].min()
        n_folds = ceil(N_INNER_FOLDS * _ENOUGH_TO_CALIBRATE / rarest)
        folds = data.folds(N_INNER_FOLDS, seed)[:n_folds]
        held_out = np.empty((1 + len(removals), len(data.labels), data.n_outputs))
        for fold, held in executor.steps(folds):
            train = self.steps.fitted_on(data.of_subjects(~held), seed / fold / "features")
            masks = [np.ones(train.n_subjects, bool)]
            if removals:
                with executor.part(0, 0.9):
                    judgement = rule_for(self.learner, train)(seed / fold / BY_RULE, executor)
                masks += [remove(judgement, train.strata) for remove in removals]
            test = data.of_subjects(held).through(train.harmoniser)
            with executor.part(0.9, 1):
                held_out[:, data.rows_of(held)] = refit_without(
                    train, test, self.learner, masks, seed / fold, executor
                )
        rows, fit = data.rows_of(np.any(folds, axis=0)), data.outcome.calibrated
        return [fit(each[rows], data.labels[rows], data.weights[rows]) for each in held_out]


def _imitation(chosen: Selected, name: str) -> Removal:
    """Valuing again in each inner fold would cost five times as much, so imitate its choice."""

    def remove(inner: Judgement, strata: Ints) -> Bools:
        if name == SELECTED and chosen.decided_by == BY_RULE:
            return inner.kept
        assert chosen.judgement
        margin, own = chosen.judgement.margin, chosen.train.strata
        return at_same_ranks(chosen.masks[name], margin, own, inner.margin, strata)

    return remove


def fit_predictor(
    data: Dataset, learner: Learner, kept: Bools, calibrator: Calibrator, seed: Seed
) -> Predictor:
    sample, transform = data.prepare(learner)
    model = learner.fit_on(sample, data.rows_of(kept), seed.state())
    background = background_of(sample, seed / "background")
    return Predictor(
        list(data.features), transform, model, calibrator, background, harmoniser=data.harmoniser
    )
