"""SplitMix64, with its state passed in as a one-element uint64 array."""

import numpy as np

from cohortlens.arrays import Ints
from cohortlens.kernels.jit import inner


@inner
def random_below(state: Ints, limit: int) -> int:
    """Draw an integer from 0 to `limit` - 1, for a limit under 2**32."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(((bits >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))  # type: ignore[return-value]


@inner
def draw_to_front(state: Ints, pool: Ints, start: int, stop: int) -> None:
    """Fill `pool[start:stop]` with draws without replacement from `pool[start:]`."""
    for place in range(start, stop):
        other = place + random_below(state, pool.size - place)
        pool[place], pool[other] = pool[other], pool[place]
