"""From a row's scores to its expected targets."""

import numpy as np

from cohortlens.arrays import Floats
from cohortlens.kernels.jit import inner

_LEAST_CURVATURE = 1e-3  # keeps a Newton step finite where a class is all but certain


@inner
def expect(scores: Floats, row: int, output: int, of_classes: bool) -> tuple[float, float]:
    """Return one expected target and its slope, given `scores` (n_scores, n_rows).

    One score for classes is a log-odds, and several are the inputs of a softmax.
    """
    own = scores[output, row]
    if not of_classes:
        return own, 1.0
    if len(scores) == 1:
        chance = 1 / (1 + np.exp(-own))
    else:
        total = 0.0
        for other in range(len(scores)):
            total += np.exp(scores[other, row] - own)
        chance = 1 / total
    return chance, max(chance * (1 - chance), _LEAST_CURVATURE)
