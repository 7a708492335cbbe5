"""Run numbered, seeded blocks of work side by side, and return their results in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol, Self

import joblib
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits

from cohortlens.arrays import Array
from cohortlens.errors import CohortError
from cohortlens.seeds import Seed

Result = dict[str, Array]

# Long enough to hide the cost of a call, short enough to share out evenly and to interrupt.
BLOCK_SECONDS = 0.05
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass(frozen=True, eq=False)
class Block:
    """The call `work(shared, seed, *arguments)`, whose result depends on nothing else."""

    work: Callable[..., Result]
    shared: Any  # the large input, common to many blocks
    seed: Seed  # names the block within its run
    arguments: tuple[Any, ...] = ()


class Progress(Protocol):
    """Receives each stage's name and its share done, from 0 to 1."""

    def __call__(self, stage: str, done: float) -> None: ...

    def tell(self, message: str) -> None:
        """Receive a remark, such as the estimated time."""


class Executor:
    """Threads for compiled work, and processes for models that hold the GIL."""

    def __init__(self, n_jobs: int = -1, progress: Progress | None = None) -> None:
        if n_jobs == 0:
            raise CohortError("The number of jobs cannot be 0. Use -1 for all cores.")
        cores = joblib.cpu_count()
        self.n_workers = min(n_jobs, 4 * cores) if n_jobs > 0 else max(1, cores + 1 + n_jobs)
        self._progress = progress
        self._stage: str | None = None
        self._span = (0.0, 1.0)
        self._processes: Any = None

    def __enter__(self) -> Self:
        self._resources = ExitStack()
        # BLAS sums in another order on more threads, and results must not depend on the cores.
        self._resources.enter_context(threadpool_limits(1))
        self._threads = ThreadPoolExecutor(self.n_workers)
        self._resources.callback(self._threads.shutdown, cancel_futures=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def run(
        self, blocks: Iterable[Block], holds_gil: bool = False
    ) -> Generator[Result, None, None]:
        """Yield each block's result in order. Only a few blocks run ahead of the reader."""
        pending: deque[Future[Result]] = deque()
        try:
            for block in blocks:
                pending.append(self._submit(block, holds_gil))
                if len(pending) >= 3 * self.n_workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()

    def run_all(self, blocks: list[Block], holds_gil: bool = False) -> Iterator[Result]:
        """Like `run`, and report the share of blocks done as this step's progress."""
        for done, result in enumerate(self.run(blocks, holds_gil), 1):
            self.advance(done / len(blocks))
            yield result

    def _submit(self, block: Block, holds_gil: bool) -> "Future[Result]":
        pool = self._threads
        if holds_gil and self.n_workers > 1:
            if self._processes is None:
                self._processes = ProcessPoolExecutor(self.n_workers, env=_ONE_THREAD)
                self._resources.callback(self._processes.shutdown, kill_workers=True)
            pool = self._processes
        return pool.submit(block.work, block.shared, block.seed, *block.arguments)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Report the enclosed work under a name of its own."""
        self._stage, self._span = name, (0.0, 1.0)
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

    def steps(self, items: Iterable[Any]) -> Iterator[tuple[int, Any]]:
        """Enumerate `items`, giving the loop's body an equal part of the current step for each."""
        items = list(items)
        for index, item in enumerate(items):
            with self.part(index / len(items), (index + 1) / len(items)):
                yield index, item

    def advance(self, done: float) -> None:
        """Report the share done of the current step."""
        if self._progress and self._stage:
            low, high = self._span
            self._progress(self._stage, low + min(done, 1) * (high - low))


def block_sizes(total: int, seconds_each: float, most: int = 4096) -> list[int]:
    """Cut `total` items into blocks of about `BLOCK_SECONDS`. The last may be short."""
    size = max(1, min(most, int(BLOCK_SECONDS / seconds_each)))
    return [min(size, total - start) for start in range(0, total, size)]
