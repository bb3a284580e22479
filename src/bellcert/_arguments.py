"""Checks of the numbers that users pass."""

import inspect
import math
from numbers import Real
from typing import Any

import numpy as np

from bellcert._errors import InputError
from bellcert._types import Range, Seed

PROBABILITY_TOLERANCE = 1e-6  # admits rows that were stored in single precision


def number(
    value: Any, name: str, low: float = -math.inf, high: float = math.inf, *, strict: bool = False
) -> float:
    """`value` as a float between `low` and `high`, ends included unless `strict`."""
    if isinstance(value, Real) and not isinstance(value, bool):
        result = float(value)
        if low < result < high or (not strict and result in (low, high)):
            return result
    interval = f"({low:g}, {high:g})" if strict else f"[{low:g}, {high:g}]"
    raise InputError(f"{name} must be a number in {interval}, not {value!r}.")


def whole_number(value: Any, name: str, least: int = 1) -> int:
    """`value` as an int of at least `least`. A float such as 1e6 is accepted."""
    if not (number(value, name).is_integer() and value >= least):
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(value)


def number_range(value: Any, name: str, *, finite: bool = True) -> Range:
    """`value` as a pair (low, high)."""
    try:
        low, high = (float(end) for end in value)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be two numbers (low, high), not {value!r}.") from None
    if not low <= high:
        raise InputError(f"{name} must be (low, high) with low ≤ high, not {value!r}.")
    if finite and not math.isfinite(high - low):
        raise InputError(
            f"{name} must be finite, not {value!r}: no sample can bound a mean without a range."
        )
    return low, high


def entropy_of(rng: Seed) -> int:
    """128 bits from `rng`, from which every seed of a run is spawned."""
    try:
        return int.from_bytes(np.random.default_rng(rng).bytes(16))
    except (TypeError, ValueError):
        raise InputError(
            f"rng must be a whole number from 0 up, a NumPy generator or None, not {rng!r:.100}."
        ) from None


def accepts(function: Any, arguments: int) -> bool:
    """Whether `function` can be called with this many positional arguments."""
    try:
        inspect.signature(function).bind(*[None] * arguments)
    except TypeError:
        return False
    except ValueError:  # compiled code may not say what it takes
        pass
    return True
