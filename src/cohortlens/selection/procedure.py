"""Value, decide who to remove, refit and calibrate, on training rows only."""

from dataclasses import dataclass

import numpy as np

from cohortlens.arrays import Bools, Floats
from cohortlens.execution import Executor
from cohortlens.learners.base import Learner
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.forest import Forest
from cohortlens.learners.predictor import Predictor
from cohortlens.seeds import Seed
from cohortlens.selection.removal import keep_all_but, refit_without
from cohortlens.stats.calibration import Calibrator
from cohortlens.stats.metrics import Metric
from cohortlens.stats.performance import Predictions, paired_difference
from cohortlens.valuation.estimate import Estimate
from cohortlens.valuation.game import Problem
from cohortlens.valuation.methods import METHODS, Method

SHARES = (0.0, 0.05, 0.1, 0.2)
N_INNER_FOLDS = 5
MOST_NOISE_TO_DECIDE = 0.5


@dataclass(frozen=True)
class Procedure:
    """The choices that define a selection."""

    learner: Learner
    method: Method
    metric: Metric
    budget: int | None


@dataclass(frozen=True, eq=False)
class Selected:
    """One run of the procedure."""

    values: Estimate
    ranking: Floats  # what decided `kept`
    decided_by: str
    kept: Bools
    predictor: Predictor
    everyone: Predictor  # the same model without removal


def _cheap_values(data: Dataset, metric: Metric, seed: Seed, executor: Executor) -> Floats:
    return METHODS["oob"](Problem(data, None, Forest(), metric, seed), None, executor).values


def select(data: Dataset, procedure: Procedure, seed: Seed, executor: Executor) -> Selected:
    learner, metric = procedure.learner, procedure.metric
    with executor.part(0, 0.9):
        values = procedure.method(
            Problem(data, None, learner, metric, seed / "values"), procedure.budget, executor
        )
    ranking, decided_by = values.values, procedure.method.name
    with executor.part(0.9, 1):
        if values.noise_share > MOST_NOISE_TO_DECIDE:
            ranking, decided_by = _cheap_values(data, metric, seed / "cheap", executor), "oob"
        held_out = np.empty((len(SHARES), len(data.labels), len(data.classes)))
        for fold, held in enumerate(data.folds(N_INNER_FOLDS, seed / "inner")):
            train = data.of_subjects(~held)
            scores = _cheap_values(train, metric, seed / "inner" / fold, executor)
            masks = [keep_all_but(share, scores, train.strata) for share in SHARES]
            held_out[:, data.rows_of(held)] = refit_without(
                train, data.of_subjects(held), learner, masks, seed / "refit" / fold, executor
            )
    calibrators = [
        Calibrator.fit(probabilities, data.labels, data.weights) for probabilities in held_out
    ]
    candidates = [
        Predictions(own, calibrate(own))
        for own, calibrate in zip(held_out, calibrators, strict=True)
    ]
    gains = [
        paired_difference(metric, candidate, candidates[0], data.outcomes, seed / "gain")
        for candidate in candidates
    ]
    choice = int(np.argmax([gain.estimate - (gain.high - gain.low) / 4 for gain in gains]))
    kept = keep_all_but(SHARES[choice], ranking, data.strata)
    sample, transform = data.prepare(learner)
    state = int((seed / "final").states(1)[0])
    everyone = Predictor(transform, learner.fit(sample, state), calibrators[0])
    predictor = Predictor(
        transform, learner.fit(sample.take(data.rows_of(kept)), state), calibrators[choice]
    )
    return Selected(values, ranking, decided_by, kept, predictor, everyone)
