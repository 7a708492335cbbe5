"""Send rows down grown trees, and estimate each leaf's risks as Aalen and Johansen do."""

from typing import NamedTuple

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.kernels.jit import kernel
from cohortlens.kernels.trees import LEAF, Trees, find_leaves


class Departures(NamedTuple):
    """How the rows' follow-up ends, in order of time. Where times tie, the censored come last."""

    is_event: Bools
    is_censored: Bools
    weights: Floats
    periods: Ints  # the first of the wanted times that is not before the row's own


@kernel
def leaves_of(trees: Trees, rows: Floats) -> Ints:
    """Return the leaves (n_trees, n_rows) of float32 `rows` (n_rows, n_features)."""
    leaves = np.empty((trees.roots.size, len(rows)), np.uint32)
    moving = np.empty(len(rows), np.uint32)
    for tree in range(trees.roots.size):
        find_leaves(trees, trees.roots[tree], rows, leaves[tree], moving)
    return leaves


@kernel
def leaf_risks(trees: Trees, leaves: Ints, rows: Departures, n_times: int) -> Floats:
    """Return (n_nodes, 1 + n_times): a leaf's mean risk, then its risks, each over `n_trees`.

    A censored row hands its weight on to those in its leaf who are followed for longer. A risk is
    then the share of the leaf's weight that lies on events.
    """
    n_nodes, n_rows = trees.feature.size, leaves.shape[1]
    risks = np.zeros((n_nodes, 1 + n_times))
    totals, factors, later = np.zeros(n_nodes), np.ones(n_nodes), np.empty(n_rows)
    for own in leaves:
        for row in range(n_rows - 1, -1, -1):
            later[row] = totals[own[row]]
            totals[own[row]] += rows.weights[row]
        for row in range(n_rows):
            if rows.periods[row] == n_times:
                break
            leaf, weight = own[row], rows.weights[row]
            if rows.is_event[row]:
                risks[leaf, 1 + rows.periods[row]] += weight * factors[leaf]
            elif rows.is_censored[row] and later[row] > 0:
                factors[leaf] *= 1 + weight / later[row]
    for node in range(n_nodes):
        if trees.feature[node] == LEAF and totals[node] > 0:
            scale, risk = 1 / (totals[node] * len(leaves)), 0.0
            for period in range(1, 1 + n_times):
                risk += risks[node, period] * scale
                risks[node, period] = risk
                risks[node, 0] += risk / n_times
    return risks
