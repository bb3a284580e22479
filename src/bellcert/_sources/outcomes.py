"""Turns what a step returns, in labels, into checked arrays."""

from array import array
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from bellcert._errors import AssumptionError, InputError
from bellcert._sources.source import Novel, Stepper
from bellcert._space import Space, preview
from bellcert._types import END, Floats, Ints, Label


def sample_by_steps(
    step: Stepper, space: Space, pairs: Ints, rng: np.random.Generator, novel: Novel
) -> tuple[Ints, Floats]:
    """Call `step` once at each entry of `pairs`."""
    states, actions = (labels[pairs].tolist() for labels in space.pair_labels)
    rows = (step(state, action, rng) for state, action in zip(states, actions, strict=True))
    return encode_outcomes(space, pairs, rows, novel)


def encode_outcomes(
    space: Space, pairs: Ints, rows: Iterable[Any], novel: Novel
) -> tuple[Ints, Floats]:
    """Next states and rewards of the `(next_state, reward, terminated)` rows drawn at `pairs`."""
    successors, rewards, look_up = array("q"), array("d"), space.index.get

    def where() -> str:
        return space.describe(pairs[len(successors)])

    for row in rows:
        try:
            label, reward, ended = row
            rewards.append(reward)
            number = END if ended else look_up(label)
            if number is None:
                number = novel.get(label)
            if ended is None or (ended and ended != 1):
                raise ValueError
        except (TypeError, ValueError):
            refuse_outcome(row, where())
        successors.append(number_stranger(space, label, novel, where) if number is None else number)
    return np.array(successors), np.array(rewards)


def number_stranger(space: Space, state: Label, novel: Novel, where: Callable[[], str]) -> int:
    """The next free number, for a state that neither `space` nor `novel` holds."""
    if space.closed:
        raise AssumptionError(
            f"A draw at {where()} gave the next state {state!r}, which is not one of the "
            f"states {preview(space.states)}. List it, or use states=None."
        )
    return novel.setdefault(state, space.n_states + len(novel))


def fault_in(row: Any) -> str | None:
    """What keeps `row` from being a `(next_state, reward, terminated)`, if anything does."""
    if not isinstance(row, tuple | list) or len(row) != 3:
        return "return the three values (next_state, reward, terminated)"
    state, reward, ended = row
    if not isinstance(reward, Real | np.bool_):
        return "the reward must be one number"
    if not isinstance(ended, Real | np.bool_) or ended not in (False, True):
        return "terminated must be True or False"
    try:
        hash(state)
    except TypeError:
        return "a state must be hashable: use a tuple for a list or an array"
    return None


def refuse_outcome(row: Any, where: str) -> NoReturn:
    raise InputError(f"A draw at {where} gave {row!r:.200}; {fault_in(row)}.") from None
