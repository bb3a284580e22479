"""One random choice for each row of a ragged table, many times over."""

from functools import cached_property

import numpy as np

from bellcert._compiled import kernel
from bellcert._space import pointer
from bellcert._types import Floats, Ints


class Lottery:
    """Options in order of their `row`, with probabilities that sum to 1 in each row."""

    def __init__(self, row: Ints, probability: Floats) -> None:
        self._row, self._probability = row, probability
        self._first = pointer(row, int(row[-1]) + 1)

    def picks(self, times: int, rng: np.random.Generator) -> Ints:
        """Shape (times, rows): the option that each row took each time, in constant time each."""
        uniform = rng.random((times, len(self._first) - 1))
        return _pick(self._first, *self._aliases, uniform)

    def counts(self, times: int, rng: np.random.Generator) -> Ints:
        """How often each option was taken, at a cost that does not depend on `times`."""
        # NumPy gives the last column whatever is left over, so rows are padded on the left.
        column = np.arange(len(self._row)) - self._first[self._row + 1]
        grid = np.zeros((len(self._first) - 1, -column.min()))
        grid[self._row, column] = self._probability
        taken: Ints = rng.multinomial(times, grid)[self._row, column]
        return taken

    @cached_property
    def _aliases(self) -> tuple[Floats, Ints]:
        return _alias_table(self._first, self._probability)


@kernel
def _alias_table(first: Ints, probability: Floats) -> tuple[Floats, Ints]:
    """Walker's method: slot i yields option alias[i, 0] = i with chance keep[i], or alias[i, 1]."""
    keep, alias = np.empty(len(probability)), np.arange(len(probability)).repeat(2).reshape(-1, 2)
    for row in range(len(first) - 1):
        options = range(first[row], first[row + 1])
        for option in options:
            keep[option] = probability[option] * (first[row + 1] - first[row])
        short = [option for option in options if keep[option] < 1]
        spare = [option for option in options if keep[option] >= 1]
        while short and spare:
            taker, giver = short.pop(), spare[-1]
            alias[taker, 1] = giver
            keep[giver] -= 1 - keep[taker]
            if keep[giver] < 1:
                short.append(spare.pop())
    return keep, alias


@kernel
def _pick(first: Ints, keep: Floats, alias: Ints, uniform: Floats) -> Ints:
    picked = np.empty(uniform.shape, np.int64)
    for time in range(len(uniform)):
        for row in range(len(first) - 1):
            position = uniform[time, row] * (first[row + 1] - first[row])
            slot = first[row] + int(position)
            # A look-up, not a branch, which the processor could not predict.
            picked[time, row] = alias[slot, int(position - int(position) >= keep[slot])]
    return picked
