"""How much of the width each pair is to blame for, and the draws that remove the most of it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bellcert._analysis import Analysis, Pooling
from bellcert._certificates.evidence import Backup, Evidence
from bellcert._certificates.local import choices
from bellcert._compiled import kernel
from bellcert._planning.search import linearised
from bellcert._solve.linear import Resolvent
from bellcert._solve.planner import NEARLY_ONE
from bellcert._space import Space
from bellcert._types import END, LOWER, SIGNS, UPPER, Floats, Ints
from bellcert._tune import T

_LONGEST_STAY = 1 - 1e-6


class Term(NamedTuple):
    """A part of the width: Σ weight·bonus over pairs, where bonus ∝ draws^−elasticity.

    With `level`, the pairs of a state compete: only the largest level + bonus counts.
    """

    weight: Floats
    bonus: Floats
    elasticity: Floats
    level: Floats | None = None

    def scaled(self, factor: float) -> "Term":
        return self._replace(weight=factor * self.weight)

    def blame(self, space: Space, shrink: Floats | float = 1.0) -> Floats:
        """Each pair's part of the width, once its draws are multiplied by 1/shrink."""
        bonus = self.bonus * shrink**self.elasticity
        if self.level is None:
            return self.weight * bonus
        return self.weight * bonus * soft_choice(space, self.level + bonus, bonus)


def soft_choice(space: Space, score: Floats, doubt: Floats) -> Floats:
    """A policy on the best `score` that also backs the pairs within a part of their `doubt`."""
    return _soft_choice(space.first_pair, score, T.temp * doubt)


def focus(analysis: Analysis) -> tuple[Floats, Floats]:
    """How much each state and each pair counts towards the target. The widest count most."""
    problem, known = analysis.problem, analysis.known
    states, pairs = np.zeros(problem.space.n_states), np.zeros(problem.space.n_pairs)
    if not problem.by_state:
        if problem.start is not None:
            return problem.start, pairs
        states[known.resets.successor] = known.resets.count / max(1, known.resets.total)
        return states, pairs
    states = np.nan_to_num(known.values.sum(axis=0) * problem.live, posinf=1e300)
    if problem.all_pairs:
        pairs = np.nan_to_num(np.where(problem.covered, known.q.sum(axis=0), 0), posinf=1e300)
    widest = max(states.max(), pairs.max(), 1e-300)
    states, pairs = (states / widest) ** 8, (pairs / widest) ** 8
    total = states.sum() + pairs.sum() + 1e-300
    return states / total, pairs / total


def local_terms(analysis: Analysis) -> list[Term]:
    """The local certificate's width, as occupancy × bonus on the chain that each side fears."""
    evidence = analysis.evidence
    assert evidence is not None
    states, pairs = focus(analysis)
    terms = []
    for side in analysis.known.budget.sides:
        stages = analysis.views[side]
        if not all(np.isfinite(backup.bonus).all() for _, backup in stages):
            continue
        inflow = states + evidence.gamma * (pairs @ evidence.table.transition)
        if analysis.problem.returns.horizon is None:
            terms += _stationary_terms(evidence, side, *stages[0], inflow, analysis.known.estimate)
        else:
            terms.append(_staged_term(evidence, side, stages, inflow))
        if pairs.any():
            terms.append(_term(evidence, stages[0][1], pairs))
    return terms


def behaviour(evidence: Evidence, side: int, backup: Backup, step: int = 0) -> Floats:
    """The policy whose draws one side depends on: the given one, or the likely best actions."""
    policy = evidence.problem.policy_at(step)
    if policy is not None:
        return policy
    if side == LOWER:
        return soft_choice(evidence.problem.space, -backup.mean, np.abs(backup.bonus) / 4)
    return soft_choice(
        evidence.problem.space, _without_loops(evidence, backup.ceiling), np.abs(backup.bonus)
    )


def _without_loops(evidence: Evidence, score: Floats) -> Floats:
    loops = evidence.problem.free_loops
    return score if loops is None else np.where(loops[1], -1e300, score)


def _term(evidence: Evidence, backup: Backup, weight: Floats) -> Term:
    bonus = np.abs(backup.bonus)
    by_noise = np.sqrt(2 * (evidence.level + 4) * backup.var / np.maximum(evidence.n, 1))
    return Term(weight, bonus, 1 - 0.5 * np.minimum(by_noise / (bonus + 1e-300), 1))


def _stationary_terms(
    evidence: Evidence, side: int, x: Floats, backup: Backup, inflow: Floats, estimate: Floats
) -> list[Term]:
    problem = evidence.problem
    owner, policy = problem.space.pair_state, behaviour(evidence, side, backup)
    leader = choices(problem, backup.ceiling, side)[1]
    chain = Resolvent(linearised(evidence, side, x, backup, _LONGEST_STAY * policy, leader))
    visits = np.abs(chain.solve(inflow, transposed=True, accuracy=1e-4))
    # Unseen outcomes may lead to whichever state looks best, so its close rivals matter too.
    rate = np.minimum((evidence.level + 4) / np.maximum(evidence.n, 1), 1)
    leak = (visits[owner] * policy * rate)[backup.top_state != END].sum()
    if leak > 1e-3 and problem.support is None:
        best = x[problem.live].max()
        heat = (best - (SIGNS[side] * estimate)[problem.live].max()) / 4 + 1e-300
        rivals = (
            np.exp(np.minimum(x - best, 0) / max(heat, 1e-9 * abs(best), 1e-300)) * problem.live
        )
        visits += np.abs(
            chain.solve(min(leak, 1) * rivals / rivals.sum(), transposed=True, accuracy=1e-4)
        )
    visits = np.nan_to_num(visits)
    if problem.policy is None and side == UPPER:
        level = _without_loops(evidence, backup.mean)
        return [_term(evidence, backup, visits[owner])._replace(level=level)]
    return [_term(evidence, backup, visits[owner] * policy)]


