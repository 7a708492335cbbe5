"""Weight the members' held-out scores, which also calibrates their sum."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from cohortlens.arrays import Floats
from cohortlens.learners.blend.training import Prepared

# Penalties on the weights of standardised scores.
TOWARDS_EQUAL = 20.0
_TOWARDS_ZERO = 0.1  # keeps them finite when the classes separate
_LEAST_WEIGHT = 1e-3  # keeps the members' ranking where they seem to know nothing
_LEAST_OFFSET = -100.0


class Stack(NamedTuple):
    """The scores `sum(weight * member's scores) + offsets`."""

    weights: Floats  # (n_members,)
    offsets: Floats  # (n_scores,)

    def __call__(self, scores: Floats) -> Floats:
        return np.asarray(np.tensordot(self.weights, scores, 1) + self.offsets)

    def in_units_of(self, data: Prepared) -> "Stack":
        return Stack(self.weights * data.unit, self.offsets * data.unit + data.origin)


def fit_stack(held_out: Floats, data: Prepared) -> Stack:
    """Fit positive weights to `held_out` (n_members, n_rows, n_scores), by Newton's method."""
    link, evidence, (n_members, n_rows, n_scores) = data.link, data.evidence, held_out.shape
    means = evidence @ held_out / evidence.sum()
    centred = held_out - means[:, None]
    spreads = np.sqrt(np.sum(evidence @ centred**2, axis=1) / evidence.sum())
    spreads[spreads < 1e-6] = np.inf
    design = np.empty((n_rows, n_scores, n_members + n_scores))
    design[..., :n_members], design[..., n_members:] = (
        centred.transpose(1, 2, 0) / spreads,
        np.eye(n_scores),
    )
    flat = design.reshape(n_rows * n_scores, -1)
    penalty = np.diag(np.repeat([_TOWARDS_ZERO, 1e-3], [n_members, n_scores]))
    penalty[:n_members, :n_members] += TOWARDS_EQUAL * (np.eye(n_members) - 1 / n_members)
    least = np.repeat([_LEAST_WEIGHT, _LEAST_OFFSET], [n_members, n_scores])

    def scored(point: Floats) -> tuple[Floats, float]:
        scores = (flat @ point).reshape(n_rows, n_scores)
        return scores, evidence @ link.losses(scores, data.targets) + point @ penalty @ point / 2

    point = np.concatenate([least[:n_members], link.constant(data.targets, evidence)])
    scores, loss = scored(point)
    for _ in range(30):
        expected = link.expected(scores)
        gradient = (evidence[:, None] * (expected - data.targets)).ravel() @ flat + penalty @ point
        bent = np.einsum("r,rst,rtp->rsp", evidence, link.curvatures(expected), design)
        hessian = flat.T @ bent.reshape(flat.shape) + penalty
        step = _bounded_step(hessian, gradient, least - point)
        if -gradient @ step < 1e-6:
            break
        while (tried := scored(point + step))[1] > loss + 1e-9 * abs(loss):
            step /= 2
        point, (scores, loss) = point + step, tried
    weights = point[:n_members] / spreads
    return Stack(weights, point[n_members:] - weights @ means)


def _bounded_step(hessian: Floats, gradient: Floats, least: Floats) -> Floats:
    """Minimise the quadratic model over steps of at least `least`."""
    root = np.linalg.cholesky(hessian)
    return np.asarray(least + nnls(root.T, -np.linalg.solve(root, gradient) - root.T @ least)[0])
