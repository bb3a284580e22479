"""A simulator that the user writes as one function."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from bellcert._arguments import accepts
from bellcert._errors import AssumptionError, InputError
from bellcert._sources.declared import Declared
from bellcert._sources.outcomes import encode_outcomes, sample_by_steps
from bellcert._sources.source import Generative, Novel, Stepper
from bellcert._space import Actions, Labels, Space, is_positional
from bellcert._start import start_distribution
from bellcert._tally import Tally
from bellcert._types import END, Floats, Ints, Label


class Simulator(Generative):
    """A process that can be put in any state and stepped once.

    Parameters
    ----------
    step
        `step(state, action, rng)` returns `(next_state, reward, terminated)`. All its randomness
        must come from `rng`, a NumPy generator, and it must remember nothing between calls.
    states
        A list of labels, or n for 0…n−1. None discovers the states from the start.
    actions
        Labels, a count, or a function from a state to either. None makes a chain, whose `step`
        is given the action None.
    reward_range
        The lowest and the highest reward that one step can ever pay.
    start
        The default target: a label, or a mapping from label to probability.
    terminates
        False declares that the process never ends.
    deterministic_rewards
        True declares that the reward is a function of the state and the action.
    support
        `support(state, action)` lists every possible `(next_state, reward, terminated)`.
    vectorized
        True if `step` takes and returns arrays. States and actions must then be 0…n−1.
    """

    def __init__(
        self,
        step: Callable[[Any, Any, np.random.Generator], Sequence[Any]],
        *,
        states: Labels | None,
        actions: Actions = None,
        reward_range: tuple[float, float] | None = None,
        start: Label | Mapping[Any, float] = None,
        terminates: bool = True,
        deterministic_rewards: bool = False,
        support: Callable[[Any, Any], Iterable[Sequence[Any]]] | None = None,
        vectorized: bool = False,
    ) -> None:
        if not accepts(step, 3):
            raise InputError(f"step must be a function step(state, action, rng), not {step!r}.")
        if support is not None and not callable(support):
            raise InputError(f"support must be a function support(state, action), not {support!r}.")
        self.step = step
        self.space = Space.of(states, actions)
        self.declared = Declared.of(reward_range, terminates, deterministic_rewards)
        self.start = start_distribution(start)
        self.vectorized = vectorized
        self._list_outcomes = support
        self._has_actions = actions is not None
        numbered = self.space.closed and is_positional(self.space.states)
        if vectorized and not (numbered and (actions is None or is_positional(self.space.actions))):
            raise InputError(
                "vectorized=True needs states and actions 0…n−1, such as states=100, actions=4."
            )

    @contextmanager
    def stepping(self, rng: np.random.Generator, horizon: int | None = None) -> Iterator[Stepper]:
        yield self.step

    def sample(
        self, space: Space, pairs: Ints, rng: np.random.Generator, novel: Novel
    ) -> tuple[Ints, Floats]:
        if not self.vectorized:
            return sample_by_steps(self.step, space, pairs, rng, novel)
        actions = space.pair_action[pairs] if self._has_actions else None
        return _encode_arrays(space, pairs, self.step(space.pair_state[pairs], actions, rng))

    def support(self, space: Space, pairs: Ints, novel: Novel) -> Tally | None:
        if self._list_outcomes is None:
            return None
        states, actions = space.pair_labels
        listed = [list(self._list_outcomes(states[pair], actions[pair])) for pair in pairs]
        sizes = [len(outcomes) for outcomes in listed]
        if 0 in sizes:
            empty = space.describe(pairs[sizes.index(0)])
            raise InputError(f"support lists nothing at {empty}; list every possible outcome.")
        owners = np.repeat(pairs, np.array(sizes, np.int64))
        rows = (outcome for outcomes in listed for outcome in outcomes)
        return Tally.of_rows(owners, *encode_outcomes(space, owners, rows, novel))


def _encode_arrays(space: Space, pairs: Ints, returned: Any) -> tuple[Ints, Floats]:
    try:
        states, rewards, ended = (np.asarray(part) for part in returned)
        rewards = np.broadcast_to(rewards.astype(float, copy=False), pairs.shape)
        shaped = states.shape == pairs.shape and ended.shape in (pairs.shape, ())
        valid = shaped and states.dtype.kind in "biuf" and ended.dtype.kind in "biu"
    except (TypeError, ValueError):
        valid = False
    if not valid:
        raise InputError(
            "A vectorised step must return (next_state, reward, terminated): integer, float and "
            f"boolean arrays of shape {pairs.shape}. It returned {returned!r:.300}."
        )
    unknown = ~((states >= 0) & (states < space.n_states))
    if states.dtype.kind == "f":
        unknown |= states != np.floor(states)
    if unknown.any() and (unknown := unknown & (ended == 0)).any():
        row = unknown.argmax()
        raise AssumptionError(
            f"A draw at {space.describe(pairs[row])} gave the next state {states[row]}, which is "
            f"not one of 0…{space.n_states - 1}. Raise states=, or keep the step within them."
        )
    return np.where(ended, np.int64(END), states).astype(np.int64, copy=False), rewards
