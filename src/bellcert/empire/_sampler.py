"""Sweeps from a source. Every step of a run is made, counted and checked here."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bellcert._errors import MAX_SAMPLES
from bellcert._sources.model import ModelSimulator
from bellcert._table import Table
from bellcert._tally import Tally
from bellcert._types import Floats, Ints
from bellcert.empire._lottery import Lottery
from bellcert.empire._problem import Problem

_BLOCK_STEPS = 1 << 16  # small enough to stay in the processor's cache
_BLOCK_SWEEPS = 128  # merging tallies costs about as much as thirty sweeps
_MOST_BLOCK_STEPS = 1 << 20


class Sweeps(NamedTuple):
    """Consecutive sweeps: both arrays have shape (sweeps, entries). −1 marks termination."""

    successor: Ints
    reward: Floats


class OutOfBudget(Exception):
    """The next draws would take the run past its budget."""


class Sampler:
    """Draws for `problem`. The tallies that it returns have one row for each entry.

    Attributes
    ----------
    seen
        Every step so far, by the source's own pairs.
    """

    def __init__(self, problem: Problem, budget: int = MAX_SAMPLES) -> None:
        self.problem, self.seen = problem, Tally.empty()
        self._source, self._budget = problem.source, min(budget, MAX_SAMPLES)
        self._pairs = np.flatnonzero(problem.weight)
        self._actions = Lottery(problem.entry[self._pairs], problem.weight[self._pairs])
        self._support = self._source.support(self._source.space, self._pairs, {})

    def require_budget(self, sweeps: int) -> None:
        if self.seen.total + sweeps * self.problem.entries > self._budget:
            raise OutOfBudget

    def tally(self, sweeps: int, rng: np.random.Generator) -> Tally:
        """Sweeps whose order does not matter: multinomial draws, if the source is a model."""
        if not isinstance(self._source, ModelSimulator):
            total = Tally.empty()
            for _, tally in self.blocks(sweeps, rng):
                total = Tally.merge([total, tally])
            return total
        self.require_budget(sweeps)
        counts = self._actions.counts(sweeps, rng)
        return self._accept(self._source.draw(self._source.space, self._pairs, counts, rng, {}))

    def blocks(self, sweeps: int, rng: np.random.Generator) -> Iterator[tuple[Sweeps, Tally]]:
        """Sweeps in order, in blocks of a bounded size."""
        self.require_budget(sweeps)
        draw = self._look_up if isinstance(self._source, ModelSimulator) else self._step
        entries = self.problem.entries
        size = math.ceil(
            min(max(_BLOCK_STEPS, _BLOCK_SWEEPS * entries), _MOST_BLOCK_STEPS) / entries
        )
        for done in range(0, sweeps, size):
            block, tally = draw(min(size, sweeps - done), rng)
            yield block, self._accept(tally)

    def _step(self, sweeps: int, rng: np.random.Generator) -> tuple[Sweeps, Tally]:
        pairs = self._pairs[self._actions.picks(sweeps, rng)].ravel()
        successor, reward = self._source.sample(self._source.space, pairs, rng, {})
        block = Sweeps(successor.reshape(sweeps, -1), np.array(reward, float).reshape(sweeps, -1))
        return block, Tally.of_rows(pairs, successor, reward)

    def _look_up(self, sweeps: int, rng: np.random.Generator) -> tuple[Sweeps, Tally]:
        """As `_step`, but a model's outcomes are numbered, so they are counted without hashing."""
        table, pair, outcomes = self._model
        picks = outcomes.picks(sweeps, rng)
        counts = np.bincount(picks.ravel(), minlength=len(pair))
        block = Sweeps(table.successor.take(picks), table.reward.take(picks))
        return block, Tally.of_cells(pair, table.successor, counts, table.reward)

    @cached_property
    def _model(self) -> tuple[Table, Ints, Lottery]:
        """The outcomes of each entry, the source's pair for each, and a way to pick among them."""
        assert isinstance(self._source, ModelSimulator)
        table, pair = self.problem.induced(self._source.table), self._source.table.pair
        return table, pair[self.problem.weight[pair] > 0], Lottery(table.pair, table.probability)

    def _accept(self, tally: Tally) -> Tally:
        self.seen = Tally.merge([self.seen, tally])
        self._source.declared.check(self._source.space, self.seen, self._support)
        self.problem.require_action_at(tally.successor)
        return tally.renumbered(self.problem.entry[tally.pair], tally.successor)
