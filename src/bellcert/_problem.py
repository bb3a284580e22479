"""The value to be bounded, and everything known about it before any draw."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bellcert._errors import InputError
from bellcert._policy import refuse_idle
from bellcert._solve.graph import loops, reachable
from bellcert._sources.declared import Declared
from bellcert._space import Space
from bellcert._table import Table
from bellcert._tally import Tally
from bellcert._types import END, LOWER, SIGNS, Bools, Floats, Ints, Range

_EXTREME = 1e30


@dataclass(frozen=True)
class Returns:
    """How rewards add up, and the sure limits of their sum.

    `sign` is −1 when minimising. Past this point rewards are multiplied by it, so the rest of the
    package only ever maximises.
    """

    gamma: float
    horizon: int | None
    declared: Declared
    return_range: Range = (-math.inf, math.inf)
    sign: float = 1.0

    def __post_init__(self) -> None:
        if self.scale < 1 / _EXTREME or np.abs(self.reward_ceilings).max() > _EXTREME:
            raise InputError(
                f"reward_range={self.declared.reward_range} is past the limits: rewards up to "
                f"{_EXTREME:g}, in a range at least {1 / _EXTREME:g} wide. Rescale them."
            )

    @cached_property
    def reward_ceilings(self) -> Floats:
        return self._ceilings(self.declared.reward_range)

    @cached_property
    def return_ceilings(self) -> Floats:
        return self._ceilings(self.return_range)

    @cached_property
    def scale(self) -> float:
        """The size of a typical reward, which centres the bets."""
        low, high = self.declared.reward_range
        return high - low or abs(high) or 1.0

    @property
    def is_total(self) -> bool:
        """Whether nothing but termination ends the sum."""
        return self.gamma == 1 and self.horizon is None

    def limits(self, step: int = 0) -> Floats:
        """Ceilings of the return from any live state, once `step` steps have been taken."""
        left = math.inf if self.horizon is None else self.horizon - step
        if left == 0:
            return np.zeros(2)
        weight = left if self.gamma == 1 else (1 - self.gamma**left) / (1 - self.gamma)
        # A process that may end can do so at once, which is its best chance if rewards only hurt.
        sums = [
            reward if reward == 0 or (reward < 0 and self.declared.terminates) else reward * weight
            for reward in self.reward_ceilings.tolist()
        ]
        rounding = 1e-15 * (1 if self.gamma == 1 else 1 / (1 - self.gamma))
        return np.asarray(np.minimum(sums * (1 + rounding * np.sign(sums)), self.return_ceilings))

    def _ceilings(self, limits: Range) -> Floats:
        ceilings = np.array([limits[1], -limits[0]], float)
        return ceilings if self.sign > 0 else ceilings[::-1].copy()


@dataclass(frozen=True, eq=False)
class Problem:
    """One value function: that of `policy`, or the optimal one if `policy` is None.

    Attributes
    ----------
    policy
        Shape (1, D), or (horizon, D).
    start
        The start distribution, if it is known and is the target.
    from_resets
        Whether the target is a start distribution that is only sampled.
    all_pairs
        Whether every action value is part of the target.
    support
        The declared outcomes of some pairs, with rewards multiplied by the sign.
    visited
        If given, the only states that count when the target is every state.
    contested
        Whether the policy is to be compared with the actions that it does not take.
    """

    returns: Returns
    space: Space
    policy: Floats | None = None
    start: Floats | None = None
    from_resets: bool = False
    all_pairs: bool = False
    support: Tally | None = None
    visited: Bools | None = None
    contested: bool = False

    @property
    def has_start(self) -> bool:
        return self.from_resets or self.start is not None

    @property
    def by_state(self) -> bool:
        """Whether single states are part of the target."""
        return self.all_pairs or not self.has_start

    def policy_at(self, step: int) -> Floats | None:
        return None if self.policy is None else self.policy[step % len(self.policy)]

    @cached_property
    def live(self) -> Bools:
        """The states with an action. The others are entered only on termination."""
        return np.bincount(self.space.pair_state, self._taken, self.space.n_states) > 0

    @property
    def targeted(self) -> Bools:
        """The states that count when the target is every state."""
        return self.live if self.visited is None else self.live & self.visited

    @cached_property
    def covered(self) -> Bools:
        """The pairs whose draws the certificates use."""
        every_action = self.all_pairs or self.contested
        return self.live[self.space.pair_state] if every_action else self._taken

    @cached_property
    def _taken(self) -> Bools:
        if self.policy is None:
            return np.ones(self.space.n_pairs, bool)
        return np.asarray(self.policy.any(axis=0))

    @cached_property
    def support_table(self) -> Table | None:
        return None if self.support is None else Table.of_tally(self.space, self.support)

    @cached_property
    def deterministic(self) -> Bools:
        """The pairs that the declared support leaves with a single outcome."""
        if self.support is None or self.support_table is None:
            return np.zeros(self.space.n_pairs, bool)
        varied = self.support_table.largest(self.support.high - self.support.low) > 0
        return np.asarray((np.diff(self.support_table.pointer) == 1) & ~varied)

    @cached_property
    def free_loops(self) -> tuple[Ints, Bools] | None:
        """Where the declared support lets an optimiser stay for ever unpaid; see `loops`."""
        optimal_total = self.returns.is_total and self.policy is None
        if self.support is None or self.support_table is None or not optimal_total:
            return None
        paid = (self.support.low != 0) | (self.support.high != 0)
        unpaid = np.bincount(self.support.pair, paid, self.space.n_pairs) == 0
        loop, inside = loops(self.support_table, unpaid)
        return (loop, inside) if inside.any() else None

    @cached_property
    def prior(self) -> Floats:
        """Shape (2, S): ceilings of the values that need no draw."""
        ceilings = np.where(self.live, self.returns.limits()[:, np.newaxis], 0.0)
        if self.support is None or self.support_table is None:
            return ceilings
        unlisted = np.diff(self.support_table.pointer) == 0
        for side, extreme in enumerate((self.support.high, self.support.low)):
            gains = np.bincount(self.support.pair, SIGNS[side] * extreme > 0, len(unlisted)) > 0
            sources = (gains | unlisted) & self.covered
            origins = np.bincount(self.space.pair_state, sources, self.space.n_states) > 0
            barren = ~reachable(self.support_table, self.covered, origins, backwards=True)
            ceilings[side, barren] = np.minimum(ceilings[side, barren], 0)
        if self.free_loops is not None:
            looping = self.free_loops[0] >= 0
            ceilings[LOWER, looping] = np.minimum(ceilings[LOWER, looping], 0)
        return ceilings

    def require_live(self, states: Ints) -> None:
        """Refuse a process that goes on in a state where it has no action."""
        stuck = states[(states != END) & ~self.live[states]] if len(states) else states
        if len(stuck):
            refuse_idle(self.space, self.space.states[stuck[0]])
