"""Draws from many finite distributions that are stored end to end."""

import numpy as np

from bellcert._compiled import kernel
from bellcert._types import Floats, Ints


@kernel
def tail_sums(first: Ints, probability: Floats) -> Floats:
    """For each entry, the probability of it or a later entry of the same distribution."""
    tail = probability.copy()
    for row in range(len(first) - 1):
        for entry in range(first[row + 1] - 2, first[row] - 1, -1):
            tail[entry] += tail[entry + 1]
    return tail


@kernel
def pick(first: Ints, tail: Floats, rows: Ints, uniform: Floats) -> Ints:
    """One entry from each of the distributions `rows`, by inverting its tail sums."""
    picked = np.empty(len(rows), np.int64)
    for draw in range(len(rows)):
        low, high = first[rows[draw]], first[rows[draw] + 1]
        while high - low > 1:
            middle = (low + high) >> 1
            beyond = tail[middle] > uniform[draw]
            low, high = (middle if beyond else low), (high if beyond else middle)
        picked[draw] = low
    return picked
