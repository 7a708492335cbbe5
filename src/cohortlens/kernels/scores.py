"""The sums behind classification metrics, for many predictions and many weightings at once."""

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.kernels.jit import kernel


@kernel
def confusion(probabilities: Floats, labels: Ints, weights: Floats) -> Floats:
    """Return weighted counts (n_sets, n_weightings, true class * n_classes + predicted class).

    `probabilities` is (n_sets, n_rows, n_classes), `weights` is (n_weightings, n_rows).
    There are two classes or more, and the first wins a tie.
    """
    n_sets, n_rows, n_classes = probabilities.shape
    counts = np.zeros((n_sets, weights.shape[0], n_classes * n_classes))
    cells = np.zeros(n_rows, np.uint64)
    for which in range(n_sets):
        for row in range(n_rows):
            chances = probabilities[which, row]
            best = np.int64(chances[1] > chances[0])
            top = max(chances[0], chances[1])
            for label in range(2, n_classes):
                best, top = max(best, label * (chances[label] > top)), max(top, chances[label])
            cells[row] = labels[row] * n_classes + best
        for weighting in range(weights.shape[0]):
            table, own = counts[which, weighting], weights[weighting]
            for row in range(n_rows):
                table[cells[row]] += own[row]
    return counts


@kernel
def area_under_roc(scores: Floats, order: Ints, positive: Bools, weights: Floats) -> Floats:
    """Return the AUC (n_sets, n_weightings). Ties count half.

    `order` sorts each row of `scores` (n_sets, n_rows) upwards.
    """
    areas = np.empty((scores.shape[0], weights.shape[0]))
    for which in range(scores.shape[0]):
        for weighting in range(weights.shape[0]):
            area = positives = negatives = tied_positives = tied_negatives = 0.0
            level = -np.inf
            for row in order[which]:
                if scores[which, row] != level:
                    level, tied_positives, tied_negatives = scores[which, row], 0.0, 0.0
                up = weights[weighting, row] * positive[row]
                down = weights[weighting, row] - up
                area += up * (negatives - tied_negatives / 2) + down * tied_positives / 2
                positives, tied_positives = positives + up, tied_positives + up
                negatives, tied_negatives = negatives + down, tied_negatives + down
            areas[which, weighting] = area / (positives * negatives)
    return areas
