"""Random streams named after the work they serve, never after the thread that runs it."""

import hashlib
from dataclasses import dataclass

import numpy as np

from cohortlens.arrays import Ints


@dataclass(frozen=True)
class Seed:
    """The user's seed and a path of steps, such as `Seed(0) / "fold" / 3`."""

    root: int
    path: tuple[str | int, ...] = ()

    def __truediv__(self, step: str | int) -> "Seed":
        return Seed(self.root, (*self.path, step))

    def __str__(self) -> str:
        return "/".join(map(str, (self.root, *self.path)))

    def generator(self) -> np.random.Generator:
        """Return this path's stream, from its start."""
        return np.random.default_rng(int.from_bytes(hashlib.sha256(str(self).encode()).digest()))

    def state(self) -> int:
        """Return one starting state, for a single fit."""
        return int(self.states(1)[0])

    def states(self, count: int) -> Ints:
        """Return starting states for the kernels' generator. More of them extend fewer."""
        return self.generator().bit_generator.random_raw(count)
