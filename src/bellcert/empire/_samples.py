"""A growing set of sweeps: the paper's data set, one of its hold-outs, or a warm start's."""

from collections.abc import Iterator

import numpy as np

from bellcert._arguments import whole_number
from bellcert._tally import Tally
from bellcert.empire._empirical import Empirical
from bellcert.empire._sampler import Sampler, Sweeps


class Samples:
    """Independent sweeps, remembered as a tally, whose size does not grow with their number.

    Attributes
    ----------
    problem
        What the sweeps are of.
    size
        How many the set holds.
    """

    def __init__(
        self, sampler: Sampler, rng: np.random.Generator, *, replayable: bool = False
    ) -> None:
        self.problem = sampler.problem
        self._sampler, self._parent, self._replayable = sampler, rng, replayable
        self.clear()

    @property
    def empirical(self) -> Empirical:
        """The model that the whole set describes."""
        return Empirical(self.problem, self._tally)

    @property
    def steps(self) -> int:
        """The simulator steps of the whole run so far, in this set or any other."""
        return self._sampler.seen.total

    def sweeps(self, count: int) -> Iterator[Sweeps]:
        """Add `count` fresh sweeps, and yield them in order, a block at a time."""
        count = whole_number(count, "The number of sweeps", 0)
        for block, tally in self._stream(count):
            self._add(tally)
            yield block

    def draw(self, count: int) -> Empirical:
        """Add `count` fresh sweeps, and return the model that they alone describe.

        On a `Model` this is one multinomial draw, however large `count` is.
        """
        count = whole_number(count, "The number of sweeps", 0)
        drawn = Tally.empty()
        if self._replayable:
            for _, tally in self._stream(count):
                drawn = Tally.merge([drawn, tally])
        else:
            drawn = self._sampler.tally(count, self._rng)
        self._add(drawn)
        return Empirical(self.problem, drawn)

    def aside(self) -> "Samples":
        """A new, empty set that is independent of this one. Its steps are counted too."""
        return Samples(self._sampler, self._parent)

    def clear(self) -> None:
        """Forget the sweeps so far. Their steps stay counted."""
        self._seed = self._parent.integers(2**63, size=4)
        self._rng = np.random.default_rng(self._seed)
        self._requests: list[int] = []
        self._tally, self.size = Tally.empty(), 0

    def replay(self) -> Iterator[Sweeps]:
        """The sweeps of a replayable set, made again from its seed. Their steps count again."""
        rng = np.random.default_rng(self._seed)
        for count in self._requests:
            for block, _ in self._sampler.blocks(count, rng):
                yield block

    def _stream(self, count: int) -> Iterator[tuple[Sweeps, Tally]]:
        if self._replayable:
            self._requests.append(count)
        return self._sampler.blocks(count, self._rng)

    def _add(self, tally: Tally) -> None:
        self._tally = Tally.merge([self._tally, tally])
        self.size += tally.total // self.problem.entries
