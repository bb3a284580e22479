"""Decides which actions each state of a log has."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bellcert._errors import AssumptionError, InputError
from bellcert._logs.cells import Cells, Transitions
from bellcert._logs.labels import text_of
from bellcert._space import Labels, Space, preview
from bellcert._types import Bools, Ints, Label

Offered = Mapping[Any, Labels] | Callable[[Any], Labels]


def find_pairs(
    cells: Cells,
    seen: Transitions,
    states: Sequence[Label],
    terminal: Bools,
    offered: Offered | None,
) -> tuple[Space, Ints]:
    """The space, and each cell's pair in it.

    A state has every action unless it is declared not to, so that an untried pair widens the
    bounds.
    """
    actions: list[Label] = [None]
    action = seen.action
    if len(cells.actions):
        actions, place = cells.actions.arrange(seen.action)
        action = place[seen.action]
    if offered is None:
        pair_state = np.repeat(np.flatnonzero(~terminal), len(actions))
        pair_action = np.tile(np.arange(len(actions)), np.count_nonzero(~terminal))
        space = Space(states, actions, pair_state, pair_action, cells.states.closed)
        return space, space.first_pair[seen.state] + action
    ended = {states[state] for state in np.flatnonzero(terminal).tolist()}
    space = replace(Space.of(states, _ActionsAt(offered, ended)), closed=cells.states.closed)
    keys, which = np.unique(seen.state * len(actions) + action, return_inverse=True)
    pairs = [_find_pair(space, key // len(actions), actions[key % len(actions)]) for key in keys]
    return space, np.array(pairs)[which]


class _ActionsAt:
    """The user's actions of a state, which a mapping knows by its text. None in a terminal one."""

    def __init__(self, offered: Offered, terminal: set[Label]) -> None:
        self._terminal = terminal
        self._offered = offered if callable(offered) else {text_of(s): offered[s] for s in offered}

    def __call__(self, state: Label) -> Labels:
        if state in self._terminal:
            return []
        offered = self._offered
        try:
            return offered(state) if callable(offered) else offered[text_of(state)]
        except KeyError as error:
            raise InputError(
                f"actions= has no entry for state {state!r}. Add one or, if entering it ends the "
                "episode, list it in terminal_states=."
            ) from error


def _find_pair(space: Space, state: int, action: Label) -> int:
    pairs = space.pairs_of(state)
    for own, pair in pairs.items():
        if text_of(own) == text_of(action):
            return pair
    raise AssumptionError(
        f"The log takes action {action!r} in state {space.states[state]!r}, but actions= gives "
        f"that state only {preview(list(pairs))}. Add it there."
    )
