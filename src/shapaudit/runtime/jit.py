"""The decorators that compile kernels."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile `function` on first use. No fastmath: it would discard the tests for NaN."""
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return njit(cache=True, **options)(function)  # type: ignore
    except RuntimeError:  # Neither the install folder nor the user's cache can be written.
        return njit(**options)(function)  # type: ignore


def helper(function: F) -> F:
    """Compile `function` for use by kernels only, which cache it along with themselves."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return njit(error_model="numpy", **options)(function)  # type: ignore
