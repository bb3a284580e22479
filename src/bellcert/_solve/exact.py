"""Exact values of a known table."""

import numpy as np

from bellcert._errors import InputError
from bellcert._policy import refuse_idle
from bellcert._solve.graph import loops, trapped
from bellcert._solve.linear import Resolvent
from bellcert._solve.planner import solve_stages, solve_table
from bellcert._space import preview
from bellcert._table import Table, best_pairs, deterministic, expect
from bellcert._types import END, Floats, Ints


def solve_exactly(
    table: Table, gamma: float, policy: Floats | None, horizon: int | None
) -> tuple[Floats, Floats, list[Ints]]:
    """Values, action values, and the best pair of each state at each stage."""
    if policy is not None:
        _require_defined(table, policy)
    if horizon is not None:
        return solve_stages(table, gamma, policy, horizon)
    values, q = solve_table(table, gamma, None if policy is None else policy[0])
    chosen = best_pairs(table.space, q)
    if gamma == 1:
        values = _total(table, deterministic(table.space, chosen) if policy is None else policy[0])
        q = table.mean_reward + table.transition @ values
    return values, q, [chosen]


def _require_defined(table: Table, policy: Floats) -> None:
    space = table.space
    idle = np.bincount(space.pair_state, policy.max(axis=0), space.n_states) == 0
    entered = (
        (policy.max(axis=0) > 0)[table.pair] & (table.successor != END) & idle[table.successor]
    )
    if entered.any():
        refuse_idle(space, space.states[table.successor[entered.argmax()]])


def _total(table: Table, policy: Floats) -> Floats:
    """Undiscounted values. A loop that is never left is worth 0, if it pays nothing."""
    space = table.space
    stuck = trapped(table, policy > 0)
    # With the policy's actions merged into one, a loop is a class that the chain never leaves.
    loop, inside = loops(table, (policy > 0) & stuck[space.pair_state])
    leaky = loop[space.pair_state[(policy > 0) & ~inside]]
    recurrent = (loop >= 0) & ~np.isin(loop, leaky)
    reward = expect(space, policy, table.mean_reward)
    if reward[recurrent].any():
        states = [
            space.states[state] for state in np.flatnonzero(recurrent & (reward != 0)).tolist()
        ]
        raise InputError(
            f"At gamma=1 the total is not finite: the states {preview(states)} are paid for ever. "
            "Use gamma < 1 or a horizon."
        )
    resolvent = Resolvent(table.chain(policy * ~recurrent[space.pair_state], 1.0))
    return resolvent.solve(reward, accuracy=1e-13)
