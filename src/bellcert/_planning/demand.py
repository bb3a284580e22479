"""How much of the width each pair is to blame for, and the draws that remove the most of it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bellcert._analysis import Analysis
from bellcert._candidate import Judge
from bellcert._certificates.evidence import Backup, Evidence
from bellcert._certificates.local import choices
from bellcert._certificates.loss import advantage_ceilings
from bellcert._compiled import kernel
from bellcert._planning.search import linearised
from bellcert._solve.linear import Resolvent
from bellcert._space import Space
from bellcert._types import END, LOWER, SIGNS, TINY, UPPER, Floats, Ints

_LONGEST_STAY = 1 - 1e-6


class Term(NamedTuple):
    """A part of the width: Σ weight·bonus over pairs, where bonus ∝ draws^−elasticity.

    With `level`, the pairs of a state compete: only the largest level + bonus counts, give or take
    `blur`.
    """

    weight: Floats
    bonus: Floats
    elasticity: Floats
    level: Floats | None = None
    blur: Floats | float = 0.0

    def scaled(self, factor: float) -> "Term":
        return self._replace(weight=factor * self.weight)

    def blame(self, space: Space, shrink: Floats | float = 1.0) -> Floats:
        """Each pair's part of the width, once its draws are multiplied by 1/shrink."""
        bonus = self.bonus * shrink**self.elasticity
        if self.level is None:
            return self.weight * bonus
        return self.weight * bonus * soft_choice(space, self.level + bonus, bonus + self.blur)


def soft_choice(space: Space, score: Floats, doubt: Floats) -> Floats:
    """A policy on the best `score` that also backs the pairs within a quarter of their `doubt`."""
    return _soft_choice(space.first_pair, score, doubt / 4)


def focus(analysis: Analysis) -> tuple[Floats, Floats]:
    """How much each state and each pair counts towards the target. The widest count most."""
    problem, known = analysis.problem, analysis.known
    states, pairs = np.zeros(problem.space.n_states), np.zeros(problem.space.n_pairs)
    if not problem.by_state:
        if problem.start is not None:
            return problem.start, pairs
        states[known.resets.successor] = known.resets.count / max(1, known.resets.total)
        return states, pairs
    states = np.nan_to_num(known.values.sum(axis=0) * problem.live, posinf=1 / TINY)
    if problem.all_pairs:
        pairs = np.nan_to_num(np.where(problem.covered, known.q.sum(axis=0), 0), posinf=1 / TINY)
    widest = max(states.max(), pairs.max(), TINY)
    states, pairs = (states / widest) ** 8, (pairs / widest) ** 8
    total = states.sum() + pairs.sum() + TINY
    return states / total, pairs / total


def local_terms(analysis: Analysis, side: int) -> list[Term]:
    """One side of the local certificate's width: occupancy × bonus on the chain that it fears."""
    evidence, stages = analysis.evidence, analysis.views[side]
    assert evidence is not None
    if not all(np.isfinite(backup.bonus).all() for _, backup in stages):
        return []
    states, pairs = focus(analysis)
    direct = [_term(evidence, stages[0][1], pairs)] if pairs.any() else []
    inflow = states + evidence.gamma * (pairs @ evidence.table.transition) if direct else states
    if analysis.problem.returns.horizon is not None:
        return [_staged_term(evidence, side, stages, inflow), *direct]
    return [_stationary_term(evidence, side, *stages[0], inflow, analysis.known.estimate), *direct]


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
    return score if loops is None else np.where(loops[1], -1 / TINY, score)


def _term(evidence: Evidence, backup: Backup, weight: Floats) -> Term:
    bonus = np.abs(backup.bonus)
    by_noise = np.sqrt(2 * evidence.rate * backup.var)
    return Term(weight, bonus, 1 - 0.5 * np.minimum(by_noise / (bonus + TINY), 1))


def _stationary_term(
    evidence: Evidence, side: int, x: Floats, backup: Backup, inflow: Floats, estimate: Floats
) -> Term:
    problem, policy = evidence.problem, behaviour(evidence, side, backup)
    visits = _visits(evidence, side, x, backup, policy, inflow, estimate)[problem.space.pair_state]
    if problem.policy is None and side == UPPER:
        return _term(evidence, backup, visits)._replace(level=_without_loops(evidence, backup.mean))
    return _term(evidence, backup, visits * policy)


