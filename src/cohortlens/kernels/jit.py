"""The package's Numba decorators."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba checks only a kernel's own file, and would go on running old code after a callee changed.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def kernel(function: Function) -> Function:
    """Compile an entry point lazily, cache it on disk and release the GIL while it runs."""
    function.__qualname__ += f"_{_SOURCES:08x}"  # which names the cache's files
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no writable cache folder, as in a read-only install on a cluster
        return cast(Function, numba.njit(**options)(function))


def inner(function: Function, **options: Any) -> Function:
    """Compile a step of a kernel. It may not allocate, so it need not count references."""
    options |= {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", forceinline=True, **options)(function))


def inner_sum(function: Function) -> Function:
    """Like `inner`, for sums of products, which may then be fused."""
    return inner(function, fastmath={"contract"})
