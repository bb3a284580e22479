"""Shares one batch of single draws among the pairs, by what each part of the width needs."""

import math
from typing import NamedTuple

import numpy as np

from bellcert._analysis import Analysis
from bellcert._candidate import Judge
from bellcert._certificates.evidence import Evidence
from bellcert._planning.demand import Term, fill, focus, local_terms, loss_terms, width_of
from bellcert._planning.goal import Goal
from bellcert._planning.stakes import Bettor
from bellcert._study import target_ceilings
from bellcert._table import aggregate
from bellcert._types import LOWER, SIGNS, TINY, UPPER, Floats

_EVEN_SHARE = 0.02
_UNLIKELY = 0.05


class Wish(NamedTuple):
    """A part of the width, and the draws that it wants.

    Bets need the same `shares` in every batch. `terms` want their pairs topped up instead.
    """

    weight: float
    evidence: Evidence
    shares: Floats | None = None
    terms: tuple[Term, ...] = ()

    def times(self, factor: float) -> "Wish":
        return self._replace(weight=factor * self.weight)


def allocate(wishes: list[Wish], size: float) -> Floats:
    """The expected draws at each pair."""
    problem = wishes[0].evidence.problem
    wishes = [wish for wish in wishes if 0 < wish.weight < math.inf]
    wishes = [w for w in wishes if (w.shares.any() if w.shares is not None else w.terms)]
    uncertain = problem.covered & ~problem.deterministic
    uncertain = uncertain if uncertain.any() else problem.covered
    counts = (_EVEN_SHARE if wishes else 1) * size / uncertain.sum() * uncertain
    left, whole = size - counts.sum(), sum(wish.weight for wish in wishes)
    for wish in wishes:
        if wish.shares is not None:
            counts += left * wish.weight / whole * wish.shares
    for evidence in dict.fromkeys(wish.evidence for wish in wishes if wish.terms):
        own = [wish for wish in wishes if wish.terms and wish.evidence is evidence]
        terms = [
            term.scaled(wish.weight / width_of(evidence, wish.terms))
            for wish in own
            for term in wish.terms
        ]
        amount = left * sum(wish.weight for wish in own) / whole
        counts += fill(evidence, terms, evidence.n + counts, amount)
    return np.asarray(counts)


def value_bettor(analysis: Analysis, aim: float) -> Bettor | None:
    pooling, known = analysis.pooling, analysis.known
    if pooling is None or known.budget.bets == -math.inf:
        return None
    error = float(target_ceilings(analysis).sum(axis=0).max()) / 2
    bettor = Bettor(
        pooling.targets,
        pooling.noise,
        pooling.lines,
        analysis.bet_level,
        aim,
        aim / max(error, TINY),
    )
    return bettor if bettor.fits else None


def rival_bettor(judge: Judge, goal: Goal) -> Bettor | None:
    pooling = judge.analysis.pooling
    if judge.targets is None or pooling is None:
        return None
    return Bettor(
        judge.targets,
        pooling.noise,
        judge.lines,
        judge.contest.bet_level,
        math.inf,
        1 / max(goal.distance, 1),
    )


def local_wish(analysis: Analysis, sides: tuple[int, ...], weight: float | None = None) -> Wish:
    """By default its weight is the local certificate's width on `sides`."""
    assert analysis.evidence is not None
    terms = tuple(term for side in sides for term in local_terms(analysis, side))
    width = width_of(analysis.evidence, terms)
    usable = TINY < width < math.inf
    return Wish(
        width if weight is None else weight, analysis.evidence, None, terms if usable else ()
    )


def value_wishes(analysis: Analysis, bettor: Bettor | None) -> list[Wish]:
    """What the value of one analysis needs: by the pooled certificate, if it is betting."""
    pooling, known, by_state = analysis.pooling, analysis.known, analysis.problem.by_state
    local = local_wish(analysis, (UPPER, LOWER) if bettor else known.budget.sides)
    if bettor is None or pooling is None:
        return [local]
    urgency = np.ones(len(known.ledger.total))
    if by_state and pooling.lines:
        widths = known.values.sum(axis=0)
        urgency = (widths / max(widths.max(), TINY)) ** 2
    shares = bettor.wanted_for_widest(urgency)
    weights = focus(analysis)[0] if by_state else urgency
    leading, rest = 0.0, 0.0
    for side, line in pooling.lines.items():
        counted = (line.stake > 0) & (weights > 1e-6)
        own = (analysis.bet_level + line.leading[counted]) / line.stake[counted]
        whole = (line.ceiling(analysis.bet_level) - SIGNS[side] * pooling.targets.estimate)[counted]
        leading += float(weights[counted] @ own)
        rest += float(weights[counted] @ np.maximum(whole - own, 0))
    share = leading / (leading + rest) if 0 < leading + rest < math.inf else 0.5
    share = float(np.clip(share, 0.3, 0.9))
    weight = min(leading / 2 + rest or math.inf, float(target_ceilings(analysis).sum(axis=0).max()))
    wishes = [
        Wish(share * weight, local.evidence, shares),
        local._replace(weight=(1 - share) * weight),
    ]
    return wishes + pair_wishes(analysis)


