"""Decides what the next batch is: its size, its jobs and their bets."""

import math
from dataclasses import replace

import numpy as np

from bellcert._analysis import Analysis
from bellcert._jobs import Draws, Job, Play
from bellcert._planning import allocation
from bellcert._planning.demand import focus
from bellcert._planning.episodes import plan_episodes, plan_exploration, prefers_episodes
from bellcert._planning.goal import Goal
from bellcert._planning.scouting import unexplored
from bellcert._planning.stakes import Bettor
from bellcert._sources.source import Generative, Source
from bellcert._study import Study, target_ceilings
from bellcert._types import LOWER, TINY, UPPER, Floats

_FIRST_STEPS = 200
_FIRST_DRAWS = 8
_LEAST_GROWTH = 0.02
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def scout(study: Study, source: Source, goal: Goal, *, midway: bool = False) -> list[Job]:
    """First draws at the pairs that have none. `midway`, single draws have already been chosen."""
    fresh = np.zeros(study.space.n_pairs, bool)
    for analysis in study.asked:
        if midway or not prefers_episodes(analysis, source, goal):
            fresh |= unexplored(analysis, goal.aim)
    return _draws(np.where(study.main.problem.deterministic, 1, _FIRST_DRAWS) * fresh, goal, [])


def plan(study: Study, source: Source, goal: Goal) -> list[Job]:
    """The jobs of the next batch. Each analysis asks for its share; single draws serve them all."""
    size = min(_batch_size(study, goal), goal.allowance)
    if study.judge is not None:
        return _plan_contest(study, goal, size)
    explores = study.question.task == "optimize" and not isinstance(source, Generative)
    plays: list[Play] = []
    expected = np.zeros(study.space.n_pairs)
    bettors: list[Bettor | None] = [None] * len(study.analyses)
    for index, (analysis, share, aim) in enumerate(_shares(study, goal)):
        own = replace(goal, aim=aim, allowance=int(share * goal.allowance) or int(index == 0))
        steps = min(math.ceil(share * size), own.allowance)
        if not steps:
            continue
        if explores and analysis is study.main:
            plays.append(plan_exploration(analysis, own, steps))
        elif prefers_episodes(analysis, source, own):
            play = plan_episodes(analysis, index, own, steps)
            plays.append(replace(play, elsewhere="first") if analysis is study.trial else play)
        elif analysis.evidence is not None:
            bettors[index] = allocation.value_bettor(analysis, aim)
            expected += allocation.allocate(_wishes(study, analysis, bettors[index]), steps)
    spare = goal.allowance - sum(play.limit for play in plays)
    return [*_draws(expected, replace(goal, allowance=spare), bettors), *plays]


def _wishes(study: Study, analysis: Analysis, bettor: Bettor | None) -> list[allocation.Wish]:
    if analysis is not study.main or study.trial is None or analysis.problem.by_state:
        return allocation.value_wishes(analysis, bettor)
    # The candidate bounds the optimum from below, so the local certificate hardly needs to.
    upper, lower = (allocation.local_wish(analysis, (side,)) for side in (UPPER, LOWER))
    return [upper, lower.times(1 / 7)]


def _plan_contest(study: Study, goal: Goal, size: int) -> list[Job]:
    """A batch for an optimisation that bounds V* through its candidate."""
    main, trial, judge = study.main, study.trial, study.judge
    assert main.evidence is not None
    assert trial is not None
    assert judge is not None
    fresh = trial.known.tally.total
    if trial.evidence is None and fresh:  # the candidate's value may not be finite
        return _draws(allocation.allocate(allocation.value_wishes(main, None), size), goal, [])
    if not fresh:  # begin with a small copy of the draws so far
        return _draws(np.maximum(main.evidence.n / 7, np.minimum(main.evidence.n, 2)), goal, [])
    on_value = allocation.value_bettor(trial, goal.aim)
    on_rivals = allocation.rival_bettor(judge, goal)
    wishes = allocation.contest_wishes(main, judge, on_value, on_rivals, goal)
    expected = allocation.allocate(wishes, min(size, fresh))
    return _draws(expected, goal, [None, on_value, on_rivals])


def _batch_size(study: Study, goal: Goal) -> int:
    """Large steps while the goal is far, small ones near it, so that little is drawn in vain."""
    work = len(study.main.known.tally) + sum(ledger.weight.size for ledger in study.ledgers) / 10
    haste = 3 if work > 300_000 else 1  # where a check takes long, there are fewer
    most = min(1.0, haste / 10 * math.log2(2 * max(goal.distance, 1)))
    growth = min(max((goal.distance - 1) / 2, haste * _LEAST_GROWTH), most)
    return max(math.ceil(growth * goal.samples), 16 if goal.samples else _FIRST_STEPS)


def _shares(study: Study, goal: Goal) -> list[tuple[Analysis, float, float]]:
    """Each analysis, with its part of the batch and the half-width that it should aim for."""
    if len(study.analyses) == 1:
        return [(study.main, 1.0, goal.aim)]
    first, second = study.analyses
    if study.question.task == "compare":
        widths = [float(np.clip(target_ceilings(a).sum(), TINY, 1 / TINY)) for a in study.asked]
        share = float(np.clip(widths[0] / sum(widths), 0.1, 0.9))
        return [(first, share, goal.aim * share), (second, 1 - share, goal.aim * (1 - share))]
    # The optimum's upper bound and the candidate's lower bound share the width between them.
    inflow = focus(first)[0]
    above = min(allocation.half_widths(first, inflow)[UPPER], 1 / TINY)
    below = min(allocation.half_widths(second, inflow)[LOWER], 1 / TINY)
    share = float(np.clip(below / (above + below + TINY), 0.02, 0.5))
    return [(first, 1 - share, goal.aim), (second, share, min(goal.aim, goal.gap / 2) / 2)]


def _draws(expected: Floats, goal: Goal, bettors: list[Bettor | None]) -> list[Job]:
    """Whole counts within the allowance, each right on average, with the bets on them."""
    total = expected.sum() + TINY
    expected = expected * min(max(total, 1), goal.allowance) / total
    offset = goal.samples * _GOLDEN_RATIO % 1
    marks = np.minimum(np.floor(np.cumsum(expected) + offset), goal.allowance)
    counts = np.diff(marks, prepend=0)
    if not counts.any():
        return []
    stakes = [bettor.stakes(expected, counts) if bettor else None for bettor in bettors]
    return [Draws(np.flatnonzero(counts), counts[counts > 0].astype(np.int64), stakes)]
