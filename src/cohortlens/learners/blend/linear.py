"""The members that are regressions, each averaged along its path of penalties."""

import numpy as np

from cohortlens.arrays import Floats, Ints
from cohortlens.kernels.penalised import Regression, fit_path
from cohortlens.learners.blend.training import Member, Training

N_PENALTIES = 10
_LEAST_SPREAD = 0.4  # half of a normal feature has 0.58; a few rows must not be magnified
_MOST_COLUMNS = 1000  # of one path, or as many as there are rows
_TOLERANCE = 2e-5  # per unit of weight


def ridge(training: Training) -> Member:
    """Along the principal axes the penalty is the same, and coordinate descent is far quicker."""
    axes = training.data.axes
    most = _curvature(training) * max(10, len(axes) / 2)
    l2 = np.geomspace(most, 0.1, N_PENALTIES)
    slopes, intercepts, held_out = _along_path(training, training.data.features @ axes, 0 * l2, l2)
    return Member(_unbent(axes @ slopes, intercepts), held_out)


def lasso(training: Training) -> Member:
    slopes, intercepts, held_out = _lasso_on(training, training.data.features)
    return Member(_unbent(slopes, intercepts), held_out)


def spline(training: Training) -> Member:
    """The lasso, where a feature may also have slopes of its own above and below its median."""
    features = training.data.features
    halves = np.hstack([features.clip(min=0), features.clip(max=0)])
    spreads = halves.std(axis=0).clip(_LEAST_SPREAD)
    slopes, intercepts, held_out = _lasso_on(training, np.hstack([features, halves / spreads]))
    whole, scaled = np.split(slopes, [features.shape[1]])
    above, below = np.split(scaled / spreads[:, None], 2)
    coefficients = [whole + (above + below) / 2, (above - below) / 2, intercepts]
    return Member(np.vstack(coefficients), held_out)


def _unbent(slopes: Floats, intercepts: Floats) -> Floats:
    return np.vstack([slopes, np.zeros_like(slopes), intercepts])


def _lasso_on(training: Training, features: Floats) -> tuple[Floats, Floats, Floats]:
    """Penalties are multiples of the noise in a useless feature's gradient."""
    least = 0.25 if 4 * features.shape[1] > len(features) else 0.1
    l1 = np.sqrt(_curvature(training)) * np.geomspace(4, least, N_PENALTIES)
    # A little of the ridge's penalty shares a slope among features that are much alike.
    return _along_path(training, features, l1, l1 / 2)


def _curvature(training: Training) -> float:
    """Return that of the loss in one standardised feature's slope, where all slopes are zero."""
    link = training.data.link
    at_constant = link.curvatures(link.expected(training.constant[None]))[0]
    return float(training.weights.sum() * at_constant.diagonal().mean())


def _screened(design: Floats, targets: Floats, weights: Floats) -> Ints:
    """Return the columns that covary most with the targets (Fan and Lv, 2008), and the last.

    The lasso keeps fewer columns than rows, so on a very wide table most would only cost time.
    """
    last, most = design.shape[1] - 1, max(_MOST_COLUMNS, len(design))
    if last <= most or not weights.any():
        return np.arange(last + 1)
    errors = weights[:, None] * (targets - np.average(targets, axis=0, weights=weights))
    pull = np.abs(errors.T.astype(np.float32) @ design[:, :-1]).max(axis=0)
    return np.append(np.sort(np.argsort(-pull, kind="stable")[:most]), last)


def _along_path(
    training: Training, features: Floats, l1: Floats, l2: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the slopes, the intercepts and the held-out scores."""
    data, centre = training.data, training.weights @ features / training.weights.sum()
    design = np.ones((len(features), features.shape[1] + 1), np.float32)
    np.subtract(features, centre, out=design[:, :-1], casting="same_kind")

    def path_without(fold: int | None) -> tuple[Floats, Ints]:
        weights = training.weights * (data.folds != fold)
        rows, columns = np.flatnonzero(weights), _screened(design, data.targets, weights)
        problem = Regression(
            np.ascontiguousarray(design[np.ix_(rows, columns)].T),
            np.ascontiguousarray(data.targets[rows].T),
            weights[rows],
            data.link.of_classes,
            _TOLERANCE * min(float(training.weights.sum()), 2000),
        )
        return fit_path(problem, training.constant, np.column_stack([l1, l2])), columns

    held_out = np.empty((l1.size, *data.targets.shape))
    for fold in range(data.n_folds):
        held, (path, columns) = np.flatnonzero(data.folds == fold), path_without(fold)
        held_out[:, held] = design[np.ix_(held, columns)] @ path.transpose(0, 2, 1)
    support = training.support(held_out)
    (path, columns), whole = path_without(None), np.zeros((design.shape[1], data.targets.shape[1]))
    whole[columns] = np.tensordot(support, path, 1).T
    return whole[:-1], whole[-1] - centre @ whole[:-1], np.tensordot(support, held_out, 1)
