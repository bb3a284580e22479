"""Decides what the next batch is: its size, its jobs and their bets."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bellcert._analysis import Analysis
from bellcert._jobs import Draws, Job, Play
from bellcert._planning.allocation import allocate, unexplored
from bellcert._planning.episodes import episode_cost, plan_episodes, plan_exploration
from bellcert._planning.stakes import Bettor
from bellcert._sources.source import Generative, Source
from bellcert._study import Study, target_ceilings
from bellcert._tune import T
from bellcert._types import UPPER, Floats

_FIRST_STEPS = 200
_FREE_EPISODE_STEPS = 30_000_000
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class Goal:
    """What the next batch works towards.

    Attributes
    ----------
    aim, gap
        The half-width and the policy gap that would probably end the run. A gap of 0 asks to
        identify the best actions.
    distance
        How many times too wide the bounds still are.
    samples, allowance
        The steps taken so far, and those that the budget still allows.
    """

    aim: float
    gap: float
    distance: float
    samples: int
    allowance: int


def scout(study: Study, source: Source, goal: Goal) -> list[Job]:
    """First draws at the pairs that have none, where there is no need to check in between."""
    if not isinstance(source, Generative):
        return []
    fresh = np.zeros(study.space.n_pairs, bool)
    for analysis in study.analyses[: 2 if study.question.task == "compare" else 1]:
        if not _prefers_episodes(analysis, source, goal.aim, goal.samples):
            fresh |= unexplored(analysis, goal.aim)
    counts = fresh * T.first
    listed = study.main.problem.support_table
    if listed is not None:
        counts = np.where(np.diff(listed.pointer) == 1, fresh, counts)
    counts = _rounded(counts * min(1, goal.allowance / max(1, counts.sum())), goal)
    return (
        [Draws(np.flatnonzero(counts), counts[counts > 0].astype(np.int64))] if counts.any() else []
    )


def plan(study: Study, source: Source, goal: Goal) -> list[Job]:
    """The jobs of the next batch. Each analysis asks for its share; draws serve them all."""
    size = min(_batch_size(study, goal), goal.allowance)
    jobs: list[Job] = []
    expected, bettors = np.zeros(study.space.n_pairs), {}
    shares = _shares(study, goal)
    for index, (analysis, (share, aim)) in enumerate(zip(study.analyses, shares, strict=True)):
        steps, limit = math.ceil(share * size), int(share * goal.allowance)
        if limit == 0 and index > 0:
            continue
        if (
            analysis.problem.policy is None
            and not isinstance(source, Generative)
            and study.question.task == "optimize"
        ):
            jobs.append(
                plan_exploration(
                    analysis, aim, min(steps, max(limit, 1)), max(limit, 1), goal.samples
                )
            )
        elif _prefers_episodes(analysis, source, aim, goal.samples):
            jobs.append(
                _episodes(
                    study,
                    source,
                    index,
                    aim,
                    min(steps, max(limit, 1)),
                    max(limit, 1),
                    goal.samples,
                )
            )
        elif analysis.evidence is not None:
            bettor = _bettor(analysis, aim)
            own = allocate(analysis, bettor, share * size, goal.gap == 0)
            expected += own
            bettors[index] = bettor
    if expected.any():
        expected *= min(1, (size - sum(job.steps for job in jobs)) / expected.sum())
        counts = _rounded(expected, goal)
        stakes = [
            bettor.stakes(expected, counts) if (bettor := bettors.get(index)) else None
            for index in range(len(study.analyses))
        ]
        jobs.insert(0, Draws(np.flatnonzero(counts), counts[counts > 0].astype(np.int64), stakes))
    return jobs


def _episodes(
    study: Study, source: Source, index: int, aim: float, steps: int, limit: int, samples: int
) -> Play:
    analysis = study.analyses[index]
    record = (
        isinstance(source, Generative)
        or analysis.problem.policy is not None
        and (study.question.task == "optimize")
    )
    job = plan_episodes(analysis, index, aim, steps, limit, samples, record=record)
    return replace(job, elsewhere="first") if study.question.task == "optimize" else job


def _batch_size(study: Study, goal: Goal) -> int:
    """Large steps while the goal is far, small ones near it, so that little is drawn in vain."""
    costly = len(study.main.known.tally) * len(study.main.known.ledger.total) ** 0.5 > 300_000
    least = 0.1 if costly else T.floor
    most = 1.0 if goal.distance > 12 else 0.6 if costly else T.grow
    growth = min(max(T.step * (goal.distance - 1), least), most)
    return max(math.ceil(growth * goal.samples), 16 if goal.samples else _FIRST_STEPS)


def _shares(study: Study, goal: Goal) -> list[tuple[float, float]]:
    """Each analysis's part of the batch, and the half-width that it should aim for."""
    if len(study.analyses) == 1:
        return [(1.0, goal.aim)]
    widths = [min(float(target_ceilings(a).sum(axis=0).max()), 1e300) for a in study.analyses]
    if study.question.task == "compare":
        share = float(np.clip((widths[0] + 1e-300) / (sum(widths) + 2e-300), 0.1, 0.9))
        return [(share, goal.aim * share), (1 - share, goal.aim * (1 - share))]
    standing = study.standing()
    assert standing.policy_gap is not None
    value_met = standing.error <= goal.aim
    share = 0.02 if standing.policy_gap <= goal.gap else 0.5 if value_met else T.cand
    return [(1 - share, goal.aim), (share, goal.gap / 2)]


def _bettor(analysis: Analysis, aim: float) -> Bettor | None:
    pooling = analysis.pooling
    if (
        not analysis.pools
        or pooling is None
        or (analysis.problem.by_state and not pooling.model.is_dense)
    ):
        return None
    bettor = Bettor(analysis, pooling, aim, float(target_ceilings(analysis).sum(axis=0).max()) / 2)
    return bettor if bettor.fits else None


def _prefers_episodes(analysis: Analysis, source: Source, aim: float, samples: int) -> bool:
    """Whether episodes look cheaper than single draws for this analysis."""
    problem, known = analysis.problem, analysis.known
    if not isinstance(source, Generative) or known.budget.local == -math.inf:
        return True
    bounded = np.isfinite(problem.returns.limits()).all()
    if problem.policy is None or problem.by_state or not bounded or known.budget.bets == -math.inf:
        return False
    if len(known.budget.sides) == 1 or known.ledger.total.any():
        return False
    if T.route != "auto":
        return T.route == "episodes"
    if known.wagers.count[UPPER].sum() == 0:
        return samples < 2 * _FIRST_STEPS
    cost = episode_cost(analysis, aim)
    if source.trusted and cost > _FREE_EPISODE_STEPS:
        return False
    return cost <= draw_cost(analysis, aim)


def draw_cost(analysis: Analysis, aim: float) -> float:
    return math.inf


def _rounded(expected: Floats, goal: Goal) -> Floats:
    """Whole counts, each right on average, whose sum is within the allowance."""
    offset = goal.samples * _GOLDEN_RATIO % 1
    marks = np.minimum(np.floor(np.cumsum(expected) + offset), goal.allowance)
    return np.diff(marks, prepend=0)
