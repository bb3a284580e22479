"""A log that has been read."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bellcert._logs.markov import dependence
from bellcert._logs.trace import Trace
from bellcert._sources.declared import Declared
from bellcert._sources.recorded import Episodes, Recorded
from bellcert._space import Space
from bellcert._tally import Tally
from bellcert._types import Bools, Ints, Label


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
    start_doubted: bool = False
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
        return None if self._trace is None else self._trace.episodes(gamma, horizon)

    def markov_failure(self, *, by_action: bool) -> str | None:
        by_action = by_action or self.space.is_chain
        if self._trace is not None and by_action not in self._failures:
            self._failures[by_action] = self._test_markov(self._trace, by_action)
        return self._failures.get(by_action)

    def _test_markov(self, trace: Trace, by_action: bool) -> str | None:
        if (found := dependence(trace, self.space, self.tally, by_action)) is None:
            return None
        if by_action:
            return f"The states are not Markov: {found}. Add what is missing to the state."
        return (
            f"The states are not Markov under the logged behaviour: {found}. Add what is missing "
            "to the state or, if the behaviour changed or had a memory, evaluate a policy."
        )
