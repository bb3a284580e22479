"""Gives the steps of a log their final numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bellcert._errors import AssumptionError, InputError
from bellcert._logs.cells import Cells, Transitions
from bellcert._logs.labels import BLANK, text_of
from bellcert._logs.log import Log
from bellcert._logs.rewards import Rule, pay
from bellcert._logs.starts import late_beginnings, recorded_resets
from bellcert._logs.steps import Endings, Outline
from bellcert._logs.trace import Trace
from bellcert._space import Labels, Space, preview
from bellcert._tally import Tally
from bellcert._types import END, Bools, Ints, Label

Offered = Mapping[Any, Labels] | Callable[[Any], Labels]


def assemble(
    cells: Cells, outline: Outline, endings: Endings, rule: Rule | None, offered: Offered | None
) -> Log:
    """The log of all that `cells` has tallied. `offered` gives each state its own actions."""
    seen = cells.transitions()
    first = np.empty(0, np.int64) if outline.first is None else outline.first
    ending = seen.next_state[seen.terminated & (seen.next_state != BLANK)]
    going = seen.next_state[~seen.terminated]
    states, place = cells.states.arrange(np.concatenate([seen.state, going, first, ending]))

    def marks(*codes: Ints) -> Bools:
        places = place[np.concatenate(codes)]
        return np.bincount(places[places != BLANK], minlength=len(states)) > 0

    terminal = marks(np.flatnonzero(endings.is_terminal(np.arange(len(cells.states)))))
    ended_in = marks(ending) & ~marks(going)
    seen = seen._replace(state=place[seen.state], next_state=place[seen.next_state])
    space, pair = _pairs(cells, seen, states, terminal, offered)
    successor = np.where(seen.terminated, END, seen.next_state)
    rewards = seen.rewards
    if rule is not None:
        left, taken = (labels[pair].tolist() for labels in space.pair_labels)
        entered = np.fromiter([*states, None], object, len(states) + 1)[seen.next_state]
        rewards = [pay(rule, zip(left, taken, entered.tolist(), strict=True))]
    tally = Tally.of_cells(pair, successor, seen.steps, *rewards)
    cells.declared.check(space, tally)

    visited = ~ended_in | marks(first) | (np.bincount(seen.state, minlength=len(states)) > 0)
    first_states = None
    if len(first):
        first = place[first]
        doubt = recorded_resets(space, first, tally, ended_in)
        if doubt := doubt or late_beginnings(space, first, outline.began):
            outline = Outline(ordered=outline.ordered, notes=[doubt, *outline.notes])
        else:
            first_states = np.bincount(first, minlength=len(states))
    trace = None
    if outline.ordered:
        episodes = (outline.lengths, outline.terminated)
        trace = Trace(cells.stretches, pair, successor, rewards[0], *episodes)
    return Log(space, cells.declared, tally, visited, trace, first_states, tuple(outline.notes))


def _pairs(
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
