"""The moments of the rewards of each key, gathered one row at a time by Welford's method."""

import numpy as np

from bellcert._compiled import kernel
from bellcert._numbering import Numbering
from bellcert._types import Floats, Ints

# A running mean is kept relative to its key's first reward, so that an offset costs no digits.
_COUNT, _MEAN, _SQUARES, _LOW, _HIGH, _FIRST = range(6)


class Moments:
    """`numbering` gives each key its place, in order of arrival."""

    def __init__(self) -> None:
        self.numbering, self._running = Numbering(), np.zeros((0, _FIRST + 1))

    def add(self, keys: Ints, reward: Floats, count: Ints | None = None) -> Ints:
        """Take in rows, each `count` ≥ 1 times, and return their places."""
        places, firsts = self.numbering(keys)
        if (size := len(self.numbering.keys)) > len(self._running):
            earlier = self._running
            self._running = np.zeros((max(size, 2 * len(earlier)), _FIRST + 1))
            self._running[: len(earlier)] = earlier
        _update(self._running, places, firsts, _read_only(reward), count)
        return places

    def columns(self, places: Ints) -> Floats:
        """The count, mean, sum of squared deviations, lowest and highest at `places`."""
        return _gather(self._running, places)


def _read_only(column: Floats) -> Floats:
    """Numba would compile a kernel anew for each mix of strided and read-only arrays."""
    view: Floats = np.ascontiguousarray(column, float).view()
    view.flags.writeable = False
    return view


@kernel
def _update(
    running: Floats, places: Ints, firsts: Ints, reward: Floats, count: Ints | None
) -> None:
    for row in firsts:
        for moment in (_LOW, _HIGH, _FIRST):
            running[places[row], moment] = reward[row]
    for row in range(len(places)):
        place, value = np.uint32(places[row]), reward[row]
        weight = 1 if count is None else count[row]
        running[place, _COUNT] += weight
        shift = (value - running[place, _FIRST]) - running[place, _MEAN]
        if shift != 0:
            step = shift * weight / running[place, _COUNT]
            running[place, _MEAN] += step
            running[place, _SQUARES] += shift * step * (running[place, _COUNT] - weight)
            running[place, _LOW] = min(running[place, _LOW], value)
            running[place, _HIGH] = max(running[place, _HIGH], value)


@kernel
def _gather(running: Floats, places: Ints) -> Floats:
    columns = np.empty((_FIRST, len(places)))
    for position, place in enumerate(places):
        for moment in range(_FIRST):
            columns[moment, position] = running[place, moment]
        columns[_MEAN, position] += running[place, _FIRST]
    return columns
