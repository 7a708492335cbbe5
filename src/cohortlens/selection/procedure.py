"""Choose features, value, decide who to remove, refit and calibrate, on training rows only."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.execution import Executor
from cohortlens.learners.base import Learner
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.logistic import Logistic
from cohortlens.learners.predictor import Predictor, background_of
from cohortlens.seeds import Seed
from cohortlens.selection.features import VolumeFilter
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
SCREEN = "screen"

Removal = Callable[[Judgement, Ints], Bools]


@dataclass(frozen=True)
class Procedure:
    """The choices that define a selection. With a `method`, its values choose who is removed."""

    learner: Learner
    metric: Metric
    volume_filter: VolumeFilter
    method: Method | None = None
    budget: int | None = None

    def problem(self, data: Dataset, seed: Seed) -> Problem:
        return Problem(
            data, None, self.learner, self.metric, seed / "values", self.volume_filter or None
        )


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


def fit_predictor(
    data: Dataset, learner: Learner, kept: Bools, calibrator: Calibrator, seed: Seed
) -> Predictor:
    sample, transform = data.prepare(learner)
    model = learner.fit(sample.take(data.rows_of(kept)), seed.state())
    return Predictor(
        list(data.features),
        transform,
        model,
        calibrator,
        background_of(sample, seed / "background"),
    )


def clinical_predictor(data: Dataset, volume_filter: VolumeFilter, seed: Seed) -> Predictor:
    """Fit the yardstick: logistic regression on everyone, without the brain volumes."""
    clinical = data.with_columns(volume_filter.clinical(data))
    everyone = np.ones(data.n_subjects, bool)
    held_out = np.empty((len(data.labels), len(data.classes)))
    for held in data.folds(N_INNER_FOLDS, seed):
        sample, transform = clinical.of_subjects(~held).prepare(Logistic())
        rows = data.rows_of(held)
        held_out[rows] = Logistic().fit(sample, 0).predict(transform(clinical.features.take(rows)))
    return fit_predictor(
        clinical, Logistic(), everyone, Calibrator.fit(held_out, data.labels, data.weights), seed
    )


def _calibrators(
    data: Dataset, procedure: Procedure, remove: Removal | None, seed: Seed, executor: Executor
) -> list[Calibrator]:
    """Calibrate without and with removal, on held-out predictions for subjects removed or not."""
    rarest = np.unique(data.strata, return_counts=True)[1].min()
    folds = data.folds(N_INNER_FOLDS, seed)[: ceil(N_INNER_FOLDS * _ENOUGH_TO_CALIBRATE / rarest)]
    held_out = np.empty((1 + bool(remove), len(data.labels), len(data.classes)))
    for fold, held in executor.steps(folds):
        train = data.of_subjects(~held)
        train = train.with_columns(procedure.volume_filter(train, seed / fold / "features"))
        masks = [np.ones(train.n_subjects, bool)]
        if remove:
            with executor.part(0, 0.9):
                masks.append(
                    remove(RemovalRule(train)(seed / fold / SCREEN, executor), train.strata)
                )
        with executor.part(0.9, 1):
            held_out[:, data.rows_of(held)] = refit_without(
                train, data.of_subjects(held), procedure.learner, masks, seed / fold, executor
            )
    rows = data.rows_of(np.any(folds, axis=0))
    return [Calibrator.fit(each[rows], data.labels[rows], data.weights[rows]) for each in held_out]


def select(data: Dataset, procedure: Procedure, seed: Seed, executor: Executor) -> Selected:
    data = data.reweighted()
    train = data.with_columns(procedure.volume_filter(data, seed / "features"))
    with executor.part(0, 0.05):
        judgement = RemovalRule(train)(seed / SCREEN, executor)
    values, ranking, decided_by, kept = None, judgement.margin, SCREEN, judgement.kept
    if procedure.method:
        with executor.part(0.05, 0.9):
            values = procedure.method(procedure.problem(data, seed), procedure.budget, executor)
        if values.noise_share <= MOST_NOISE_TO_DECIDE:
            ranking, decided_by = values.values, procedure.method.name
            kept = as_many_by(ranking, kept, data.strata)

    def remove(inner: Judgement, strata: Ints) -> Bools:
        """Valuing again in each inner fold would cost five times as much, so imitate its choice."""
        if decided_by == SCREEN:
            return inner.kept
        return at_same_ranks(kept, judgement.margin, data.strata, inner.margin, strata)

    with executor.part(0.9 if procedure.method else 0.05, 1):
        calibrators = _calibrators(
            data, procedure, None if kept.all() else remove, seed / "calibration", executor
        )
    everyone = fit_predictor(
        train, procedure.learner, np.ones_like(kept), calibrators[0], seed / "model"
    )
    selected = everyone
    if not kept.all():
        selected = fit_predictor(train, procedure.learner, kept, calibrators[1], seed / "model")
    predictors = {
        "selected": selected,
        "everyone": everyone,
        "clinical": clinical_predictor(data, procedure.volume_filter, seed / "clinical"),
    }
    return Selected(train, judgement, values, ranking, decided_by, kept, predictors)
