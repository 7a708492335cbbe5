"""Send blocks to a Dask cluster."""

import warnings
from collections import OrderedDict
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from itertools import cycle, islice
from typing import Any

from cohortlens.errors import CohortError, Resumable
from cohortlens.execution import Block, BlockOutput, in_order, one_blas_thread
from cohortlens.progress import Progress
from cohortlens.store.identity import library_versions

_CONNECT_SECONDS = 5
_MOST_BLOCKS_PER_TASK = 3
_MOST_INPUTS_HELD = 16
_SAME_EVERYWHERE = ("cohortlens", "numpy", "numba", "scikit-learn", "xgboost")


@cache
def _versions() -> tuple[str, ...]:
    """Name the packages whose version decides a block's result, as this process has them."""
    found = {name.removesuffix("-cpu"): version for name, version in library_versions().items()}
    return tuple(f"{name} {found.get(name, '(not installed)')}" for name in _SAME_EVERYWHERE)


@cache
def _prepare_worker(versions: tuple[str, ...]) -> None:
    for theirs, ours in zip(_versions(), versions, strict=True):
        if theirs != ours:
            raise Resumable(
                f"A worker has {theirs} but this machine has {ours}. Install the same on both, "
                "then run the same command again."
            )
    one_blas_thread()


def _load_input(versions: tuple[str, ...], pickled: bytes) -> Any:
    import cloudpickle

    _prepare_worker(versions)  # first, since another version may fail to unpickle it
    return cloudpickle.loads(pickled)


def _run_task(
    versions: tuple[str, ...], calls: list[tuple[Any, ...]], *inputs: Any
) -> list[BlockOutput]:
    _prepare_worker(versions)
    return [
        work(shared, seed, *arguments)
        for (work, seed, arguments), shared in zip(calls, inputs, strict=True)
    ]


class DaskCluster:
    """Runs the same blocks as the local executor, several to a task."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._sent: OrderedDict[int, tuple[Any, Any]] = OrderedDict()
        with self._explaining_losses():
            self._count_workers()

    def _count_workers(self) -> None:
        threads = [
            address for address, count in self._client.nthreads().items() for _ in range(count)
        ]
        self.n_workers, self._turns = len(threads), cycle(threads)

    def run(self, blocks: Iterable[Block]) -> Generator[BlockOutput, None, None]:
        with self._explaining_losses():
            self._count_workers()
            with closing(
                in_order(
                    self._tasks(iter(blocks)), self._submit, lambda: 6 * max(2, self.n_workers)
                )
            ) as tasks:
                for results in tasks:
                    yield from results

    @contextmanager
    def _explaining_losses(self) -> Iterator[None]:
        from distributed import CancelledError, KilledWorker

        try:
            yield
        except Exception as error:
            # A client without its scheduler raises errors of many kinds, AttributeError among them.
            if self._client.status != "running" or self._client.scheduler is None:
                cause = "the scheduler was lost"
            elif isinstance(error, CancelledError | KilledWorker | OSError | ImportError):
                cause = f"{type(error).__name__}: {error}"
            else:
                raise
            raise Resumable(
                f"The cluster could not finish the work ({cause}). Check that it is up and that "
                "every worker has cohortlens, then run the same command again to continue."
            ) from error

    def _tasks(self, blocks: Iterator[Block]) -> Iterator[list[Block]]:
        """Start with single blocks, so that a short list still reaches every worker."""
        count = 0
        while task := list(
            islice(blocks, min(_MOST_BLOCKS_PER_TASK, 1 + count // max(1, 4 * self.n_workers)))
        ):
            count += 1
            yield task

    def _submit(self, task: list[Block]) -> Any:
        calls = [(block.work, block.seed, block.arguments) for block in task]
        inputs = [self._on_cluster(block.shared) for block in task]
        # Left to itself, Dask keeps every task on the worker that first holds its input.
        where = (
            {"workers": next(self._turns), "allow_other_workers": True} if self.n_workers else {}
        )
        return self._client.submit(
            partial(_run_task, _versions(), calls), *inputs, pure=False, **where
        )

    def _on_cluster(self, shared: Any) -> Any:
        """Send an input once. As a task, and not scattered, it survives the loss of any worker."""
        import cloudpickle

        if id(shared) not in self._sent:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._sent[id(shared)] = (
                    shared,
                    self._client.submit(
                        partial(_load_input, _versions()), cloudpickle.dumps(shared), pure=False
                    ),
                )
            if len(self._sent) > _MOST_INPUTS_HELD:
                self._sent.popitem(last=False)
        self._sent.move_to_end(id(shared))
        return self._sent[id(shared)][1]


@contextmanager
def connected(scheduler: Any, progress: Progress | None = None) -> Iterator[DaskCluster | None]:
    """Yield the cluster behind an address or a Dask client, or None without either."""
    if scheduler is None:
        yield None
        return
    with ExitStack() as stack:
        if isinstance(scheduler, str):
            try:
                from distributed import Client

                scheduler = stack.enter_context(
                    Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
                )
            except ImportError as error:
                raise CohortError(
                    "--scheduler needs Dask. Install cohortlens with its extra: pip install "
                    "'.[dask]'."
                ) from error
            except (OSError, ValueError, RuntimeError, TypeError) as error:
                raise CohortError(f"No Dask scheduler answers at {scheduler!r}: {error}") from error
        cluster = DaskCluster(scheduler)
        if progress and not cluster.n_workers:
            progress.tell("The scheduler has no workers yet. The run will wait for one.")
        yield cluster
