"""Cosine distances, and their means over all pairs without a table of pairs."""

import numpy as np

from cohortlens.arrays import Floats, Ints


def unit(vectors: Floats) -> Floats:
    """Scale each row to length one. A row of zeros stays so, at distance 1 from everything."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30))


def cosine_distance(first: Floats, second: Floats) -> Floats:
    """Return the distance between corresponding rows."""
    return np.asarray(1 - np.sum(unit(first) * unit(second), axis=-1)).clip(0, 2)


def mean_distance(vectors: Floats, subjects: Ints, n_subjects: int) -> tuple[float, Floats]:
    """Return the mean distance between rows of different subjects, and that without each subject.

    The similarities of all pairs sum to the squared length of the sum of the unit vectors.
    """
    sums = np.zeros((n_subjects, vectors.shape[1]))
    np.add.at(sums, subjects, unit(vectors))
    counts = np.bincount(subjects, minlength=n_subjects)
    similarity = sums @ sums.sum(axis=0) - np.sum(sums**2, axis=1)  # of each subject with the rest
    pairs = counts * (counts.sum() - counts)
    totals = similarity.sum() - 2 * np.append(0, similarity)
    n_pairs = pairs.sum() - 2 * np.append(0, pairs)
    means = 1 - totals / np.where(n_pairs > 0, n_pairs, np.nan)
    return float(means[0]), means[1:]


def all_pairs_moments(vectors: Floats) -> tuple[float, float, float]:
    """Return the number, mean and variance of the distances between all pairs of rows."""
    directions = unit(vectors)
    lengths = np.sum(directions**2, axis=1)
    n_ordered = len(vectors) * (len(vectors) - 1)
    mean = (np.sum(directions.sum(axis=0) ** 2) - lengths.sum()) / n_ordered
    square = (np.sum((directions.T @ directions) ** 2) - np.sum(lengths**2)) / n_ordered
    return n_ordered / 2, 1 - mean, (square - mean**2) * n_ordered / (n_ordered - 2)
