"""The one way in which hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function, **options: Any) -> _Function:
    """Compile on first use, serially and with IEEE arithmetic, and cache the machine code."""
    options |= {"error_model": "numpy", "nogil": True}
    try:
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the package folder nor the user's cache is writable
        compiled = numba.njit(**options)(function)
    return cast(_Function, compiled)


def summing_kernel(function: _Function) -> _Function:
    """A kernel whose sums may be reordered, so that they use vector instructions."""
    return kernel(function, fastmath={"reassoc"})
