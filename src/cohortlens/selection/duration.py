"""Roughly how long the default protocol takes, in the learners' nominal seconds."""

from typing import NamedTuple

from cohortlens.learners.dataset import Dataset
from cohortlens.selection.procedure import N_INNER_FOLDS, Procedure

# Rough figures, checked only against whole runs on the shapes of `benchmarks/commands.py`.
_FIXED, _PER_ROW_AND_OUTPUT, _PER_CELL = 7.0, 6e-4, 2e-6
_RULE_PER_CELL = 3e-6  # of the bagged models that judge labels for any model but a blend


class Duration(NamedTuple):
    shared: float  # among the workers
    serial: float


def duration_of(
    data: Dataset, procedure: Procedure, n_runs: int, refits: bool, quick: bool
) -> Duration:
    """Return the time of `n_runs` of the procedure and all around them, but for valuation."""
    fit, (n_rows, n_features) = data.seconds_to_fit(procedure.learner), data.features.shape
    serial = _FIXED + n_rows * (_PER_ROW_AND_OUTPUT * data.n_outputs + _PER_CELL * n_features)
    n_models = 2 if procedure.removes else 1
    serial += fit * (n_runs * n_models + 5)  # the last five are for the learning curve
    if procedure.learner.is_calibrated:
        rule, shared = fit, 0.0
        serial += n_runs * rule if procedure.removes else 0
    else:
        rule = _RULE_PER_CELL * n_rows * (12 + min(n_features, 80))
        shared = n_runs * N_INNER_FOLDS * (n_models * fit + (rule if procedure.removes else 0))
    if refits:
        shared += 30 * fit
    if refits and procedure.removes:  # fast models get more repeats, up to some seconds' worth
        shared += 45 * fit + 8 * rule + (0 if quick else min(400 * fit + 30 * rule, 35))
    return Duration(shared, serial)
