"""Turns the distinct values of a column into integers as its batches arrive."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from bellcert._compiled import kernel
from bellcert._logs.values import BadValue
from bellcert._numbering import Numbering
from bellcert._types import Ints

_NULL = -(2**63)


class Coder:
    """Turns a column into integers by calling `code` once for each distinct value."""

    def __init__(self, code: Callable[[Any], int]) -> None:
        self._code, self._numbering = code, Numbering()
        self._codes = np.empty(0, np.int32)

    def __call__(self, column: pl.Series) -> Ints:
        numbers, firsts = self._numbering(keys_of(column))
        if len(firsts):
            codes = map(self._code_at, firsts.tolist(), column.gather(firsts).to_list())
            self._codes = np.append(self._codes, np.fromiter(codes, np.int32))
        return _translate(numbers, self._codes)

    def _code_at(self, position: int, value: Any) -> int:
        try:
            return self._code(value)
        except ValueError as error:
            raise BadValue(position, str(error)) from None


def keys_of(column: pl.Series) -> Ints:
    """Equal integers for equal values.

    Values other than integers are told apart by a 64-bit hash, several times faster than polars'
    categories. Among a million distinct values, the chance that any two are confused is 3 in 10⁸.
    """
    if column.dtype.is_object():
        column = pl.Series(map(repr, column), dtype=pl.String)
    elif column.dtype == pl.Categorical:  # whose own numbers may change between batches
        column = column.cast(pl.String)
    if not column.dtype.is_integer() or column.dtype in (pl.Int128, pl.UInt128):
        return column.hash().to_numpy().view(np.int64)
    keys = column.cast(pl.Int64, wrap_numerical=True)
    return (keys.fill_null(_NULL) if keys.has_nulls() else keys).to_numpy()


@kernel
def _translate(numbers: Ints, codes: Ints) -> Ints:
    for row in range(len(numbers)):
        numbers[row] = codes[numbers[row]]
    return numbers
