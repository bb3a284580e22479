"""Tallies steps in the codes of a log, whose states and actions are known only at its end."""

from typing import NamedTuple

import numpy as np

from bellcert._errors import MAX_PAIRS, MAX_SAMPLES, AssumptionError, InputError, require_within
from bellcert._logs.labels import BLANK, Vocabulary
from bellcert._logs.rows import Rows, narrowed
from bellcert._logs.trace import Stretch
from bellcert._sources.declared import Declared
from bellcert._tally import Tally, packed, pair_of, successor_of
from bellcert._types import Bools, Floats, Ints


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
        self._stretches: list[tuple[Stretch, Ints, int]] = []  # with their keys and width
        self._total = 0.0

    def add(self, steps: Rows) -> None:
        pair, outcome, reward = self._admit(steps)
        if "count" in steps:
            self._total += steps["count"].sum(dtype=float)
            require_within(int(self._total), MAX_SAMPLES, "steps", "check the counts")
            self._gather(Tally.of_cells(pair, outcome, steps["count"], reward))
        else:
            self._gather(Tally.of_rows(pair, outcome, reward))

    def add_in_order(self, steps: Rows) -> None:
        """Add whole runs of steps, and remember their order."""
        tally, keys, places = Tally.of_traced_rows(*self._admit(steps))
        self._gather(tally)
        self._stretches.append((Stretch.of(places, steps), keys.copy(), self._width))

    def take_stretches(self) -> list[Stretch]:
        """The steps that were added in order, each by its cell in the whole tally."""
        whole, stretches = self.tally().key, []
        while self._stretches:
            stretch, keys, width = self._stretches.pop()
            keys = packed(self._widened(pair_of(keys), width), successor_of(keys))
            cell = narrowed(np.searchsorted(whole, keys))
            stretches.append(stretch._replace(cell=cell[stretch.cell]))
        return stretches[::-1]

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

    def _admit(self, steps: Rows) -> tuple[Ints, Ints, Floats]:
        """The pair, outcome and reward of each of the steps, if they are all valid."""
        self._check(steps)
        self._widen()
        pair = steps["state"].astype(np.int32, copy=False) * self._width
        if "action" in steps:
            pair += steps["action"]
        entered = steps["next_state"].astype(np.int32, copy=False) - BLANK
        reward = steps["reward"] if "reward" in steps else np.zeros(len(steps))
        return pair, 2 * entered + steps["terminated"], reward

    def _gather(self, tally: Tally) -> None:
        self._tallies.append(tally)
        if sum(map(len, self._tallies)) > 4 * len(self._tallies[0]):  # so merging stays linear
            self.tally()

    def _widen(self) -> None:
        before, self._width = self._width, max(len(self.actions), 1)
        pairs = len(self.states) * self._width
        require_within(pairs, MAX_PAIRS, "pairs", "merge states or actions")
        if self._width > before:
            tally = self.tally()
            self._tallies = [tally.renumbered(self._widened(tally.pair, before), tally.successor)]

    def _widened(self, pair: Ints, width: int) -> Ints:
        """Today's numbers of pairs that were numbered at an earlier `width`."""
        state, action = np.divmod(pair, width)
        renumbered: Ints = state * self._width + action
        return renumbered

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
