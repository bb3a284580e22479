"""Turns what a step returns, in labels, into checked arrays."""

from collections.abc import Sequence
from itertools import repeat
from numbers import Real
from operator import itemgetter
from typing import Any

import numpy as np

from bellcert._errors import AssumptionError, InputError
from bellcert._sources.source import Novel, Stepper
from bellcert._space import Space, preview
from bellcert._types import END, Floats, Ints

_UNKNOWN = -2


def sample_by_steps(
    step: Stepper, space: Space, pairs: Ints, rng: np.random.Generator, novel: Novel
) -> tuple[Ints, Floats]:
    """Call `step` once at each entry of `pairs`."""
    states, actions = (labels[pairs].tolist() for labels in space.pair_labels)
    rows = [step(state, action, rng) for state, action in zip(states, actions, strict=True)]
    return encode_outcomes(space, pairs, rows, novel)


def encode_outcomes(
    space: Space, pairs: Ints, rows: Sequence[Sequence[Any]], novel: Novel
) -> tuple[Ints, Floats]:
    """Next states and rewards of the `(next_state, reward, terminated)` rows drawn at `pairs`."""
    size = len(rows)
    try:
        flags = list(map(itemgetter(2), rows))
        if set(map(len, rows)) - {3} or set(flags) - {False, True}:
            raise ValueError
        rewards = np.fromiter(map(float, map(itemgetter(1), rows)), float, size)
        labels = map(itemgetter(0), rows)
        successors = np.fromiter(map(space.index.get, labels, repeat(_UNKNOWN)), np.int64, size)
    except (TypeError, ValueError, LookupError):
        for pair, row in zip(pairs, rows, strict=True):
            require_outcome(row, space.describe(pair))
        raise
    if any(flags):
        successors[np.fromiter(flags, bool, size)] = END
    for position in np.flatnonzero(successors == _UNKNOWN).tolist():
        label = rows[position][0]
        if space.closed:
            raise AssumptionError(
                f"A draw at {space.describe(pairs[position])} gave the next state {label!r}, which "
                f"is not one of the states {preview(space.states)}. List it, or use states=None."
            )
        successors[position] = novel.setdefault(label, space.n_states + len(novel))
    return successors, rewards


def require_outcome(row: Any, where: str) -> None:
    """Raise an error that says what is wrong with `row`, if it is not an outcome."""
    if not isinstance(row, tuple | list) or len(row) != 3:
        fault = "return the three values (next_state, reward, terminated)"
    elif not isinstance(row[1], Real | np.bool_):
        fault = "the reward, which comes second, must be one number"
    elif np.ndim(row[2]) or isinstance(row[2], np.ndarray) or row[2] not in (False, True):
        fault = "terminated, which comes third, must be True or False"
    else:
        try:
            hash(row[0])
        except TypeError:
            fault = "the next state must be hashable: use a tuple for a list or an array"
        else:
            return
    raise InputError(f"A draw at {where} gave {row!r:.200}; {fault}.") from None
