"""Gives the steps of a log their final numbers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bellcert._logs.cells import Cells, Transitions
from bellcert._logs.labels import BLANK
from bellcert._logs.log import Log
from bellcert._logs.rewards import Rule, pay
from bellcert._logs.steps import Endings, Outline
from bellcert._logs.trace import Trace
from bellcert._space import Space
from bellcert._types import END, Bools, Ints, Label


def assemble(cells: Cells, outline: Outline, endings: Endings, rule: Rule | None) -> Log:
    """The log of all that `cells` has tallied."""
    seen, tally = cells.transitions(), cells.tally()
    first = np.empty(0, np.int64) if outline.first is None else outline.first
    space, place, action, visited = _space(cells, seen, first, endings)
    state, entered = place[seen.state], place[seen.next_state]
    pair = space.first_pair[state] + action
    successor = np.where(seen.terminated, END, entered)
    if rule is not None:
        labels = ((space.states, state), (space.actions, action), (space.states, entered))
        paid = pay(rule, zip(*(_labels(*column) for column in labels), strict=True))
        tally = replace(tally, mean=paid, low=paid, high=paid)

    trace = None
    if outline.ordered:
        stretches = cells.take_stretches()
        trace = Trace(stretches, pair, successor, tally.mean, outline.lengths, outline.terminated)
    tally = tally.renumbered(pair, successor)
    cells.declared.check(space, tally)
    first_states = np.bincount(place[first], minlength=space.n_states) if len(first) else None
    return Log(space, cells.declared, tally, visited, trace, first_states, tuple(outline.notes))


def _space(
    cells: Cells, seen: Transitions, first: Ints, endings: Endings
) -> tuple[Space, Ints, Ints, Bools]:
    """The space, the place in it of each state's code, each cell's action, and the states that
    are not entered only on termination.

    Every state has every action, so that a pair with no data widens the bounds, unless it is
    declared terminal.
    """
    going = np.concatenate([seen.state, seen.next_state[~seen.terminated], first])
    ending = seen.next_state[seen.terminated & (seen.next_state != BLANK)]
    states, place = cells.states.arrange(np.concatenate([going, ending]))
    visited = np.ones(len(states), bool)
    visited[place[ending]] = False
    visited[place[going]] = True
    live = np.ones(len(states), bool)
    terminal = place[np.flatnonzero(endings.is_terminal(np.arange(len(cells.states))))]
    live[terminal[terminal != BLANK]] = False

    actions: list[Label] = [None]
    action = seen.action
    if len(cells.actions):
        actions, action_place = cells.actions.arrange(seen.action)
        action = action_place[seen.action]
    pair_state = np.repeat(np.flatnonzero(live), len(actions))
    pair_action = np.tile(np.arange(len(actions)), np.count_nonzero(live))
    return (
        Space(states, actions, pair_state, pair_action, cells.states.closed),
        place,
        action,
        visited,
    )


def _labels(labels: Sequence[Label], numbers: Ints) -> list[Label]:
    """With None for BLANK."""
    table = np.fromiter([*labels, None], object, len(labels) + 1)
    return list(table[numbers])
