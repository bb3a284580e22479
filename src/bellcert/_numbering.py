"""Groups integer keys without sorting them."""

import numpy as np

from bellcert._compiled import kernel
from bellcert._types import Ints

_FIRST_CAPACITY = 1 << 12
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


class Numbering:
    """Gives equal keys equal numbers, from 0 in order of first appearance, over many calls."""

    def __init__(self) -> None:
        self._size = 0
        self._reserve(_FIRST_CAPACITY)

    @property
    def keys(self) -> Ints:
        """The key of each number."""
        return self._known[: self._size]

    def __call__(self, keys: Ints) -> tuple[Ints, Ints]:
        """The number of each key, and where in `keys` the new ones first appear."""
        numbers, row, firsts = np.empty(len(keys), np.int32), 0, []
        while True:
            row, new = _number(keys, row, numbers, self._slots, self._known, self._size)
            self._size += len(new)
            firsts.append(new)
            if row == len(keys):
                return numbers, np.concatenate(firsts)
            known = self.keys
            # A table that is only as large as it must be stays in the cache.
            self._reserve(self._size + min(max(len(keys) - row, self._size), 3 * self._size))
            _number(known, 0, np.empty(len(known), np.int32), self._slots, self._known, 0)

    def _reserve(self, capacity: int) -> None:
        self._known, self._slots = np.empty(capacity, np.int64), np.zeros(2 * capacity, np.int32)


@kernel
def _number(
    keys: Ints, start: int, numbers: Ints, slots: Ints, known: Ints, size: int
) -> tuple[int, Ints]:
    """Fill `numbers` from `start` until `known` is full. Returns that row, and those of new keys.

    `slots` is a hash table with linear probing. A slot holds one more than a number; 0 is free.
    """
    firsts, new = np.empty(min(len(keys), len(known) - size), np.int64), 0
    for row in range(start, len(keys)):
        key = keys[row]
        fraction = (np.uint64(key) * _GOLDEN_RATIO) >> _HALF
        slot = int(np.int64((fraction * np.uint64(len(slots))) >> _HALF))
        while slots[slot] and known[slots[slot] - 1] != key:
            slot = slot + 1 if slot + 1 < len(slots) else 0
        if not slots[slot]:
            if size + new == len(known):
                return row, firsts[:new]
            known[size + new], firsts[new] = key, row
            new += 1
            slots[slot] = size + new
        numbers[row] = slots[slot] - 1
    return len(keys), firsts[:new]
