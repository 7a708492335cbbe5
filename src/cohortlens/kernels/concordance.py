"""The sums behind the concordance of times to an event, in O(n log n) per set and weighting."""

from typing import NamedTuple

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.kernels.jit import inner, kernel


class Pairing(NamedTuple):
    """Who is compared with whom. A case is paired with all rows of a higher step, and the dead."""

    steps: Ints  # per row: how many of the cases' distinct times it outlasts
    is_case: Bools
    is_dead: Bools
    weights: Floats  # (n_weightings, n_rows)
    inflation: Floats  # the same shape: one over the chance of being followed to the row's time


@inner
def _add(sums: Floats, pairing: Pairing, weighting: int, row: int) -> None:
    """`sums` are two Fenwick trees over the steps, with the total weight in the unused place 0."""
    weight = pairing.weights[weighting, row]
    dead = weight * pairing.inflation[weighting, row] * pairing.is_dead[row]
    sums[0, 0] += weight
    place = pairing.steps[row] + 1
    while place < len(sums):
        sums[np.uint64(place), 0] += weight
        sums[np.uint64(place), 1] += dead
        place += place & -place


@inner
def _pairs(sums: Floats, pairing: Pairing, weighting: int, rows: Ints) -> float:
    """Return the weight of the pairs between the cases in `rows` and all rows added so far."""
    total = 0.0
    for row in rows:
        if not pairing.is_case[row]:
            continue
        later, dead, place = sums[0, 0], 0.0, pairing.steps[row] + 1
        while place:
            later -= sums[np.uint64(place), 0]
            dead += sums[np.uint64(place), 1]
            place &= place - 1
        inflation = pairing.inflation[weighting, row]
        total += pairing.weights[weighting, row] * inflation * (later * inflation + dead)
    return total


@kernel
def concordant_share(scores: Floats, order: Ints, pairing: Pairing) -> Floats:
    """Return the share of pairs (n_sets, n_weightings) whose case scores higher. Ties count half.

    `order` sorts each row of `scores` (n_sets, n_rows) upwards. Without pairs, the share is NaN.
    """
    n_sets, n_rows = scores.shape
    shares = np.empty((n_sets, len(pairing.weights)))
    n_steps = 0
    for step in pairing.steps:
        n_steps = max(n_steps, step + 1)
    sums = np.empty((n_steps + 1, 2))
    for weighting in range(len(pairing.weights)):
        all_pairs = 0.0
        for which in range(n_sets):
            for place in range(len(sums)):
                sums[place, 0] = sums[place, 1] = 0
            ranked, own, first, won = order[which], scores[which], 0, 0.0
            while first < n_rows:
                last = first + 1
                while last < n_rows and own[ranked[last]] == own[ranked[first]]:
                    last += 1
                tied = ranked[first:last]
                below = _pairs(sums, pairing, weighting, tied)
                for row in tied:
                    _add(sums, pairing, weighting, row)
                up_to = below if tied.size == 1 else _pairs(sums, pairing, weighting, tied)
                won, first = won + (below + up_to) / 2, last
            if which == 0:
                all_pairs = _pairs(sums, pairing, weighting, ranked)
            has_pairs = all_pairs > 1e-12 * sums[0, 0] ** 2  # and not just rounding
            shares[which, weighting] = won / all_pairs if has_pairs else np.nan
    return shares
