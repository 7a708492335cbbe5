"""The linear members: ridge and lasso regression, each averaged along its path of penalties."""

import numpy as np

from cohortlens.arrays import Floats
from cohortlens.kernels.penalised import Regression, fit_path
from cohortlens.learners.blend.training import N_FOLDS, Member, Training

N_PENALTIES = 10
_TOLERANCE = 2e-5  # per unit of weight


def ridge(training: Training) -> Member:
    """Along the principal axes the penalty is the same, and coordinate descent is far quicker."""
    axes = training.data.axes
    most = _curvature(training) * max(10, len(axes) / 2)
    l2 = np.geomspace(most, 0.1, N_PENALTIES)
    slopes, intercepts, held_out = _along_path(training, training.data.features @ axes, 0 * l2, l2)
    return Member(np.vstack([axes @ slopes, intercepts]), held_out)


def lasso(training: Training) -> Member:
    """Penalties are multiples of the noise in a useless feature's gradient."""
    n_rows, n_features = training.data.features.shape
    least = 0.25 if 4 * n_features > n_rows else 0.1
    l1 = np.sqrt(_curvature(training)) * np.geomspace(4, least, N_PENALTIES)
    slopes, intercepts, held_out = _along_path(training, training.data.features, l1, l1 / 2)
    return Member(np.vstack([slopes, intercepts]), held_out)


def _curvature(training: Training) -> float:
    """Return that of the loss in one standardised feature's slope, where all slopes are zero."""
    link = training.data.link
    at_constant = link.curvatures(link.expected(training.constant[None]))[0]
    return float(training.weights.sum() * at_constant.diagonal().mean())


def _along_path(
    training: Training, features: Floats, l1: Floats, l2: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the slopes, the intercepts and the held-out scores."""
    data, centre = training.data, features.mean(axis=0)
    design = np.column_stack([features - centre, np.ones(len(features))]).astype(np.float32)

    def path_without(fold: int) -> Floats:
        rows = np.flatnonzero((training.folds != fold) & (training.weights > 0))
        problem = Regression(
            np.ascontiguousarray(design[rows].T),
            np.ascontiguousarray(data.targets[rows].T),
            training.weights[rows],
            data.link.of_classes,
            _TOLERANCE * min(float(training.weights.sum()), 2000),
        )
        return fit_path(problem, training.constant, np.column_stack([l1, l2]))

    held_out = np.empty((l1.size, *data.targets.shape))
    for fold in range(N_FOLDS):
        held = training.folds == fold
        held_out[:, held] = design[held] @ path_without(fold).transpose(0, 2, 1)
    support = training.support(held_out)
    whole = np.tensordot(support, path_without(N_FOLDS), 1).T
    return whole[:-1], whole[-1] - centre @ whole[:-1], np.tensordot(support, held_out, 1)
