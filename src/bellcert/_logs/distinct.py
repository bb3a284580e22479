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
_SMALL = 1 << 20
_UNKNOWN = -(2**31)


class Coder:
    """Turns a column into integers by calling `code` once for each distinct value."""

    def __init__(self, code: Callable[[Any], int]) -> None:
        self._code, self._numbering = code, Numbering()
        self._codes = self._by_value = np.empty(0, np.int32)

    def __call__(self, column: pl.Series) -> Ints:
        keys = keys_of(column)
        coded = np.empty(len(keys), np.int32)
        if _look_up(keys, self._by_value, coded):
            return coded
        numbers, firsts = self._numbering(keys)
        if len(firsts):
            codes = map(self._code_at, firsts.tolist(), column.gather(firsts).to_list())
            self._codes = np.append(self._codes, np.fromiter(codes, np.int32))
            self._index_by_value()
        _look_up(numbers, self._codes, coded)
        return coded

    def _index_by_value(self) -> None:
        """Small integers, the commonest labels, then need no hashing."""
        keys = self._numbering.keys
        small = (keys >= 0) & (keys < _SMALL)
        self._by_value = np.full(keys[small].max(initial=0) + 1, _UNKNOWN, np.int32)
        self._by_value[keys[small]] = self._codes[small]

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
def _look_up(keys: Ints, table: Ints, found: Ints) -> bool:
    """Fill `found` from `table`. False, at once, if it has no entry for one of the `keys`."""
    for row in range(len(keys)):
        key = np.uint64(keys[row])
        if key >= len(table) or table[key] == _UNKNOWN:
            return False
        found[row] = table[key]
    return True
