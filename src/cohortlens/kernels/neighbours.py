"""The recursion of exact KNN-Shapley (Jia et al., 2019)."""

import numpy as np

from cohortlens.arrays import Array, Floats, Ints
from cohortlens.kernels.jit import kernel


@kernel
def neighbour_values(order: Ints, agrees: Array, weights: Floats, subjects: Ints, k: int) -> Floats:
    """Return each subject's Shapley value, summed over the validation rows with `weights`.

    `order` (n_valid, n_rows) lists the training rows from the nearest; `agrees`, indexed by
    validation and training row, says how alike their labels are. A subject votes once, with their
    nearest row. A coalition is worth the likeness of its nearest `k` subjects, summed, over `k`.
    """
    n_subjects = 0
    for subject in subjects:
        n_subjects = max(n_subjects, subject + 1)
    values, last_seen = np.zeros(n_subjects), np.full(n_subjects, -1)
    voters, votes = np.empty(n_subjects, np.uint32), np.zeros(n_subjects + 1)
    for case in range(order.shape[0]):
        size = 0
        for row in order[case]:
            if last_seen[subjects[row]] != case:
                last_seen[subjects[row]] = case
                voters[size], votes[size] = subjects[row], agrees[case, row]
                size += 1
        value = 0.0
        for place in range(size - 1, -1, -1):
            value += (votes[place] - votes[place + 1]) / max(k, place + 1)
            values[voters[place]] += weights[case] * value
    return values
