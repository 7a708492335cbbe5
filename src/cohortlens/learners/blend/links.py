"""How additive scores become risks or numbers. Arrays end in (n_rows, n_scores)."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import expit, log_softmax, logit, softmax

from cohortlens.arrays import Array, Floats


class Link(ABC):
    """A loss whose gradient in the scores is `expected(scores) - targets`."""

    of_classes = True
    n_scores = 1

    def targets(self, labels: Array) -> Floats:
        return np.asarray(labels[:, None], float)

    @abstractmethod
    def constant(self, targets: Floats, weights: Floats) -> Floats:
        """Return the scores of a model without features."""

    @abstractmethod
    def expected(self, scores: Floats) -> Floats: ...

    @abstractmethod
    def losses(self, scores: Floats, targets: Floats) -> Floats:
        """Return each row's negative log likelihood."""

    @abstractmethod
    def curvatures(self, expected: Floats) -> Floats:
        """Return each row's second derivatives, (n_rows, n_scores, n_scores)."""

    def outputs(self, scores: Floats) -> Floats:
        """Return what a model predicts: every class's risk, or the number."""
        return self.expected(scores)


class Identity(Link):
    """The score is the number."""

    of_classes = False

    def constant(self, targets: Floats, weights: Floats) -> Floats:
        return np.asarray(weights @ targets / weights.sum())

    def expected(self, scores: Floats) -> Floats:
        return scores

    def losses(self, scores: Floats, targets: Floats) -> Floats:
        return np.asarray((scores - targets)[..., 0] ** 2 / 2)

    def curvatures(self, expected: Floats) -> Floats:
        return np.ones((len(expected), 1, 1))


class Logit(Link):
    """The score is the log-odds of the second of two classes."""

    def constant(self, targets: Floats, weights: Floats) -> Floats:
        return np.asarray(logit((weights @ targets + 0.5) / (weights.sum() + 1)))

    def expected(self, scores: Floats) -> Floats:
        return np.asarray(expit(scores))

    def losses(self, scores: Floats, targets: Floats) -> Floats:
        softplus = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))
        return np.asarray((softplus - scores * targets)[..., 0])

    def curvatures(self, expected: Floats) -> Floats:
        return (expected * (1 - expected))[..., None]

    def outputs(self, scores: Floats) -> Floats:
        return self.expected(np.concatenate([-scores, scores], axis=-1))


class Softmax(Link):
    """A score per class."""

    def __init__(self, n_classes: int) -> None:
        self.n_scores = n_classes

    def targets(self, labels: Array) -> Floats:
        return np.eye(self.n_scores)[labels]

    def constant(self, targets: Floats, weights: Floats) -> Floats:
        logs = np.log(weights @ targets + 0.5)
        return np.asarray(logs - logs.mean())

    def expected(self, scores: Floats) -> Floats:
        return np.asarray(softmax(scores, axis=-1))

    def losses(self, scores: Floats, targets: Floats) -> Floats:
        return np.asarray(-np.sum(log_softmax(scores, axis=-1) * targets, axis=-1))

    def curvatures(self, expected: Floats) -> Floats:
        return expected[:, :, None] * (np.eye(self.n_scores) - expected[:, None, :])


def link_for(n_outputs: int) -> Link:
    if n_outputs == 1:
        return Identity()
    return Logit() if n_outputs == 2 else Softmax(n_outputs)
