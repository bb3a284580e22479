"""Gives the steps of a log their final numbers."""

import numpy as np

from bellcert._logs.cells import Cells
from bellcert._logs.labels import BLANK
from bellcert._logs.log import Log
from bellcert._logs.pairs import Offered, find_pairs
from bellcert._logs.rewards import Rule, pay
from bellcert._logs.starts import late_beginnings, recorded_resets
from bellcert._logs.steps import Endings, Outline
from bellcert._logs.trace import Trace
from bellcert._tally import Tally
from bellcert._types import END, Bools, Ints


def assemble(
    cells: Cells, outline: Outline, endings: Endings, rule: Rule | None, offered: Offered | None
) -> Log:
    """The log of all that `cells` has tallied. `offered` gives each state its own actions."""
    seen = cells.transitions()
    first = np.empty(0, np.int64) if outline.first is None else outline.first
    ending = seen.next_state[seen.terminated & (seen.next_state != BLANK)]
    going = seen.next_state[~seen.terminated]
    states, place = cells.states.arrange(np.concatenate([seen.state, going, first, ending]))

    def marks(codes: Ints) -> Bools:
        places = place[codes]
        return np.bincount(places[places != BLANK], minlength=len(states)) > 0

    terminal = marks(np.flatnonzero(endings.is_terminal(np.arange(len(cells.states)))))
    ended_in = marks(ending) & ~marks(going)
    visited = ~ended_in | marks(first) | marks(seen.state)
    seen = seen._replace(state=place[seen.state], next_state=place[seen.next_state])
    space, pair = find_pairs(cells, seen, states, terminal, offered)
    successor = np.where(seen.terminated, END, seen.next_state)
    rewards = seen.rewards
    if rule is not None:
        left, taken = (labels[pair].tolist() for labels in space.pair_labels)
        entered = np.fromiter([*states, None], object, len(states) + 1)[seen.next_state]
        rewards = [pay(rule, zip(left, taken, entered.tolist(), strict=True))]
    tally = Tally.of_cells(pair, successor, seen.steps, *rewards)
    cells.declared.check(space, tally)

    first_states, doubt = None, None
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
    notes = tuple(outline.notes)
    return Log(space, cells.declared, tally, visited, trace, first_states, notes, bool(doubt))