def _visits(
    evidence: Evidence,
    side: int,
    x: Floats,
    backup: Backup,
    policy: Floats,
    inflow: Floats,
    estimate: Floats,
) -> Floats:
    """The discounted visits to each state, on the worst chain that the draws allow at `x`."""
    problem = evidence.problem
    leader = choices(problem, backup.ceiling, side)[1]
    chain = Resolvent(linearised(evidence, side, x, backup, _LONGEST_STAY * policy, leader))
    visits = np.abs(chain.solve(inflow, transposed=True, accuracy=1e-3))
    # Unseen outcomes may lead to whichever state looks best, so its close rivals matter too.
    rate = np.minimum(evidence.rate, 1)
    leak = (visits[problem.space.pair_state] * policy * rate)[backup.top_state != END].sum()
    if leak > 1e-3 and problem.support is None:
        best = x[problem.live].max()
        heat = max(
            (best - (SIGNS[side] * estimate)[problem.live].max()) / 4, 1e-9 * abs(best), TINY
        )
        rivals = np.exp(np.minimum(x - best, 0) / heat) * problem.live
        visits += np.abs(
            chain.solve(min(leak, 1) * rivals / rivals.sum(), transposed=True, accuracy=1e-3)
        )
    return np.nan_to_num(visits, posinf=0)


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


def loss_terms(judge: Judge, inflow: Floats) -> tuple[tuple[Term, ...], Floats, float]:
    """A candidate's loss, as the doubt of each rival and of the draws that it is compared with.

    Also returns each rival's part of it, and about what its bound would be if nothing capped it.
    """
    trial, advantage = judge.analysis, judge.contest.advantage
    assert trial.pooling is not None
    model, noise = trial.pooling.model, trial.pooling.noise
    evidence, space, owner = model.evidence, model.space, model.space.pair_state
    rival = model.policy == 0
    doubt = np.abs(advantage - model.q + model.x[owner]) * rival
    own = np.minimum(noise.zeta[UPPER], doubt)
    score, visits, terms = advantage, inflow, []
    if judge.view is not None:
        losses, x, backup = judge.view
        score = backup.ceiling
        taken = soft_choice(space, score, doubt + np.abs(backup.bonus))
        visits = _visits(losses, UPPER, x, backup, taken, inflow, np.zeros(len(x)))
        terms.append(_term(losses, backup, visits[owner] * taken))
    else:
        taken = soft_choice(space, score, doubt)
    rivals = visits[owner] * taken * rival
    # Where a pooled bet has narrowed a rival's doubt, the draws behind it count for that much less.
    local_doubt = advantage_ceilings(model, noise) - model.q + model.x[owner]
    weights = rivals * np.minimum(1, doubt / (np.abs(local_doubt) + TINY))
    if model.is_dense:
        shown = np.flatnonzero(weights > 1e-4 * weights.max())
        compared = weights[shown] @ np.abs(model.routes[shown])
    else:
        compared = model.pull_back((weights @ model.detour)[:, np.newaxis])[0][:, 0]
        compared += np.bincount(owner, weights, space.n_states)
    elasticity = _term(evidence, trial.views[UPPER][0][1], own).elasticity
    terms.append(Term(visits[owner], own, elasticity, score - own, doubt - own))
    terms.append(Term(np.abs(compared)[owner] * model.policy, noise.zeta.mean(axis=0), elasticity))
    return tuple(terms), rivals * doubt, float(rivals @ np.maximum(advantage, 0))


def width_of(evidence: Evidence, terms: Sequence[Term]) -> float:
    return float(sum(term.blame(evidence.problem.space).sum() for term in terms))


def fill(evidence: Evidence, terms: Sequence[Term], planned: Floats, size: float) -> Floats:
    """Up to `size` more draws on top of `planned`, given in steps to the pairs that gain most."""
    space, drawn = evidence.problem.space, np.maximum(evidence.n, 1)
    steps = 6 if len(drawn) < 50_000 else 2
    growth, head_start = 6 ** (1 / steps) - 1, (8 + planned.mean() / 10) / steps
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
    for _ in range(15):
        middle, total = math.sqrt(low * high), 0.0
        for z in range(len(have)):
            total += min(max(middle * wanted[z] - have[z], 0.0), most[z])
        low, high = (middle, high) if total < amount else (low, middle)
    extra = np.minimum(np.maximum(high * wanted - have, 0.0), most)
    return np.asarray(extra * min(1.0, amount / (extra.sum() + TINY)))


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
