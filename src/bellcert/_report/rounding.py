"""Numbers as text. A printed bound is rounded outwards, so that it is still a bound."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal

from bellcert._result import Interval

_WIDTH_DIGITS = 3
_MOST_DIGITS = 12


def interval_texts(interval: Interval) -> tuple[str, str, str]:
    """The estimate, the lower and the upper bound, to the digits that the width deserves."""
    value, lower, upper = interval
    size = max((abs(x) for x in interval if math.isfinite(x)), default=0.0)
    width = upper - lower if math.isfinite(upper - lower) else size
    place = _leading_place(size) - _MOST_DIGITS + 1
    if width > 0:
        place = max(place, _leading_place(width) - _WIDTH_DIGITS + 1)
    return (
        _rounded(value, place, ROUND_HALF_EVEN),
        _rounded(lower, place, ROUND_FLOOR),
        _rounded(upper, place, ROUND_CEILING),
    )


def at_most(bound: float) -> str:
    """An upper bound such as an error, rounded up."""
    return _rounded(bound, _leading_place(bound) - _WIDTH_DIGITS + 1, ROUND_CEILING)


def exactly(number: float) -> str:
    """A number that the user gave, with every digit: 0.9999999 is not 1."""
    return repr(float(number)).removesuffix(".0")


def confidence(delta: float) -> str:
    """1 − δ."""
    if delta < 1e-6:
        return f"1 - {exactly(delta)}"
    return f"{(100 - 100 * Decimal(exactly(delta))).normalize():f}%"


def roughly(count: int) -> str:
    """An estimated count, to two digits."""
    return f"{round(count, 2 - len(str(count))):,}" if count < 10**12 else f"{count:.1e}"


def _leading_place(number: float) -> int:
    return Decimal(exactly(number)).adjusted()


def _rounded(number: float, place: int, direction: str) -> str:
    if not math.isfinite(number):
        return exactly(number)
    rounded = Decimal(exactly(number)).quantize(Decimal(1).scaleb(place), direction).normalize()
    if not rounded:
        return "0"
    return f"{rounded:f}" if -6 <= rounded.adjusted() < 12 else f"{rounded:e}"
