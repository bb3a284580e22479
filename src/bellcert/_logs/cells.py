"""Tallies steps in the codes of a log, whose states and actions are known only at its end."""

from typing import NamedTuple

import numpy as np

from bellcert._errors import MAX_PAIRS, MAX_SAMPLES, AssumptionError, InputError, require_within
from bellcert._logs.labels import BLANK, Vocabulary
from bellcert._logs.rows import Rows
from bellcert._logs.trace import Stretch
from bellcert._moments import Moments
from bellcert._numbering import Numbering
from bellcert._sources.declared import Declared
from bellcert._tally import packed, pair_of, require_few_cells, successor_of
from bellcert._types import Bools, Floats, Ints


class Transitions(NamedTuple):
    """What each cell stands for, in codes, with its steps and the moments of their rewards."""

    state: Ints
    action: Ints
    next_state: Ints
    terminated: Bools
    steps: Ints
    rewards: list[Floats]


class Cells:
    """Moments keyed by pair and outcome, where pair = state × width + action, for a width that
    grows with the actions.

    Outcomes keep the next state even on termination, since `rewards` may depend on it.
    `stretches` holds the steps that were added in order.
    """

    def __init__(self, states: Vocabulary, actions: Vocabulary, declared: Declared) -> None:
        self.states, self.actions, self.declared = states, actions, declared
        self.stretches: list[Stretch] = []
        self._moments, self._width, self._total = Moments(), 1, 0.0

    def add(self, steps: Rows) -> Ints:
        """Returns the cell of each step. Cells are numbered in order of arrival."""
        self._check(steps)
        self._widen()
        if "count" in steps:
            self._total += steps["count"].sum(dtype=float)
            require_within(int(self._total), MAX_SAMPLES, "steps", "check the counts")
            steps.keep(steps["count"] > 0)
        pair = steps["state"].astype(np.int32, copy=False) * self._width
        if "action" in steps:
            pair += steps["action"]
        entered = steps["next_state"].astype(np.int32, copy=False) - BLANK
        reward = steps["reward"] if "reward" in steps else np.zeros(len(steps))
        keys = packed(pair, 2 * entered + steps["terminated"])
        cells = self._moments.add(keys, reward, steps.arrays.get("count"))
        require_few_cells(len(self._moments.numbering.keys))
        return cells

    def add_in_order(self, steps: Rows) -> None:
        """Add whole runs of steps."""
        self.stretches.append(Stretch.of(self.add(steps), steps))

    def transitions(self) -> Transitions:
        keys = self._moments.numbering.keys
        if not len(keys):
            raise InputError(
                "The log holds no step. Without a next_state column, a step takes two rows of "
                "the same episode."
            )
        state, action = np.divmod(pair_of(keys), self._width)
        entered, terminated = np.divmod(successor_of(keys), 2)
        count, *rewards = self._moments.columns(np.arange(len(keys)))
        steps = count.astype(np.int64)
        return Transitions(state, action, entered + BLANK, terminated == 1, steps, rewards)

    def _widen(self) -> None:
        before, self._width = self._width, max(len(self.actions), 1)
        pairs = len(self.states) * self._width
        require_within(pairs, MAX_PAIRS, "pairs", "merge states or actions")
        if self._width > before:
            keys, self._moments.numbering = self._moments.numbering.keys, Numbering()
            state, action = np.divmod(pair_of(keys), before)
            self._moments.numbering(packed(state * self._width + action, successor_of(keys)))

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
