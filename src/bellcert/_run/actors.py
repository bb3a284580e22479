"""Two ways to act in the episodes of one block: ask the user's policy, or follow a table."""

from abc import ABC, abstractmethod
from array import array
from bisect import bisect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from bellcert._errors import AssumptionError
from bellcert._policy import Policy, distribution, entry_at, pairs_taken, refuse_idle
from bellcert._sources.declared import Declared
from bellcert._sources.outcomes import number_stranger, refuse_outcome
from bellcert._sources.source import Novel
from bellcert._space import Space
from bellcert._tally import Tally
from bellcert._types import END, Bools, Floats, Ints, Label

Dice: TypeAlias = Callable[[], float]
Menu: TypeAlias = tuple[list[Any], list[float]]
"""Choices, and the marks that divide the unit interval among them."""


@dataclass(frozen=True)
class Played:
    """The episodes of a block, end to end.

    `rewards` has an entry for each step. The rest have one for each episode: the state that it
    reached last, whether it terminated, and the steps so far at its end. `truncated` counts those
    that the environment cut short.
    """

    rewards: Floats
    lasts: Sequence[Any]
    terminated: Bools
    ends: Ints
    truncated: int


@dataclass(frozen=True)
class Rules:
    """How to act, for all the blocks of one job. `menus` remembers what has been looked up."""

    space: Space
    declared: Declared
    policy: Policy
    staged: bool
    menus: dict[Any, Menu]


class Actor(ABC):
    """`novel` numbers the states that it meets outside the space."""

    def __init__(self, rules: Rules, dice: Dice) -> None:
        self.rules, self.novel = rules, Novel()
        self._menus, self._dice = rules.menus, dice

    @abstractmethod
    def act(self, time: int, state: Any) -> Any:
        """The action at step `time` of an episode."""

    @abstractmethod
    def describe(self, step: int) -> str:
        """Where step number `step` of the block was taken, for a message."""

    @abstractmethod
    def record(self, played: Played) -> tuple[Tally, Ints]:
        """The transitions and the numbers of the first states, checked against the declarations."""


class Asker(Actor):
    """Runs the user's policy at every step, so it may draw its own actions. Records nothing."""

    def act(self, time: int, state: Any) -> Any:
        policy, staged = self.rules.policy, self.rules.staged
        if callable(policy):
            entry = policy(state)
            if not isinstance(entry, Mapping):
                return entry
            actions, marks = _menu(self.rules.space, state, distribution(entry, state))
        else:
            key = (time, state) if staged else state
            if key not in self._menus:
                shares = entry_at(policy, state, time, staged)
                self._menus[key] = _menu(self.rules.space, state, shares)
            actions, marks = self._menus[key]
        return actions[bisect(marks, self._dice())]

    def describe(self, step: int) -> str:
        return "a step of an episode"

    def record(self, played: Played) -> tuple[Tally, Ints]:
        declared, rewards = self.rules.declared, played.rewards
        for reward in (rewards.min(), rewards.max()):
            declared.check_reward(float(reward), self.describe(0))
        if played.terminated.any() and not declared.terminates:
            raise AssumptionError(
                "An episode terminated, although terminates=False. Drop that declaration."
            )
        return Tally.empty(), np.empty(0, np.int64)


class Follower(Actor):
    """Follows `behaviour`, a probability for each pair, and acts as `elsewhere` says beyond it."""

    def __init__(self, rules: Rules, dice: Dice, behaviour: Floats, elsewhere: str) -> None:
        super().__init__(rules, dice)
        self._behaviour, self._elsewhere = behaviour, elsewhere
        self._staged = len(behaviour) > 1
        self._pairs = array("q")
        self._novel_menus: dict[Any, Menu] = {}
        self._novel_first_pair = [rules.space.n_pairs]

    def act(self, time: int, state: Any) -> Any:
        key = (time, state) if self._staged else state
        try:
            menu = self._menus.get(key) or self._novel_menus.get(key)
        except TypeError:
            menu = None
        choices, marks = menu or self._learn(time, state, key)
        pair, action = choices[bisect(marks, self._dice())] if marks else choices[0]
        self._pairs.append(pair)
        return action

    def describe(self, step: int) -> str:
        if not self._pairs:
            return "a reset"
        return self.rules.space.extended(list(self.novel)).describe(self._pairs[step])

    def record(self, played: Played) -> tuple[Tally, Ints]:
        finals = played.ends - 1
        lasts = zip(played.lasts, played.terminated.tolist(), finals.tolist(), strict=True)
        reached = [END if ended else self._number(state, step) for state, ended, step in lasts]
        space, pairs = self.rules.space.extended(list(self.novel)), np.array(self._pairs)
        states = space.pair_state[pairs]
        successors = np.roll(states, -1)  # within an episode, a step leads to the next one's state
        successors[finals] = reached
        tally = Tally.of_rows(pairs, successors, played.rewards)
        self.rules.declared.check(space, tally)
        return tally, states[np.append(0, played.ends[:-1])]

    def _number(self, state: Any, step: int) -> int:
        """The number of `state`, to which step number `step` led."""
        space = self.rules.space
        try:
            number = space.index.get(state, self.novel.get(state))
        except TypeError:
            refuse_outcome((state, 0, False), self.describe(step))
        if number is None:
            number = number_stranger(space, state, self.novel, lambda: self.describe(step))
            self._novel_first_pair.append(self._novel_first_pair[-1] + len(space.offered(state)))
        return number

    def _learn(self, time: int, state: Any, key: Any) -> Menu:
        space, number = self.rules.space, self._number(state, -1)
        if number < space.n_states:
            weights, pairs = self._behaviour[time % len(self._behaviour)], space.pairs_of(number)
            shares = {(z, action): weights[z] for action, z in pairs.items() if weights[z]}
            self._menus[key] = menu = _menu(space, state, shares)
        else:
            first = self._novel_first_pair[number - space.n_states]
            pairs = {action: z for z, action in enumerate(space.offered(state), first)}
            wanted = self._improvise(time, state, list(pairs))
            choices = zip(pairs_taken(wanted, pairs, state), wanted, strict=True)
            shares = dict(zip(choices, wanted.values(), strict=True))
            self._novel_menus[key] = menu = _menu(space, state, shares)
        return menu

    def _improvise(self, time: int, state: Label, actions: list[Label]) -> dict[Label, float]:
        if self._elsewhere == "policy" and self.rules.policy is not None and actions:
            return entry_at(self.rules.policy, state, time, self.rules.staged)
        taken = actions if self._elsewhere == "uniform" else actions[:1]
        return {action: 1 / len(taken) for action in taken}


def _menu(space: Space, state: Any, shares: Mapping[Any, float]) -> Menu:
    if not shares:
        refuse_idle(space, state)
    return list(shares), list(accumulate(map(float, shares.values())))[:-1]
