"""Tables that are hard to route, and a check of their SHAP values against enumeration."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from twins import interactions_by_enumeration, shap_by_enumeration

import cohortlens as cl

N_TRAINING = 240


def awkward_table(seed, n_classes=2, gaps=True, categories=False):
    """Return training rows, their labels, and new rows that lie on or just beside their cuts."""
    rng, n_rows = np.random.default_rng(seed), N_TRAINING + 24
    scores = rng.integers(-4, 5, size=(n_rows, 4)) * 2.0
    scores[N_TRAINING:] += rng.integers(2, size=(24, 4))  # halfway between two seen values
    signal = scores[:, 0] / 4 + (scores[:, 1] == 0) * 2 - (scores[:, 2] > 2) * (scores[:, 3] < 0)
    scores[:, 0] = 1 + scores[:, 0] / 10  # which float32 cannot hold
    scores[N_TRAINING:, 0] *= 1 + rng.choice([-1e-12, 0, 1e-12], 24)
    scores[N_TRAINING:, 1] = rng.choice([0, 1e-40, -1e-35, 1e-30, -1, 1, 2], 24)
    if gaps:
        absent = rng.random(scores.shape) < 0.15
        absent[:N_TRAINING, :2] = False  # these are missing in new rows only
        scores[absent] = np.nan
        signal += 2 * absent[:, 2]
    table = pd.DataFrame(scores, columns=["total tau", "change", "memory", "speed"])
    if categories:
        sites, sexes = rng.integers(40, size=n_rows), rng.integers(2, size=n_rows)
        signal += 3 * (sites % 3 == 0) + 2 * sexes
        table.insert(1, "site", pd.Categorical([f"site {site:02}" for site in sites]))
        table.insert(3, "sex", pd.Categorical(np.array(["F", "M"])[sexes]))
        table.loc[rng.random(n_rows) < 0.1 * gaps, "site"] = np.nan
    signal = (signal + rng.normal(size=n_rows))[:N_TRAINING]
    labels = pd.qcut(signal, n_classes, labels=False) if n_classes else signal
    return table[:N_TRAINING], labels, table[N_TRAINING:].reset_index(drop=True)


def on_row_numbers(output, table):
    """Return `output` as a function of each cell's row number, which mixes any kind of column."""

    def of_numbers(numbers):
        if isinstance(table, np.ndarray):
            return output(np.take_along_axis(table, numbers, axis=0))
        columns = zip(table.items(), numbers.T, strict=True)
        return output(pd.DataFrame({name: cells.array[taken] for (name, cells), taken in columns}))

    return of_numbers


def assert_enumerated(model, output, table, n_rows=2, pairs=False, **options):
    """Explain all of `table` against its second half, and enumerate its first rows' values.

    With `pairs`, the next row's interactions are enumerated too, and asked of a prepared model.
    """
    half = len(table) // 2
    explanation = cl.explain(model, table, table[half:], n_jobs=1, **options)
    numbers = np.repeat(np.arange(len(table))[:, None], table.shape[1], axis=1)
    mixed = on_row_numbers(output, table)
    assert explanation.exact
    for row in range(n_rows):
        expected = shap_by_enumeration(mixed, numbers[row], numbers[half:])
        assert_allclose(explanation.values[row], expected, atol=1e-5)
    if pairs:
        expected = interactions_by_enumeration(mixed, numbers[n_rows], numbers[half:])
        explainer = cl.Explainer(model, table[half:], n_jobs=1, **options)
        one = explainer.explain(table[n_rows : n_rows + 1], interactions=True)
        assert_allclose(one.interactions[0], expected, atol=1e-5)
    totals = explanation.base_values + explanation.values.sum(axis=1)
    assert_allclose(totals, np.reshape(output(table), totals.shape), atol=1e-5)
    return explanation
