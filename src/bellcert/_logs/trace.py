"""The order of a log's steps, in a few bytes each: what returns and the Markov test need."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from bellcert._compiled import kernel
from bellcert._logs.rows import Rows, narrowed
from bellcert._numbering import Numbering
from bellcert._sources.recorded import Episodes
from bellcert._tally import packed, pair_of, successor_of
from bellcert._types import Bools, Floats, Ints

_SAMPLE = 1 << 13

Past: TypeAlias = Callable[[Ints, Bools], Ints]
"""From the cells of steps and the marks where runs begin, a number ≥ 0 for what preceded each."""


class Stretch(NamedTuple):
    """Steps in `runs` of these lengths. Within a run, each step follows the one before it.

    Their rewards are `rewards[reward_index]`, if the log has its own.
    """

    cell: Ints
    runs: Ints
    rewards: Floats | None = None
    reward_index: Ints | slice = slice(None)

    @staticmethod
    def of(cell: Ints, steps: Rows) -> "Stretch":
        cell = narrowed(cell)
        runs = narrowed(np.diff(np.flatnonzero(steps["begins"]), append=len(steps)))
        if "reward" not in steps:
            return Stretch(cell, runs)
        reward = steps["reward"]
        if len(np.unique(reward[:_SAMPLE])) > _SAMPLE / 2:
            return Stretch(cell, runs, reward)
        index, firsts = Numbering()(reward.view(np.int64))  # few values, as in most logs
        return Stretch(cell, runs, reward[firsts], narrowed(index))


class Trace(NamedTuple):
    """All the steps.

    Attributes
    ----------
    pair, successor, paid
        What each cell stands for. `paid` is its reward, where stretches have none of their own.
    lengths, terminated
        For each episode, or None unless all are whole. Each that has a step is then one run.
    """

    stretches: list[Stretch]
    pair: Ints
    successor: Ints
    paid: Floats
    lengths: Ints | None
    terminated: Bools | None

    def episodes(self, gamma: float, horizon: int | None) -> Episodes | None:
        if self.lengths is None or self.terminated is None:
            return None
        longest = int(self.lengths.max())
        limit, totals = min(horizon or longest, longest), np.zeros(len(self.lengths))
        totals[self.lengths > 0] = np.concatenate(
            [_returns(reward, runs, limit, float(gamma)) for _, reward, runs in self._unpacked()]
        )
        steps = np.minimum(self.lengths, limit)
        return Episodes(totals, steps, self.terminated & (steps == self.lengths))

    def histories(self, past: Past, usual: Floats) -> tuple[Ints, Ints, Ints, Ints]:
        """Each cell, excess and past that occur together, and in how many steps they do.

        The excess is 1 if the reward is above the `usual` one for its cell, and otherwise 0.
        """
        distinct, counts = Numbering(), np.zeros(0, np.int64)
        for cell, reward, runs in self._unpacked():
            begins = np.zeros(len(cell), bool)
            begins[np.cumsum(runs) - runs] = True
            numbers, new = distinct(packed(2 * cell + (reward > usual[cell]), past(cell, begins)))
            counts = np.pad(counts, (0, len(new))) if len(new) else counts
            np.add.at(counts, numbers, 1)
        cells, excesses = np.divmod(pair_of(distinct.keys), 2)
        return cells, excesses, successor_of(distinct.keys), counts

    def _unpacked(self) -> Iterator[tuple[Ints, Floats, Ints]]:
        for cell, runs, rewards, index in self.stretches:
            paid = self.paid[cell] if rewards is None else rewards[index]
            yield cell.astype(np.int64), paid, runs.astype(np.int64)


@kernel
def _returns(reward: Floats, lengths: Ints, limit: int, gamma: float) -> Floats:
    totals, start = np.zeros(len(lengths)), 0
    for episode, length in enumerate(lengths):
        for row in range(start + min(length, limit) - 1, start - 1, -1):
            totals[episode] = reward[row] + gamma * totals[episode]
        start += length
    return totals
