"""Policy iteration on a table."""

import numpy as np

from bellcert._solve.linear import Resolvent
from bellcert._table import Table, best_pairs, deterministic, expect, greedy, normalised
from bellcert._types import Floats, Ints

NEARLY_ONE = 1 - 1e-10  # stands in for γ = 1, where a policy that never ends has no value


def solve_table(
    table: Table,
    gamma: float,
    policy: Floats | None = None,
    *,
    reward: Floats | None = None,
    guess: Floats | None = None,
    tolerance: float = 1e-14,
    rounds: int = 10_000,
) -> tuple[Floats, Floats]:
    """The values (S,) and action values (D,) of `policy`, or the optimal ones if it is None.

    `reward` replaces the table's mean rewards, and `guess` is a warm start. The search ends when
    the Bellman residual is within `tolerance` of the largest value, or after `rounds`.
    """
    space = table.space
    gamma = min(gamma, NEARLY_ONE)
    reward = table.mean_reward if reward is None else reward
    values = np.zeros(space.n_states) if guess is None else guess
    # From cold, a uniform policy carries news of distant rewards to every state at once.
    explore = policy is None and guess is None
    current, resolvent, previous = None, None, np.inf
    for _ in range(rounds):
        q = reward + gamma * (table.transition @ values)
        if explore:
            chosen = normalised(space, np.ones(space.n_pairs))
        else:
            chosen = greedy(space, q) if policy is None else policy
        residual = expect(space, chosen, q) - values
        size = float(np.abs(residual).max(initial=0))
        scale = float(np.abs(values).max(initial=0))
        at_rounding_floor = previous <= size <= 1e-12 * scale
        if not explore and (size <= tolerance * scale or at_rounding_floor):
            break
        accuracy = 1e-6
        if resolvent is None or current is None or not np.array_equal(chosen, current):
            accuracy = 1e-2 if policy is None else accuracy  # this policy may not last
            current, resolvent = chosen, Resolvent(table.chain(chosen, gamma))
        values = values + resolvent.solve(residual, accuracy=accuracy)
        explore, previous = False, size
    return values, reward + gamma * (table.transition @ values)


def solve_stages(
    table: Table, gamma: float, policy: Floats | None, horizon: int
) -> tuple[Floats, Floats, list[Ints]]:
    """Backward induction: the first stage's values and action values, and each stage's best pairs.

    `policy` has one row, or one for each stage.
    """
    space = table.space
    values: Floats = np.zeros(space.n_states)
    q, chosen = table.mean_reward, []
    for stage in reversed(range(horizon)):
        q = table.mean_reward + gamma * (table.transition @ values)
        chosen.append(best_pairs(space, q))
        taken = deterministic(space, chosen[-1]) if policy is None else policy[stage % len(policy)]
        values = expect(space, taken, q)
    return values, q, chosen[::-1]
