"""What a tally says about R + γX(S′) at every pair, for any vector X."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bellcert._certificates.bonus import bonus
from bellcert._compiled import kernel
from bellcert._problem import Problem
from bellcert._table import Table
from bellcert._tally import Tally
from bellcert._types import END, SIGNS, Floats, Ints

_ULP = 2.0**-52


class Backup(NamedTuple):
    """One side's view of each pair at a vector X. `mean + bonus` is the ceiling of Q.

    `top_state` is the next state that sets the largest possible draw, or `END` if none does.
    """

    mean: Floats
    var: Floats
    room: Floats
    bonus: Floats
    top_state: Ints

    @property
    def ceiling(self) -> Floats:
        return self.mean + self.bonus


class Evidence:
    """The draws at the covered pairs of `problem`, and the confidence `log_delta` spent on them.

    Every method works on one side: rewards are multiplied by its sign, and so is `x`.
    """

    def __init__(self, problem: Problem, tally: Tally, log_delta: float) -> None:
        self.problem, self.tally = problem, tally
        self.gamma = problem.returns.gamma
        self.table = Table.of_tally(problem.space, tally)
        self.n = tally.draws(problem.space.n_pairs)
        self.level = math.log(2 * (problem.returns.horizon or 1) * self._union()) - log_delta
        self.extremes = (tally.high, -tally.low)
        self._means = (tally.mean, -tally.mean)
        self._within = self.table.average(tally.squares / tally.count)
        self._ulps = _ULP * (64 + np.diff(self.table.pointer))

    def _union(self) -> float:
        """One over the share of δ that every drawn pair is sure to have."""
        if self.problem.space.closed:
            return max(1, int(self.problem.covered.sum()))
        tried = max(1, int(np.count_nonzero(self.n)))
        return 1 / (1 / math.log2(tried + 1) - 1 / math.log2(tried + 2))

    def backup(self, x: Floats, side: int, step: int = 0) -> Backup:
        """The lemma at every pair, for the values `x` that follow step number `step`."""
        mean, var, seen = self.moments(x, side)
        top, top_state = self.top(x, side, step)
        room = top - mean
        return Backup(mean, var, room, self.bonus(var, seen, room) + self.rounding(x), top_state)

    def bonus(self, var: Floats, seen: Floats, room: Floats) -> Floats:
        return bonus(self.n, var, seen, room, self.level, self.problem.returns.scale)

    def rounding(self, x: Floats) -> Floats:
        """A margin for the rounding in one backup of `x`."""
        size = np.abs(x).max(initial=0) + np.abs(self.problem.returns.reward_ceilings).max()
        margin: Floats = self._ulps * size
        return margin

    def moments(self, x: Floats, side: int) -> tuple[Floats, Floats, Floats]:
        """The mean and variance of the draws, and the largest draw minus the mean."""
        table = self.table
        mean, var, seen = _moments(
            table.pointer,
            table.successor,
            table.probability,
            self._means[side],
            self.extremes[side],
            self.gamma * x,
        )
        return mean, var + self._within, seen

    def top(self, x: Floats, side: int, step: int = 0) -> tuple[Floats, Ints]:
        """The largest draw that the declarations allow, seen or not, and the state behind it."""
        problem, returns = self.problem, self.problem.returns
        state = int(np.where(problem.live, x, -np.inf).argmax())
        elsewhere = max(
            0.0 if returns.declared.terminates else -math.inf,
            -math.inf if problem.space.closed else self.undiscovered(side, step),
        )
        best, state = (x[state], state) if x[state] > elsewhere else (elsewhere, END)
        top = self.top_rewards[side] + self.gamma * best
        states = np.full(len(top), state)
        if problem.support is not None and problem.support_table is not None:
            listed = problem.support_table
            rewards = problem.support.low if side else problem.support.high
            draws = SIGNS[side] * rewards + self.gamma * listed.after(x)
            _take_largest(listed.pointer, listed.successor, draws, top, states)
        cap = returns.return_ceilings[side]
        return np.minimum(top, cap), np.where(top < cap, states, END)

    @cached_property
    def rate(self) -> Floats:
        """About the lemma's ℓ/n, for planning. The prior on the bets adds some 4 to the level."""
        settled = self.problem.deterministic & (self.n > 0)
        return np.where(settled, 0.0, (self.level + 4) / np.maximum(self.n, 1))

    def undiscovered(self, side: int, step: int) -> float:
        """A ceiling of the value of any state that is not yet in the space."""
        return float(self.problem.returns.limits(step + 1)[side])

    @cached_property
    def top_rewards(self) -> Floats:
        """Shape (2, D): ceilings of each pair's reward."""
        returns = self.problem.returns
        rewards = np.repeat(returns.reward_ceilings[:, np.newaxis], len(self.n), axis=1)
        if returns.declared.deterministic_rewards:
            rewards[:, self.tally.pair] = self.extremes
        return rewards


@kernel
def _moments(
    pointer: Ints, successor: Ints, share: Floats, reward: Floats, extreme: Floats, future: Floats
) -> tuple[Floats, Floats, Floats]:
    size = len(pointer) - 1
    mean, var, seen = np.zeros(size), np.zeros(size), np.zeros(size)
    for z in range(size):
        centre, spread, largest = 0.0, 0.0, 0.0
        for cell in range(pointer[z], pointer[z + 1]):
            after = 0.0 if successor[cell] == END else future[successor[cell]]
            centre += share[cell] * (reward[cell] + after)
        for cell in range(pointer[z], pointer[z + 1]):
            after = 0.0 if successor[cell] == END else future[successor[cell]]
            spread += share[cell] * (reward[cell] + after - centre) ** 2
            largest = max(largest, extreme[cell] + after - centre)
        mean[z], var[z], seen[z] = centre, spread, largest
    return mean, var, seen


@kernel
def _take_largest(pointer: Ints, successor: Ints, draws: Floats, top: Floats, state: Ints) -> None:
    for z in range(len(top)):
        for cell in range(pointer[z], pointer[z + 1]):
            if cell == pointer[z] or draws[cell] > top[z]:
                top[z], state[z] = draws[cell], successor[cell]
