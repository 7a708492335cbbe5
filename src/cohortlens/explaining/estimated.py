"""Kernel SHAP, for models with no exact form."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats, Ints
from cohortlens.seeds import Seed

_GLOBAL_GENERATOR = threading.Lock()


def kernel_shap(
    output: Callable[[Any], Floats],
    rows: Any,
    background: Any,
    player_of: Ints,
    n_samples: int | None,
    seed: Seed,
) -> Floats:
    """Return values (n_rows, n_players, n_outputs), with every feature kept."""
    import shap

    # shap mixes row numbers instead of cells, so that text and grouped columns work as well.
    is_frame = isinstance(rows, pd.DataFrame)
    pool: Any = (
        pd.concat([rows, background], ignore_index=True)
        if is_frame
        else np.concatenate([rows, background])
    )

    def mixed_output(numbers: Floats) -> Floats:
        sources = numbers.astype(np.int32)[:, player_of]
        if is_frame:
            mixed = pd.DataFrame(
                {
                    name: column.array.take(sources[:, place])
                    for place, (name, column) in enumerate(pool.items())
                }
            )
            return np.reshape(output(mixed), (len(sources), -1))
        return np.reshape(output(np.take_along_axis(pool, sources, axis=0)), (len(sources), -1))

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
