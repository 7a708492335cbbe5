"""The package's two Numba decorators."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, **options: Any) -> Function:
    """Compile an entry point lazily, cache it on disk and release the GIL while it runs."""
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no writable cache folder, as in a read-only install on a cluster
        return cast(Function, numba.njit(**options)(function))


def inner(function: Function, **options: Any) -> Function:
    """Compile a step of a kernel. It may not allocate, so it need not count references."""
    options |= {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", forceinline=True, **options)(function))


def inner_sum(function: Function) -> Function:
    """Like `inner`, for loops over finite numbers whose sums may be reordered to vectorise."""
    return inner(function, fastmath={"reassoc", "contract"})
