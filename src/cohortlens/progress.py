"""Report how far nested work has come."""

import timeit
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol, TypeVar

Item = TypeVar("Item")

_NOMINAL_SORT = 5e-4  # seconds


class Progress(Protocol):
    """Receives each stage's name and its share done, from 0 to 1."""

    def __call__(self, stage: str, done: float) -> None: ...

    def tell(self, message: str) -> None:
        """Receive a remark, such as the estimated time."""


class Reporter:
    """Turns the progress of steps within steps into one share per stage."""

    def __init__(self, progress: Progress | None) -> None:
        self._progress = progress
        self._stage: str | None = None
        self._span, self._shown = (0.0, 1.0), 0.0

    def tell(self, message: str) -> None:
        if self._progress:
            self._progress.tell(message)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Report the enclosed work under a name of its own."""
        self._stage, self._span, self._shown = name, (0.0, 1.0), 0.0
        self.advance(0)
        yield
        self.advance(1)
        self._stage = None

    @contextmanager
    def part(self, start: float, stop: float) -> Iterator[None]:
        """Count the enclosed work as this stretch of the current step."""
        low, high = outer = self._span
        self._span = (low + start * (high - low), low + stop * (high - low))
        yield
        self.advance(1)
        self._span = outer

    def steps(self, items: Iterable[Item]) -> Iterator[tuple[int, Item]]:
        """Enumerate `items`, giving the loop's body an equal part of the current step for each."""
        items = list(items)
        for index, item in enumerate(items):
            with self.part(index / len(items), (index + 1) / len(items)):
                yield index, item

    def advance(self, done: float) -> None:
        """Report the share done of the current step. A bar never moves back."""
        if self._progress and self._stage:
            low, high = self._span
            self._shown = max(self._shown, low + min(done, 1) * (high - low))
            self._progress(self._stage, self._shown)


def duration(seconds: float) -> str:
    """Put a rough time into words."""
    if seconds > 5400:
        return f"{seconds / 3600:.1f} hours"
    if seconds > 100:
        return f"{seconds / 60:.0f} minutes"
    return f"{max(5, 5 * round(seconds / 5))} seconds"


def slowness() -> float:
    """Return how many real seconds one of the formulas' takes on this processor, very roughly.

    Only the printed estimate uses it. Results never depend on a clock.
    """
    numbers = [place * 7919 % 10007 for place in range(10_000)]
    return min(timeit.repeat(lambda: sorted(numbers), number=1, repeat=5)) / _NOMINAL_SORT
