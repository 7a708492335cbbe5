"""Kernel SHAP, for models with no exact form."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats, Ints
from cohortlens.seeds import Seed
from cohortlens.tables.frames import compact

_GLOBAL_GENERATOR = threading.Lock()


def stacked(rows: Any, background: Any) -> Any:
    """Put two arrays, or two DataFrames, one above the other."""
    if not isinstance(rows, pd.DataFrame):
        return np.concatenate([rows, background])
    rows = compact(rows)
    both = pd.concat([rows, background], ignore_index=True)
    kinds = zip(rows.dtypes.tolist(), background.dtypes.tolist(), strict=True)
    for place, pair in enumerate(kinds):
        known = [kind for kind in pair if isinstance(kind, pd.CategoricalDtype)]
        if known and pair[0] != pair[1]:  # pandas has made text of them, which boosters refuse
            cells = both.iloc[:, place]
            levels = known[0].categories.union(pd.Index(cells.dropna().unique()), sort=False)
            both.isetitem(place, pd.Categorical(cells, levels, known[0].ordered))
    return both


def kernel_shap(
    output: Callable[[Any], Floats],
    background: Any,
    player_of: Ints,
    n_samples: int | None,
    rows: Any,
    seed: Seed,
) -> Floats:
    """Return values (n_rows, n_players, n_outputs), with every feature kept."""
    import shap

    # shap mixes row numbers instead of cells, so that text and grouped columns work as well.
    pool = stacked(rows, background)

    def mixed_output(numbers: Floats) -> Floats:
        sources = numbers.astype(np.int32)[:, player_of]
        if isinstance(pool, pd.DataFrame):
            columns = zip(pool.items(), sources.T, strict=True)
            mixed = pd.DataFrame(
                {name: cells.array.take(taken) for (name, cells), taken in columns}
            )
        else:
            mixed = np.take_along_axis(pool, sources, axis=0)
        return np.reshape(output(mixed), (len(sources), -1))

    numbers = np.repeat(np.arange(len(pool), dtype=float)[:, None], player_of.max() + 1, axis=1)
    with _GLOBAL_GENERATOR:  # shap draws from NumPy's global state, which belongs to the user
        state = np.random.get_state()  # noqa: NPY002
        np.random.seed(seed.state() % 2**32)  # noqa: NPY002
        try:
            explainer = shap.KernelExplainer(mixed_output, numbers[len(rows) :])
            values = explainer.shap_values(
                numbers[: len(rows)], nsamples=n_samples or "auto", l1_reg=False, silent=True
            )
        finally:
            np.random.set_state(state)  # noqa: NPY002
    return np.reshape(values, (len(rows), numbers.shape[1], -1))
