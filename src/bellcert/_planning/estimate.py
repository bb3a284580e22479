"""Plug-in estimates, and the policies that are picked from them."""

import numpy as np

from bellcert._certificates.evidence import Evidence
from bellcert._solve.planner import solve_stages, solve_table
from bellcert._table import aggregate, best_pairs
from bellcert._types import LOWER, UPPER, Floats, Ints


def midpoints(ceilings: Floats) -> Floats:
    """The middle of each interval; its finite end, or 0, if it is unbounded."""
    upper, lower = ceilings[UPPER], -ceilings[LOWER]
    upper = np.where(np.isfinite(upper), upper, np.where(np.isfinite(lower), lower, 0))
    return np.asarray((upper + np.where(np.isfinite(lower), lower, upper)) / 2)


def plug_in(evidence: Evidence, values: Floats, q: Floats, guess: Floats) -> tuple[Floats, Floats]:
    """The values and action values of the tally's model, within the ceilings `values`."""
    policy, returns = evidence.problem.policy_at(0), evidence.problem.returns
    undrawn = midpoints(q)
    if policy is None:  # an action is not chosen on hope alone
        undrawn = np.where(np.isfinite(q[LOWER]), -q[LOWER], undrawn - returns.scale)
    largest = max(returns.scale, float(np.abs(returns.reward_ceilings).max()))
    reward = np.where(evidence.n > 0, evidence.table.mean_reward, undrawn)
    x, q = solve_table(
        evidence.table,
        evidence.gamma,
        policy,
        reward=reward,
        guess=guess if guess.any() else None,
        tolerance=max(1e-14, 1e-7 * (1 - evidence.gamma) * returns.scale / largest),
        rounds=60,
    )
    return np.clip(x, -values[LOWER], values[UPPER]), q


def plug_in_stages(evidence: Evidence) -> tuple[Floats, Floats, Ints]:
    """With a horizon: the first stage's estimates, and the best pairs of every stage."""
    problem = evidence.problem
    x, q, chosen = solve_stages(
        evidence.table, evidence.gamma, problem.policy, problem.returns.horizon or 0
    )
    return x, q, np.array(chosen)


def choose(evidence: Evidence, q: Floats, floor_ceilings: Floats | None = None) -> Ints:
    """The best pair of each state by `q`; or by its lower bound, with `q` breaking ties."""
    space = evidence.problem.space
    if floor_ceilings is not None:
        lower = -floor_ceilings
        q = np.where(lower >= aggregate(space, None, lower)[space.pair_state], q, -np.inf)
    return best_pairs(space, q)
