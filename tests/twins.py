"""Slow, obvious versions of what the kernels compute."""

from itertools import combinations, permutations
from math import comb

import numpy as np
from scipy.special import beta


def all_scores(n, score):
    """Return the score of every coalition of `n` players."""
    return {
        frozenset(part): score(list(part))
        for size in range(n + 1)
        for part in combinations(range(n), size)
    }


def semivalues(n, scores, method="shapley"):
    """Sum every marginal contribution with its textbook weight."""
    weight = {
        "shapley": lambda size: 1 / (n * comb(n - 1, size)),
        "banzhaf": lambda size: 0.5 ** (n - 1),
        "beta": lambda size: beta(size + 1, n - 1 - size + 16) / beta(16, 1),
    }[method]
    return np.array(
        [
            sum(
                weight(len(part)) * (scores[part | {player}] - score)
                for part, score in scores.items()
                if player not in part
            )
            for player in range(n)
        ]
    )


def gini_score(labels, counts, goes_left):
    sides = [np.bincount(labels[side], counts[side]) for side in (goes_left, ~goes_left)]
    return sum((side**2).sum() / side.sum() for side in sides)


def best_gini_score(features, labels, counts):
    """Try every cut of every feature."""
    cuts = [column <= value for column in features.T for value in np.unique(column)[:-1]]
    return max((gini_score(labels, counts, cut) for cut in cuts), default=None)


def _coalition_means(output, row, background, players):
    """Return the mean output of each coalition, whose number has a bit per player."""
    players = [[column] for column in range(len(row))] if players is None else players
    masks = np.zeros((2 ** len(players), len(row)), bool)
    for bit, columns in enumerate(players):
        masks[:, columns] = (np.arange(len(masks))[:, None] >> bit) & 1
    mixed = np.where(masks[:, None], row, background).reshape(-1, len(row))
    outputs = np.reshape(output(mixed), (len(masks), len(background), -1))
    return len(players), outputs.mean(axis=1, dtype=float)


def shap_by_enumeration(output, row, background, players=None):
    """Return (n_players, n_outputs). `players` are lists of columns; the rest must not matter."""
    n, means = _coalition_means(output, row, background, players)
    return semivalues(n, all_scores(n, lambda part: means[sum(1 << bit for bit in part)]))


def interactions_by_enumeration(output, row, background, players=None):
    """Return (n_players, n_players, n_outputs): half of each Shapley interaction index.

    The diagonal holds the rest of each player's value.
    """
    n, means = _coalition_means(output, row, background, players)
    halves = np.zeros((n, n, means.shape[1]))
    for i, j in permutations(range(n), 2):
        a, b = 1 << i, 1 << j
        for part in (part for part in range(2**n) if not part & (a | b)):
            together = means[part | a | b] - means[part | a] - means[part | b] + means[part]
            halves[i, j] += together / (2 * (n - 1) * comb(n - 2, part.bit_count()))
    values = shap_by_enumeration(output, row, background, players)
    halves[range(n), range(n)] = values - halves.sum(axis=1)
    return halves


def output_of_trees(trees, row):
    def below(node):
        if trees.feature[node] < 0:
            return trees.value[node]
        value = row[trees.feature[node]]
        left = trees.missing_left[node] if np.isnan(value) else value <= trees.threshold[node]
        return below(trees.left[node] if left else trees.right[node])

    return sum(map(below, trees.roots))


def depth_below(trees, node):
    if trees.feature[node] < 0:
        return 0
    return 1 + max(depth_below(trees, child[node]) for child in (trees.left, trees.right))
