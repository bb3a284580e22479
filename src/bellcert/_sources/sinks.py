"""Reads a state from which nothing can ever be paid as the end of the process.

No value changes, but episodes end there, and the pooled certificate applies at γ = 1.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from bellcert._solve.graph import reachable
from bellcert._sources.outcomes import fault_in
from bellcert._sources.source import Generative, Novel, Stepper
from bellcert._space import Space
from bellcert._table import Table
from bellcert._tally import Tally
from bellcert._types import END, Bools, Floats, Ints, Label


def find_sinks(space: Space, support: Tally) -> Bools:
    """The states from which the `support` of every pair leads to no reward but 0."""
    paying = np.diff(space.first_pair) == 0  # reaching a state with no action stays an error
    paying[space.pair_state[support.pair[(support.low != 0) | (support.high != 0)]]] = True
    every_pair = np.ones(space.n_pairs, bool)
    return ~reachable(Table.of_tally(space, support), every_pair, paying, backwards=True)


class EndingInSinks(Generative):
    """`source`, except that a step into a sink terminates.

    `sinks` marks those of a listed space. With None, each state is asked about when it is met, and
    is a sink if it can only stay where it is, unpaid.
    """

    def __init__(self, source: Generative, sinks: Bools | None) -> None:
        self.space, self.declared = source.space, source.declared
        self.vectorized, self.trusted = source.vectorized, source.trusted
        self._source, self._sinks = source, sinks
        marks = [] if sinks is None else sinks.tolist()
        self._known: dict[Label, bool] = dict(zip(self.space.states, marks, strict=True))

    def ended(self, tally: Tally, space: Space, novel: Novel) -> Tally:
        return tally.renumbered(tally.pair, self._successors(tally.successor, space, novel))

    @contextmanager
    def stepping(self, rng: np.random.Generator, horizon: int | None = None) -> Iterator[Stepper]:
        def ending(state: Any, action: Any, rng: np.random.Generator) -> Any:
            row = step(state, action, rng)
            try:
                entered, reward, ended = row
                plain = ended or self._known.get(entered) is False
            except (TypeError, ValueError):
                plain = True
            # Whoever reads a faulty row will say what is wrong with it.
            return row if plain or fault_in(row) else (entered, reward, self._is_sink(entered))

        with self._source.stepping(rng, horizon) as step:
            yield ending

    def sample(
        self, space: Space, pairs: Ints, rng: np.random.Generator, novel: Novel
    ) -> tuple[Ints, Floats]:
        successors, rewards = self._source.sample(space, pairs, rng, novel)
        return self._successors(successors, space, novel), rewards

    def draw(
        self, space: Space, pairs: Ints, counts: Ints, rng: np.random.Generator, novel: Novel
    ) -> Tally:
        return self.ended(self._source.draw(space, pairs, counts, rng, novel), space, novel)

    def support(self, space: Space, pairs: Ints, novel: Novel) -> Tally | None:
        listed = self._source.support(space, pairs, novel)
        return None if listed is None else self.ended(listed, space, novel)

    def _successors(self, entered: Ints, space: Space, novel: Novel) -> Ints:
        if self._sinks is not None:
            return np.where(self._sinks[entered], END, entered)
        labels = list(novel)
        sinks = [
            number
            for number in np.unique(entered[entered != END]).tolist()
            if self._is_sink(
                space.states[number] if number < space.n_states else labels[number - space.n_states]
            )
        ]
        return np.where(np.isin(entered, sinks), END, entered)

    def _is_sink(self, state: Label) -> bool:
        if state not in self._known and not self.space.closed:
            alone, others = self.space.extended([state]), Novel()
            support = self._source.support(alone, np.arange(alone.n_pairs), others)
            assert support is not None
            self._known[state] = not others and bool(find_sinks(alone, support)[0])
        return self._known.get(state, False)
