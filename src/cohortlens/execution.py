"""Run numbered, seeded blocks of work side by side, and return their results in order."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any, Protocol, Self, TypeVar

import joblib
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import ThreadpoolController

from cohortlens.arrays import Array
from cohortlens.errors import CohortError
from cohortlens.progress import Progress, Reporter, duration, slowness
from cohortlens.seeds import Seed

BlockOutput = dict[str, Array]
Item = TypeVar("Item")

# Long enough to hide the cost of a call, short enough to share out evenly and to interrupt.
BLOCK_SECONDS = 0.05
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass(frozen=True, eq=False)
class Block:
    """The call `work(shared, seed, *arguments)`, whose result depends on nothing else."""

    work: Callable[..., BlockOutput]
    shared: Any  # the large input, common to many blocks
    seed: Seed  # names the block within its run
    arguments: tuple[Any, ...] = ()


class Checkpoint(Protocol):
    """Finished blocks, by the name of their seed."""

    def get(self, key: str) -> BlockOutput | None: ...

    def put(self, key: str, result: BlockOutput) -> None: ...


class Cluster(Protocol):
    """Workers on other machines."""

    n_workers: int

    def run(self, blocks: Iterable[Block]) -> Generator[BlockOutput, None, None]: ...


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> Any:
    """Finding the libraries is slow, so do it again only when more have been imported."""
    return ThreadpoolController()


def one_blas_thread() -> Any:
    """BLAS sums in another order on more threads, and results must not depend on the cores."""
    import scipy.linalg  # noqa: F401 - SciPy brings a BLAS of its own, which must be found too

    return _thread_pools(len(sys.modules)).limit(limits=1)


def one_openmp_thread() -> Any:
    """Likewise for OpenMP, whose limit holds only in the thread that sets it."""
    return _thread_pools(len(sys.modules)).select(user_api="openmp").limit(limits=1)


def in_order(
    items: Iterable[Item], submit: Callable[[Item], Any], ahead: Callable[[], int]
) -> Generator[Any, None, None]:
    """Yield each item's result in order, with only a few submitted ahead of the reader."""
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) >= ahead():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


class Executor(Reporter):
    """Threads for compiled work, processes for models that hold the GIL, or a cluster."""

    def __init__(
        self,
        n_jobs: int = -1,
        progress: Progress | None = None,
        checkpoint: Checkpoint | None = None,
        cluster: Cluster | None = None,
    ) -> None:
        super().__init__(progress)
        if n_jobs == 0:
            raise CohortError("The number of jobs cannot be 0. Use -1 for all cores.")
        cores = joblib.cpu_count()
        self._n_workers = min(n_jobs, 4 * cores) if n_jobs > 0 else max(1, cores + 1 + n_jobs)
        self.n_cores = min(self._n_workers, cores)
        self._speed_up = cluster.n_workers if cluster else self.n_cores
        self._checkpoint, self._cluster = checkpoint, cluster
        self._processes: Any = None

    def __enter__(self) -> Self:
        self._resources = ExitStack()
        self._resources.enter_context(one_blas_thread())
        self._threads = ThreadPoolExecutor(self._n_workers)
        self._resources.callback(self._threads.shutdown, wait=False, cancel_futures=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def run(
        self, blocks: Iterable[Block], holds_gil: bool = False
    ) -> Generator[BlockOutput, None, None]:
        """Yield each block's result in order, from the checkpoint if it is there."""
        blocks = iter(blocks)
        # Results are recorded in order, so those of an earlier attempt come first.
        for block in blocks:
            result = None if self._checkpoint is None else self._checkpoint.get(str(block.seed))
            if result is None:
                yield from self._compute(block, blocks, holds_gil)
                return
            yield result

    def _compute(
        self, first: Block, rest: Iterator[Block], holds_gil: bool
    ) -> Generator[BlockOutput, None, None]:
        keys: deque[str] = deque()

        def named() -> Iterator[Block]:
            for block in chain([first], rest):
                keys.append(str(block.seed))
                yield block

        if self._cluster:
            results = self._cluster.run(named())
        else:
            pool = self._process_pool() if holds_gil and self._n_workers > 1 else self._threads
            results = in_order(
                named(),
                lambda block: pool.submit(block.work, block.shared, block.seed, *block.arguments),
                lambda: 4 * self._n_workers,
            )
        with closing(results):
            for result in results:
                key = keys.popleft()
                if self._checkpoint is not None:
                    self._checkpoint.put(key, result)
                yield result

    def _process_pool(self) -> Any:
        if self._processes is None:
            # The timeout ends the workers if this process is killed.
            self._processes = ProcessPoolExecutor(self._n_workers, timeout=20, env=_ONE_THREAD)
            self._resources.callback(self._processes.shutdown, kill_workers=True)
        return self._processes

    def run_all(self, blocks: list[Block], holds_gil: bool = False) -> Iterator[BlockOutput]:
        """Like `run`, and report the share of blocks done as this step's progress."""
        for done, result in enumerate(self.run(blocks, holds_gil), 1):
            self.advance(done / len(blocks))
            yield result

    def announce(self, seconds: float, serial: float = 0) -> None:
        """Tell the user how long work of this many seconds on one core should take."""
        if not self._progress:
            return
        total = duration(slowness() * (serial + seconds / max(1, self._speed_up)))
        workers = "1 worker" if self._speed_up == 1 else f"{self._speed_up} workers"
        self.tell(f"Estimated time: about {total}, on {workers}.")


def block_sizes(total: int, seconds_each: float, most: int = 4096) -> list[int]:
    """Cut `total` items into blocks of about `BLOCK_SECONDS`. The last may be short."""
    size = max(1, min(most, int(BLOCK_SECONDS / seconds_each)))
    return [min(size, total - start) for start in range(0, total, size)]
