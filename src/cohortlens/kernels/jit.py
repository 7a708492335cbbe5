"""The package's Numba decorators."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba checks only a kernel's own file, and would go on running old code after a callee changed.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
_INNER: dict[str, Any] = {
    "error_model": "numpy",
    "forceinline": True,
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


def kernel(function: Function, **options: Any) -> Function:
    """Compile an entry point lazily, cache it on disk and release the GIL while it runs."""
    function.__qualname__ += f"_{_SOURCES:08x}"  # which names the cache's files
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no writable cache folder, as in a read-only install on a cluster
        return cast(Function, numba.njit(**options)(function))


def awaits_caching(compiled: Any, argument: type | None = None) -> bool:
    """Return whether a kernel has a cache folder, and has not been compiled into it yet.

    With `argument`, only a version for that class of named tuple counts.
    """
    folder = getattr(getattr(compiled, "stats", None), "cache_path", None)
    if folder is None:
        return False
    name = argument.__name__.encode() if argument else b""  # an index names its versions' types
    indexes = Path(folder).glob(f"*.{compiled.__qualname__}-*.nbi")
    return not any(name in index.read_bytes() for index in indexes)


def lean_kernel(function: Function) -> Function:
    """Like `kernel`, for one that allocates nothing, and so need not count references."""
    return kernel(function, _nrt=False)


def inner(function: Function, **options: Any) -> Function:
    """Compile a step of a kernel. It may not allocate, so it need not count references."""
    return cast(Function, numba.njit(**_INNER, **options)(function))


def by_first_argument(versions: dict[Any, Callable[..., Any]]) -> Callable[..., Any]:
    """Like `inner`, for a step with a version per class of named tuple.

    The version is chosen while compiling, so a kernel neither compiles nor tests for the others.
    """

    def step(*arguments: Any) -> Any:
        return versions[type(arguments[0])](*arguments)

    @overload(step, jit_options=_INNER, strict=False)  # type: ignore[arg-type]
    def choose(*kinds: Any) -> Any:
        return versions[kinds[0].instance_class]

    return step


def inlined(function: Function) -> Function:
    """Like `inner`, for a step that only chooses between others. LLVM then sees those once less."""
    return inner(function, inline="always")


def inner_sum(function: Function) -> Function:
    """Like `inner`, for sums of products, which may then be fused."""
    return inner(function, fastmath={"contract"})


def inner_any_order(function: Function) -> Function:
    """Like `inner_sum`, for long sums of finite terms, which may also be taken in vectors."""
    return inner(function, fastmath={"contract", "reassoc", "nsz"})
