"""Tallies steps in the codes of a log, whose states and actions are known only at its end."""

from typing import NamedTuple

import numpy as np

from bellcert._compiled import kernel
from bellcert._errors import MAX_PAIRS, MAX_SAMPLES, AssumptionError, InputError, require_within
from bellcert._logs.labels import BLANK, Vocabulary
from bellcert._logs.rows import Rows
from bellcert._sources.declared import Declared
from bellcert._space import pointer
from bellcert._tally import Tally
from bellcert._types import Bools, Ints


class Transitions(NamedTuple):
    """What each cell of a tally stands for, in codes."""

    state: Ints
    action: Ints
    next_state: Ints
    terminated: Bools


class Cells:
    """A tally whose pair is state × width + action, for a width that grows with the actions.

    Its outcomes keep the next state even on termination, since `rewards` may depend on it.
    """

    def __init__(self, states: Vocabulary, actions: Vocabulary, declared: Declared) -> None:
        self.states, self.actions, self.declared = states, actions, declared
        self._width = 1
        self._tallies: list[Tally] = []
        self._total = 0.0

    def add(self, steps: Rows) -> None:
        self._check(steps)
        self._widen()
        reward = steps["reward"] if "reward" in steps else np.zeros(len(steps))
        if "count" in steps:
            self._total += steps["count"].sum(dtype=float)
            require_within(int(self._total), MAX_SAMPLES, "steps", "check the counts")
            self._tallies.append(Tally.of_cells(*self._keys(steps), steps["count"], reward))
        else:
            self._tallies.append(Tally.of_rows(*self._keys(steps), reward))
        if sum(map(len, self._tallies)) > 4 * len(self._tallies[0]):  # so merging stays linear
            self.tally()

    def tally(self) -> Tally:
        self._tallies = [Tally.merge(self._tallies)]
        return self._tallies[0]

    def transitions(self) -> Transitions:
        tally = self.tally()
        if not len(tally):
            raise InputError(
                "The log holds no step. Without a next_state column, a step takes two rows of "
                "the same episode."
            )
        state, action = np.divmod(tally.pair, self._width)
        entered, terminated = np.divmod(tally.successor, 2)
        return Transitions(state, action, entered + BLANK, terminated == 1)

    def locate(self, steps: Rows) -> Ints:
        """The cell of each of the steps that were added."""
        tally = self.tally()
        first = pointer(tally.pair, 0)
        return _search(first, tally.successor, *self._keys(steps))

    def _keys(self, steps: Rows) -> tuple[Ints, Ints]:
        pair = steps["state"].astype(np.int32) * self._width
        if "action" in steps:
            pair += steps["action"]
        return pair, 2 * (steps["next_state"].astype(np.int32) - BLANK) + steps["terminated"]

    def _widen(self) -> None:
        width = max(len(self.actions), 1)
        require_within(len(self.states) * width, MAX_PAIRS, "pairs", "merge states or actions")
        if width > self._width:
            tally = self.tally()
            state, action = np.divmod(tally.pair, self._width)
            self._tallies = [tally.renumbered(state * width + action, tally.successor)]
            self._width = width

    def _check(self, steps: Rows) -> None:
        if "action" in steps:
            steps.refuse(steps["action"] == BLANK, "has no action. Fill it in")
        if not self.declared.terminates:
            complaint = "ends its episode, although terminates=False. Drop that declaration"
            steps.refuse(steps["terminated"], complaint, AssumptionError)
        if "reward" in steps:
            reward, (low, high) = steps["reward"], self.declared.reward_range
            steps.refuse(np.isnan(reward), "has no reward. Fill it in, with 0 if nothing was paid")
            if (outside := (reward < low) | (reward > high)).any():
                paid = f"has the reward {float(reward[outside.argmax()])!r}"
                complaint = f"{paid}, outside reward_range=({low!r}, {high!r}). Widen the range"
                steps.refuse(outside, complaint, AssumptionError)


@kernel
def _search(first: Ints, outcomes: Ints, pair: Ints, outcome: Ints) -> Ints:
    cell = np.empty(len(pair), np.int32)
    for row in range(len(pair)):
        start, stop = first[pair[row]], first[pair[row] + 1]
        cell[row] = start + np.searchsorted(outcomes[start:stop], outcome[row])
    return cell