def _staged_term(
    evidence: Evidence, side: int, stages: Sequence[tuple[Floats, Backup]], visits: Floats
) -> Term:
    owner = evidence.problem.space.pair_state
    blame = np.zeros(len(owner))
    for step, (x, backup) in enumerate(stages):
        policy = behaviour(evidence, side, backup, step)
        blame += visits[owner] * policy * np.abs(backup.bonus)
        visits = visits @ linearised(evidence, side, x, backup, policy).to_sparse()
    return Term(np.ones(len(owner)), blame, np.full(len(owner), 0.6))


def loss_terms(analysis: Analysis, pooling: Pooling, inflow: Floats) -> list[Term]:
    """The loss, as the doubt of each rival action and of the draws that it is compared with."""
    model, noise, _ = pooling
    evidence, space = model.evidence, model.space
    owner, gamma = space.pair_state, min(evidence.gamma, NEARLY_ONE)
    zeta = noise.zeta.mean(axis=0)
    elasticity = _term(evidence, analysis.views[UPPER][0][1], zeta).elasticity
    own = noise.zeta[UPPER] * (1 - model.policy)
    score = noise.advantage + gamma * (evidence.table.transition @ noise.loss)
    doubt = np.where(model.policy < 1, noise.advantage - model.q + model.x[owner], 0)
    taken = soft_choice(space, score, np.abs(doubt) * T.loss_temp)
    chain = Resolvent(evidence.table.chain(taken, gamma * _LONGEST_STAY))
    visits = np.nan_to_num(np.abs(chain.solve(inflow, transposed=True, accuracy=1e-4)))
    rivals = visits[owner] * taken * (model.policy < 1)
    if model.is_dense:
        shown = np.flatnonzero(rivals > 1e-4 * rivals.max())
        routes = gamma * model.onward[shown] - model.inverse[owner[shown]]
        routes[np.arange(len(shown)), owner[shown]] += model.policy[shown]
        compared = rivals[shown] @ np.abs(routes)
    else:
        compared = model.pull_back((rivals @ model.detour)[:, np.newaxis])[0][:, 0]
        compared += np.bincount(owner, rivals * (1 - model.policy), space.n_states)
    return [
        Term(visits[owner], own, elasticity, score - own),
        Term(np.abs(compared)[owner] * model.policy, zeta, elasticity),
    ]


def fill(evidence: Evidence, terms: Sequence[Term], planned: Floats, size: float) -> Floats:
    """Up to `size` more draws on top of `planned`, given in steps to the pairs that gain most."""
    space, drawn = evidence.problem.space, np.maximum(evidence.n, 1)
    steps = 6 if len(drawn) < 50_000 else 2
    growth, head_start = 6 ** (1 / steps) - 1, (8 + planned.mean() * T.head) / steps
    start, planned = planned, planned.copy()
    for step in range(steps):
        now = np.maximum(planned, 1)
        gain = np.zeros(len(now))
        for term in terms:
            gain += term.blame(space, drawn / now) * term.elasticity / now
        wanted = now * np.cbrt(gain * evidence.problem.covered) ** 2
        left = (size - (planned - start).sum()) / (steps - step)
        planned += _pour(wanted, planned, growth * planned + head_start, left)
    return planned - start


@kernel
def _pour(wanted: Floats, have: Floats, most: Floats, amount: float) -> Floats:
    """Raise `have` towards a multiple of `wanted`, by `amount` in all and by `most` at a pair."""
    if not wanted.max() > 0:
        return np.zeros(len(have))
    wanted = wanted / wanted.max()
    low, high = 1e-3, 1e5 * (have.sum() + amount)
    while high > 1.002 * low:
        middle, total = math.sqrt(low * high), 0.0
        for z in range(len(have)):
            total += min(max(middle * wanted[z] - have[z], 0.0), most[z])
        low, high = (middle, high) if total < amount else (low, middle)
    extra = np.minimum(np.maximum(high * wanted - have, 0.0), most)
    return extra * min(1.0, amount / (extra.sum() + 1e-300))


@kernel
def _soft_choice(first_pair: Ints, score: Floats, heat: Floats) -> Floats:
    policy = np.empty(len(score))
    for state in range(len(first_pair) - 1):
        best, total = -math.inf, 0.0
        for z in range(first_pair[state], first_pair[state + 1]):
            best = max(best, score[z])
        for z in range(first_pair[state], first_pair[state + 1]):
            policy[z] = math.exp((score[z] - best) / heat[z]) if score[z] < best else 1.0
            total += policy[z]
        for z in range(first_pair[state], first_pair[state + 1]):
            policy[z] /= total
    return policy
