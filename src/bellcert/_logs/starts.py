"""Looks for signs that the first rows of a log's episodes are not draws of the start."""

import numpy as np

from bellcert._logs.markov import excess_in_first_ranks
from bellcert._space import Space, preview
from bellcert._tally import Tally
from bellcert._types import END, Bools, Floats, Ints

_WITHOUT = "So neither the start distribution nor returns are used; start= sets a target."


def late_beginnings(space: Space, first: Ints, began: Floats | None) -> str | None:
    """A note, if where an episode begins depends on whether it is among the earliest."""
    if began is None:
        return None
    # The earliest episode, then about the earliest 4, 16, 64, …, each with all that tie with it.
    sizes = 4 ** np.arange(len(began).bit_length() // 2)
    rank = np.searchsorted(np.unique(np.partition(began, sizes - 1)[sizes - 1]), began)
    if (found := excess_in_first_ranks(rank, first)) is None:
        return None
    early, there = rank <= found[0], first == found[1]
    return (
        f"Of the earliest {early.sum():,} episodes, {there[early].sum():,} begin in state "
        f"{space.states[found[1]]!r}; of the other {(~early).sum():,}, {there[~early].sum():,} do. "
        "Some may have lost their first rows, as under a filter by date, or the start changes "
        f"with time. {_WITHOUT}"
    )


def recorded_resets(space: Space, first: Ints, tally: Tally, ended_in: Bools) -> str | None:
    """A note, if most episodes begin with an unpaid step out of a state that only ends others.

    `ended_in` marks the states that are entered on termination, and in no other way.
    """
    real = (tally.low != 0) | (tally.high != 0) | (tally.successor == END)
    suspects = ended_in & (np.bincount(space.pair_state[tally.pair], real, space.n_states) == 0)
    suspects &= np.diff(space.first_pair) > 0
    if not 1 / 2 < suspects[first].mean() < 1:
        return None
    named = preview([space.states[state] for state in np.flatnonzero(suspects).tolist()])
    return (
        f"Most episodes begin in the states {named}, where others end, with a step that pays "
        "nothing. That is how a vector environment's automatic reset looks: remove those rows, or "
        f"pass these as terminal_states= with after_terminal='drop'. {_WITHOUT}"
    )
