"""Numbers the distinct values of a column as its batches arrive."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from bellcert._compiled import kernel
from bellcert._logs.values import BadValue
from bellcert._types import Ints

_NULL = -(2**63)
_SCATTER = np.uint64(0xD6E8FEB86659FD93)  # odd, with well-mixed bits


class Distinct:
    """Gives equal values equal numbers, from 0 in order of first appearance.

    Values other than integers are told apart by a 64-bit hash, several times faster than polars'
    categories. Among a million distinct values, the chance that any two are confused is 3 in 10⁸.
    """

    def __init__(self) -> None:
        self._known = np.empty(1 << 12, np.int64)
        self._slots = np.zeros(2 * len(self._known), np.int32)
        self._size = 0

    def __call__(self, column: pl.Series) -> tuple[Ints, Ints]:
        """The number of each value, and where in `column` the new ones first appear."""
        keys, numbers = _keys(column), np.empty(len(column), np.int32)
        row, firsts = 0, []
        while True:
            row, new = _number(keys, row, numbers, self._slots, self._known, self._size)
            self._size += len(new)
            firsts.append(new)
            if row == len(keys):
                return numbers, np.concatenate(firsts)
            self._grow()

    def _grow(self) -> None:
        keys = self._known
        self._known = np.empty(2 * len(keys), np.int64)
        self._slots = np.zeros(2 * len(self._known), np.int32)
        _number(keys, 0, np.empty(len(keys), np.int32), self._slots, self._known, 0)


class Coder:
    """Turns a column into integers by calling `code` once for each distinct value."""

    def __init__(self, code: Callable[[Any], int]) -> None:
        self._code, self._distinct = code, Distinct()
        self._codes = np.empty(0, np.int32)

    def __call__(self, column: pl.Series) -> Ints:
        numbers, firsts = self._distinct(column)
        if len(firsts):
            codes = map(self._code_at, firsts.tolist(), column.gather(firsts).to_list())
            self._codes = np.append(self._codes, np.fromiter(codes, np.int32))
        return _translate(numbers, self._codes)

    def _code_at(self, position: int, value: Any) -> int:
        try:
            return self._code(value)
        except ValueError as error:
            raise BadValue(position, str(error)) from None


def _keys(column: pl.Series) -> Ints:
    if column.dtype.is_object():
        column = pl.Series(map(repr, column), dtype=pl.String)
    elif column.dtype == pl.Categorical:  # whose own numbers may change between batches
        column = column.cast(pl.String)
    if not column.dtype.is_integer() or column.dtype in (pl.Int128, pl.UInt128):
        return column.hash().to_numpy().view(np.int64)
    keys = column.cast(pl.Int64, wrap_numerical=True)
    return (keys.fill_null(_NULL) if keys.has_nulls() else keys).to_numpy()


@kernel
def _number(
    keys: Ints, start: int, numbers: Ints, slots: Ints, known: Ints, size: int
) -> tuple[int, Ints]:
    """Fill `numbers` from `start` until `known` is full. Returns that row, and those of new keys.

    `slots` is a hash table with linear probing. A slot holds one more than a number; 0 is free.
    """
    firsts = np.empty(min(len(keys), len(known) - size), np.int64)
    mask, new = len(slots) - 1, 0
    for row in range(start, len(keys)):
        key = keys[row]
        slot = np.int64((np.uint64(key ^ (key >> 32)) * _SCATTER) >> np.uint64(32)) & mask
        while slots[slot] and known[slots[slot] - 1] != key:
            slot = (slot + 1) & mask
        if not slots[slot]:
            if size + new == len(known):
                return row, firsts[:new]
            known[size + new], firsts[new] = key, row
            new += 1
            slots[slot] = size + new
        numbers[row] = slots[slot] - 1
    return len(keys), firsts[:new]


@kernel
def _translate(numbers: Ints, codes: Ints) -> Ints:
    for row in range(len(numbers)):
        numbers[row] = codes[numbers[row]]
    return numbers
