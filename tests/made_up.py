"""Simulated tables for the tests and the benchmarks, and where the public ones lie."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

PUBLIC_DATA = Path(
    os.environ.get("COHORTLENS_DATA", Path(__file__).resolve().parents[2] / "shared" / "data")
)
CLASSES = np.array(["mild", "moderate", "severe"])
N_SCORES, N_VISITS = 6, 4


def cohort(kind, seed, n_subjects=240):
    """Return visits whose scores are correlated within each subject.

    In "unrelated" cohorts the labels have nothing to do with the scores, so every null holds.
    A "continuum" has real signal on one scale of severity. "subtypes" adds two patterns to it.
    """
    rng, shape = np.random.default_rng(seed), (n_subjects, N_VISITS)
    severity = rng.uniform(-1, 1.7, (n_subjects, 1)) + rng.gamma(
        1.2, 0.12, (n_subjects, 1)
    ) * np.arange(N_VISITS)
    shown = rng.normal(size=(n_subjects, 1)) if kind == "unrelated" else 1.5 * severity
    scores = shown[..., None] * np.linspace(1, 0.5, N_SCORES) + 0.6 * rng.normal(
        size=(n_subjects, 1, N_SCORES)
    )
    scores = scores + 0.4 * rng.normal(size=(*shape, N_SCORES))
    if kind == "subtypes":  # the disease shows in one half of the scores or in the other
        half = (np.arange(N_SCORES) % 2 == rng.integers(2, size=(n_subjects, 1)))[:, None]
        scores = 0.6 * scores + half * 2.0 * (severity[..., None] + 1)
    table = pd.DataFrame(scores.reshape(-1, N_SCORES)).add_prefix("score")
    months = 12.0 * np.arange(N_VISITS) * rng.uniform(0.9, 1.1, (n_subjects, 1))
    return table.assign(
        id=np.arange(n_subjects).repeat(N_VISITS),
        month=months.ravel(),
        dx=CLASSES[np.digitize(severity.ravel(), (0, 1))],
        age=rng.normal(70, 6, n_subjects).repeat(N_VISITS),
    )


def with_gaps(visits, depend_on, seed):
    """Blank some of a `cohort`'s strongest scores, by "class", "phase" or "time", and a few others.

    The early phase enrolled worse subjects, lacks half the scores, and ends during follow-up.
    """
    rng = np.random.default_rng([seed, 1])
    stage, visit = np.searchsorted(CLASSES, visits["dx"]), np.arange(len(visits)) % N_VISITS
    chances = np.full((len(visits), N_SCORES), 0.02)
    if depend_on == "class":
        chances[:, :2] = np.array([0.05, 0.3, 0.6])[stage, None]
    elif depend_on == "time":
        chances[:, :2] = np.array([0.05, 0.2, 0.4, 0.6])[visit, None]
        chances[visit == 0, 2] = 0.5
    else:
        at_entry = stage[visit == 0]
        is_early = rng.random(at_entry.size) < np.array([0.2, 0.5, 0.7])[at_entry]
        ends = is_early * rng.integers(1, 2 * N_VISITS, at_entry.size)
        chances[visit < ends.repeat(N_VISITS), :3] = 1
    scores = visits.filter(like="score")
    return visits.assign(**scores.mask(rng.random(chances.shape) < chances))


def simulated_table(n_rows, n_features, n_classes=2, seed=0, separation=1.2):
    """Return standardised, correlated features that follow a hidden severity, and labels."""
    generator = np.random.default_rng(seed)
    labels = generator.integers(n_classes, size=n_rows)
    severity = separation * labels + generator.normal(size=n_rows)
    shared = generator.normal(size=(n_rows, 4)) @ generator.normal(size=(4, n_features))
    features = severity[:, None] * generator.uniform(0, 0.7, n_features) + 0.3 * shared
    features += generator.normal(size=features.shape)
    return (features - features.mean(axis=0)) / features.std(axis=0), labels


def number_table(n_rows, n_features, seed=0, noise=0.7):
    """Return features and a `score` that follows the first two, not quite linearly."""
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, n_features))
    score = X[:, 0] + np.tanh(X[:, 1]) + noise * generator.normal(size=n_rows)
    return pd.DataFrame(X).add_prefix("x").assign(score=score)
