"""A log that has been read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bellcert._compiled import kernel
from bellcert._logs.markov import Facts, dependence
from bellcert._logs.order import before, depths
from bellcert._sources.declared import Declared
from bellcert._sources.recorded import Episodes, Recorded
from bellcert._space import Space
from bellcert._tally import Tally
from bellcert._types import Bools, Floats, Ints, Label

_NO_PAST = -1


class Trace(NamedTuple):
    """The steps in order. Each follows the one before it, except where `begins` is set.

    `lengths` and `terminated` describe the episodes, and are None unless those are whole.
    """

    pair: Ints
    successor: Ints
    reward: Floats
    begins: Bools
    lengths: Ints | None
    terminated: Bools | None


@dataclass(eq=False, repr=False)
class Log(Recorded):
    """Recorded steps, as `read_log` returns them.

    Attributes
    ----------
    states, actions
        The labels, in the order of a result's arrays. A log without actions has the one None.
    samples
        The number of steps.
    notes
        What to know about how the rows were read. Results repeat them.
    """

    space: Space
    declared: Declared
    tally: Tally
    visited: Bools
    _trace: Trace | None
    first_states: Ints | None
    notes: tuple[str, ...]
    _failures: dict[bool, str | None] = field(default_factory=dict)

    @property
    def states(self) -> Sequence[Label]:
        return self.space.states

    @property
    def actions(self) -> Sequence[Label]:
        return self.space.actions

    @property
    def samples(self) -> int:
        return self.tally.total

    def __repr__(self) -> str:
        sizes = {
            "step": self.samples,
            "episode": 0 if self.first_states is None else int(self.first_states.sum()),
            "state": len(self.states),
            "action": 0 if self.actions == [None] else len(self.actions),
        }
        parts = (f"{size:,} {name}{'s' * (size > 1)}" for name, size in sizes.items() if size)
        return f"<Log: {', '.join(parts)}>"

    def episodes(self, gamma: float, horizon: int | None) -> Episodes | None:
        trace = self._trace
        if trace is None or trace.lengths is None or trace.terminated is None:
            return None
        steps = np.minimum(trace.lengths, min(horizon or self.samples, self.samples))
        totals = _returns(trace.reward, trace.lengths, steps, float(gamma))
        return Episodes(totals, steps, trace.terminated & (steps == trace.lengths))

    def markov_failure(self, *, by_action: bool) -> str | None:
        by_action = by_action or self.space.is_chain
        if self._trace is not None and by_action not in self._failures:
            self._failures[by_action] = self._test_markov(self._trace, by_action)
        return self._failures.get(by_action)

    def _test_markov(self, trace: Trace, by_action: bool) -> str | None:
        space = self.space
        state = space.pair_state.astype(np.int32)[trace.pair]
        pairs = Facts(trace.pair, space.describe)
        if not by_action:
            pairs = Facts(state, lambda number: f"state {space.states[number]!r}")
        pasts = [
            _previous(state, trace.begins, "state", space.states),
            Facts(np.frexp(depths(trace.begins))[1].astype(np.int8), _describe_stage),
        ]
        if not space.is_chain:
            action = space.pair_action.astype(np.int32)[trace.pair]
            pasts.append(_previous(action, trace.begins, "action", space.actions))
        outcomes = [
            Facts(trace.successor, space.describe_outcome),
            _high(pairs.codes, trace.reward),
        ]
        if (found := dependence(pairs, pasts, outcomes)) is None:
            return None
        if by_action:
            return f"The states are not Markov: {found}. Add what is missing to the state."
        return (
            f"The states are not Markov under the logged behaviour: {found}. Add what is missing "
            "to the state or, if the behaviour changed or had a memory, evaluate a policy."
        )


def _previous(codes: Ints, begins: Bools, kind: str, labels: Sequence[Label]) -> Facts:
    def describe(code: int) -> str:
        return "that began an episode" if code == _NO_PAST else f"after {kind} {labels[code]!r}"

    return Facts(np.where(begins, _NO_PAST, before(codes)), describe)


def _describe_stage(bits: int) -> str:
    """For the bit length of a step's depth."""
    first, last = (1 << bits) // 2 + 1, 1 << bits
    places = f"place {last}" if first == last else f"places {first:,} to {last:,}"
    return f"at {places} of an episode"


def _high(pair: Ints, reward: Floats) -> Facts:
    mean = np.bincount(pair, reward) / np.maximum(np.bincount(pair), 1)
    words = ("a reward of at most its mean", "a reward above its mean")
    return Facts((reward > mean[pair]).view(np.int8), words.__getitem__)


@kernel
def _returns(reward: Floats, lengths: Ints, steps: Ints, gamma: float) -> Floats:
    totals, start = np.zeros(len(lengths)), 0
    for episode in range(len(lengths)):
        for row in range(start + steps[episode] - 1, start - 1, -1):
            totals[episode] = reward[row] + gamma * totals[episode]
        start += lengths[episode]
    return totals