def pair_wishes(analysis: Analysis) -> list[Wish]:
    """With target="q", the draws that the widest action values need for themselves."""
    if not analysis.problem.all_pairs or analysis.evidence is None:
        return []
    terms = tuple(
        terms[-1] for side in (UPPER, LOWER) if len(terms := local_terms(analysis, side)) > 1
    )
    return [Wish(width_of(analysis.evidence, terms), analysis.evidence, None, terms)]


def contest_wishes(
    main: Analysis, judge: Judge, on_value: Bettor | None, on_rivals: Bettor | None, goal: Goal
) -> list[Wish]:
    """What the optimum needs. Each side goes to the candidate or to the local certificate."""
    trial, inflow = judge.analysis, focus(main)[0]
    local = [local_wish(main, (side,)) for side in (UPPER, LOWER)]
    loss = float(inflow[inflow > 0] @ judge.contest.loss[inflow > 0])
    if trial.pooling is None or not np.isfinite(loss):
        return [*local, local_wish(trial, (LOWER,))]
    if goal.gap == 0:
        return _exact_wishes(main, judge, on_rivals)
    terms, blame, uncapped = loss_terms(judge, inflow)
    own, rival = half_widths(trial, inflow), np.array([wish.weight for wish in local])
    behind = _behind(np.array([own[UPPER] + max(loss, uncapped), own[LOWER]]), rival, goal)
    worth = (1 - behind) @ np.minimum(own, rival) / (own.sum() + TINY)
    return [
        *(wish.times(0.75 * part) for wish, part in zip(local, behind, strict=True)),
        *(wish.times(worth) for wish in value_wishes(trial, on_value)),
        *pair_wishes(main),
        *_loss_wishes(
            judge, on_rivals, terms, blame, (1 - behind[UPPER]) * min(loss, rival[UPPER])
        ),
    ]


def _behind(candidate: Floats, local: Floats, goal: Goal) -> Floats:
    """For each side, how likely the local certificate is to end with the narrower half-width.

    It does so at coarse accuracy, or where near-ties meet a lopsided range. The candidate's bounds
    narrow faster, the loss most of all, so they get credit while the goal is far.
    """
    ratio = candidate / (0.8 * local + TINY) / max(goal.distance, 1) ** 0.7
    behind = np.clip(np.log(ratio + TINY) / [2.5, 0.5], _UNLIKELY, 1 - _UNLIKELY)
    if goal.gap < math.inf:  # only the candidate's lower bound says what the policy is worth
        behind[LOWER] = _UNLIKELY
    return np.asarray(behind)


def _exact_wishes(main: Analysis, judge: Judge, bettor: Bettor | None) -> list[Wish]:
    """To show that the candidate is optimal, every state with a rival in doubt counts alike."""
    in_doubt = aggregate(main.problem.space, None, judge.contest.advantage) > 0
    terms, blame, _ = loss_terms(judge, in_doubt / max(1, in_doubt.sum()))
    return [local_wish(main, (UPPER, LOWER), 0.1), *_loss_wishes(judge, bettor, terms, blame, 0.9)]


def half_widths(analysis: Analysis, inflow: Floats) -> Floats:
    """How far each side of the target lies from its estimate."""
    known, counted = analysis.known, inflow > 0
    if not analysis.problem.by_state:
        return np.asarray(np.maximum(known.start - SIGNS * analysis.start_estimate(), 0))
    distances = known.values - np.outer(SIGNS, known.estimate)
    return np.maximum(distances[:, counted] @ inflow[counted], 0)


def _loss_wishes(
    judge: Judge, bettor: Bettor | None, terms: tuple[Term, ...], blame: Floats, weight: float
) -> list[Wish]:
    evidence, rivals = judge.analysis.evidence, judge.contest.rivals
    assert evidence is not None
    usable = TINY < width_of(evidence, terms) < math.inf
    if bettor is None or not blame.any():
        return [Wish(weight, evidence, None, terms)] if usable else []
    pooled = 0.7 * blame[rivals].sum() / blame.sum()
    shares = bettor.wanted_for_sum(blame[rivals] / np.maximum(_doubt(judge)[rivals], TINY))
    return [
        Wish(pooled * weight, evidence, shares),
        Wish((1 - pooled) * weight, evidence, None, terms if usable else ()),
    ]


def _doubt(judge: Judge) -> Floats:
    known = judge.analysis.known
    estimate = known.q_estimate - known.estimate[judge.analysis.problem.space.pair_state]
    return np.abs(judge.contest.advantage - estimate)
