"""The local certificate: Theorem 2 of docs/guarantees.md. It trusts no solver."""

import numpy as np

from bellcert._certificates.evidence import Backup, Evidence
from bellcert._problem import Problem
from bellcert._table import best_pairs, expect, greedy
from bellcert._types import SIGNS, UPPER, Floats, Ints


def certify(
    evidence: Evidence, side: int, guess: Floats, known: Floats
) -> tuple[Floats, Floats, Backup]:
    """Ceilings of V and Q from any finite `guess`, and the backup of that guess.

    `known` is a ceiling that is already certified.
    """
    problem = evidence.problem
    backup = evidence.backup(guess, side)
    ceiling = repaired(guess, image(problem, backup.ceiling, side), known, evidence.gamma)
    if not np.isfinite(ceiling).all():
        return ceiling, np.full_like(backup.mean, np.inf), backup
    q = (evidence.backup(ceiling, side) if (ceiling > guess).any() else backup).ceiling
    return np.minimum(ceiling, image(problem, q, side)), q, backup


def repaired(guess: Floats, mapped: Floats, known: Floats, gamma: float) -> Floats:
    """The ceiling that follows from `guess` and its image `mapped` under a bounding operator."""
    excess = np.max(mapped - guess, where=~(guess >= known), initial=-np.inf)
    if excess < 0:
        return np.minimum(guess, known)
    if gamma < 1 and excess < np.inf:
        return np.minimum(guess + excess / (1 - gamma), known)
    return known


def certify_stages(evidence: Evidence, side: int) -> tuple[Floats, list[tuple[Floats, Backup]]]:
    """With a horizon: a ceiling of the first stage's values, and each stage's input and backup."""
    problem = evidence.problem
    ceiling: Floats = np.zeros(problem.space.n_states)
    backups = []
    for step in reversed(range(problem.returns.horizon or 0)):
        backups.append((ceiling, evidence.backup(ceiling, side, step)))
        ceiling = image(problem, backups[-1][1].ceiling, side, step)
        ceiling[problem.live] = np.minimum(
            ceiling[problem.live], problem.returns.limits(step)[side]
        )
    return ceiling, backups[::-1]


def image(problem: Problem, q: Floats, side: int, step: int = 0) -> Floats:
    """Ceilings of the state values, from the ceilings `q` of the action values."""
    policy, leader = choices(problem, q, side, step)
    return shared_in_loops(expect(problem.space, policy, q), leader)


def shared_in_loops(values: Floats, leader: Ints | None) -> Floats:
    """`values`, with every state of a free loop given that of its leader."""
    return values if leader is None else np.where(leader < 0, values, values[leader])


def choices(problem: Problem, q: Floats, side: int, step: int = 0) -> tuple[Floats, Ints | None]:
    """The policy that turns `q` into state values, and each free loop's leader.

    All states of a declared free loop share one value: 0 for staying, or that of the best way out.
    The leader is the state that has this way out; it is −1 outside the loops.
    """
    space, policy = problem.space, problem.policy_at(step)
    if policy is not None:
        return policy, None
    if side != UPPER or problem.free_loops is None:
        return greedy(space, SIGNS[side] * q), None
    loop, inside = problem.free_loops
    useless = inside | ((loop >= 0)[space.pair_state] & (q < 0))
    exits = np.where(useless, -np.inf, q)
    order = np.argsort(exits[best_pairs(space, exits)], kind="stable")
    leaders = np.full(space.n_states + 1, -1)
    leaders[loop[order]] = order  # the last, and so the best, of each loop stays
    return greedy(space, exits) * ~useless, np.where(loop < 0, -1, leaders[loop])
