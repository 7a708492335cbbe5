"""The order and the recursion of exact KNN-Shapley (Jia et al., 2019)."""

import numpy as np

from cohortlens.arrays import Array, Floats, Ints
from cohortlens.kernels.jit import kernel

_DISTANCE_BITS = 38  # few enough that rounding in the products does not part equal distances


@kernel
def distance_keys(products: Floats, own: Floats, others: Floats, row_bits: int) -> Ints:
    """Return integers that sort by squared distance, and then by row: (n_cases, n_rows).

    `products` are the cases' inner products with the rows, and the next two their squared lengths.
    The keys overwrite the products.
    """
    keys, longest = products.view(np.int64), 1.0
    for length in others:
        longest = max(longest, length)
    for case in range(len(own)):
        scale = 2.0 ** min(_DISTANCE_BITS, 62 - row_bits) / (2 * (own[case] + longest))
        for row in range(others.size):
            distance = own[case] + others[row] - 2 * products[case, row]
            keys[case, row] = np.int64(distance * scale + 0.3) << row_bits | row
    return keys


@kernel
def neighbour_values(order: Ints, agrees: Array, weights: Floats, subjects: Ints, k: int) -> Floats:
    """Return each subject's Shapley value, summed over the validation rows with `weights`.

    `order` (n_valid, n_rows) lists the training rows from the nearest, and is overwritten.
    `agrees`, by validation and training row, says how alike their labels are. A subject votes once,
    with their nearest row. A coalition is worth the summed likeness of its nearest `k`, over `k`.
    """
    n_subjects = 0
    for subject in subjects:
        n_subjects = max(n_subjects, subject + 1)
    by_row, shares = np.zeros(subjects.size), np.empty(n_subjects)
    for place in range(n_subjects):
        shares[place] = 1 / max(k, place + 1)
    last_seen = np.full(n_subjects, -1, np.int32)
    for case in range(order.shape[0]):
        voters, own = order[case], agrees[case]
        if n_subjects < subjects.size:  # keep only each subject's nearest row
            size = 0
            for row in voters:
                voters[size] = row
                size += last_seen[subjects[row]] != case
                last_seen[subjects[row]] = case
        value, later = 0.0, 0.0
        for place in range(n_subjects - 1, -1, -1):
            row = np.uint64(voters[np.uint64(place)])
            vote = np.float64(own[row])
            value += (vote - later) * shares[np.uint64(place)]
            by_row[row] += weights[case] * value
            later = vote
    values = np.zeros(n_subjects)
    for row in range(subjects.size):
        values[subjects[row]] += by_row[row]
    return values
