"""A source and a question, in the paper's terms.

The unknown θ has one *entry* for each state when evaluating (θ = V) and for each pair when
optimising (θ = Q). One of the paper's samples, here a *sweep*, is one draw (R, X′) at every entry
z, and gives the noisy Bellman operator Ĵ(θ)(z) = R + γV(X′), where V(x) = max θ(x, ·).

Two things that the paper lacks reduce to its setting. Termination is a move to one more state,
which is absorbing and pays nothing. A random policy's action is part of the draw.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bellcert._arguments import number
from bellcert._compiled import kernel
from bellcert._errors import InputError
from bellcert._policy import Policy, refuse_idle, tabulate
from bellcert._sources.model import as_generative
from bellcert._sources.source import Generative
from bellcert._space import Space
from bellcert._table import Table
from bellcert._types import END, Bools, Floats, Ints, Range


@dataclass(frozen=True, eq=False)
class Problem:
    """What an estimator is asked to solve.

    Attributes
    ----------
    space
        The source's states, with one pair for each entry of θ.
    entry, weight
        For each pair of the source: the entry that it serves, and its share of that entry's draws.
    r_max
        A bound on the distance of a reward from its entry's mean.
    """

    source: Generative
    gamma: float
    optimizing: bool
    space: Space
    entry: Ints
    weight: Floats
    r_max: float

    @staticmethod
    def of(source: Any, policy: Policy, gamma: float, *, optimizing: bool) -> "Problem":
        source = as_generative(source)
        if number(gamma, "gamma", 0, 1) == 1:
            raise InputError(
                "EmpIRE's bounds grow with 1/(1 − gamma), so it needs gamma < 1. "
                "For total reward, use bellcert.evaluate or bellcert.optimize."
            )
        space = source.space
        if not space.closed:
            raise InputError("EmpIRE draws at every state, so list them in states=, not None.")
        entry, weight = np.arange(space.n_pairs), np.ones(space.n_pairs)
        if not optimizing:
            weight = tabulate(policy, space)[0]
            acting = np.unique(space.pair_state[weight > 0])
            entry = np.searchsorted(acting, space.pair_state)
            space = Space(space.states, [None], acting, np.zeros(len(acting), np.int64))
        if not space.n_pairs:
            raise InputError("No state has an action to take; give at least one an action.")
        low, high = source.declared.reward_range
        fixed = source.declared.deterministic_rewards and np.count_nonzero(weight) == space.n_pairs
        r_max = 0.0 if fixed else high - low
        return Problem(source, float(gamma), optimizing, space, entry, weight, r_max)

    @property
    def entries(self) -> int:
        """The length of θ, and the simulator steps in one sweep."""
        return self.space.n_pairs

    @cached_property
    def S(self) -> int:
        """The number of states in the paper's union bounds, the end included."""
        return int(self.acting.sum()) + self.source.declared.terminates

    @property
    def D(self) -> int:
        """The number of entries in the paper's union bounds, the end included."""
        return self.entries + self.source.declared.terminates

    @property
    def H(self) -> float:
        """The effective horizon 1/(1 − γ)."""
        return 1 / (1 - self.gamma)

    @cached_property
    def acting(self) -> Bools:
        """The states that have an entry. The others may be entered only on termination."""
        return np.diff(self.space.first_pair) > 0

    @property
    def value_range(self) -> Range:
        """Sure bounds on every value, the end's included."""
        low, high = self.source.declared.reward_range
        if self.source.declared.terminates:
            low, high = min(low, 0.0), max(high, 0.0)
        return low * self.H, high * self.H

    @property
    def noise_bound(self) -> float:
        """A sure bound on |Ĵ(θ*) − θ*| at any entry."""
        low, high = self.value_range
        return self.r_max + self.gamma * (high - low)

    def horizons_squared(self, multiple: float) -> int:
        """`multiple`·H² sweeps, rounded up, but not on account of the rounding of γ."""
        return math.ceil(multiple * self.H**2 * (1 - 1e-12))

    def values(self, theta: Floats) -> Floats:
        """V(x) = max θ(x, ·), then a final 0, so that the next state −1 of an end indexes it."""
        values = np.zeros(self.space.n_states + 1)
        maximise(self.space.first_pair, theta, values)
        return values

    def b(self, theta: Floats, *, centered: bool) -> float:
        """The paper's b(θ) = R_max + γ‖θ‖, or the smaller R_max + γ·span(V)/2.

        The proofs need only that Ĵ(θ)(z) lies in an interval of length 2b, and that b is
        1-Lipschitz. Both forms satisfy this.
        """
        if not centered:
            return self.r_max + self.gamma * float(np.abs(theta).max())
        counted = np.append(self.acting, self.source.declared.terminates)
        return self.r_max + self.gamma * float(np.ptp(self.values(theta)[counted])) / 2

    def induced(self, table: Table) -> Table:
        """A known table of the source, with one row for each entry."""
        kept = self.weight[table.pair] > 0
        pair, successor = table.pair[kept], table.successor[kept]
        self.require_action_at(successor)
        probability = self.weight[pair] * table.probability[kept]
        return Table(self.space, self.entry[pair], successor, probability, table.reward[kept])

    def require_action_at(self, successor: Ints) -> None:
        stranded = (successor != END) & ~self.acting[successor]
        if stranded.any():
            refuse_idle(self.source.space, self.space.states[successor[stranded.argmax()]])


@kernel
def maximise(first_pair: Ints, theta: Floats, values: Floats) -> None:
    """Write max θ(x, ·) into `values` at every state x that has an entry."""
    for state in range(len(first_pair) - 1):
        first, last = first_pair[state], first_pair[state + 1]
        if first < last:
            best = theta[first]
            for entry in range(first + 1, last):
                best = max(best, theta[entry])
            values[state] = best
