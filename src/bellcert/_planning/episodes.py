"""Plans episodes: how long, how boldly to bet on them, and whether they beat single draws."""

import math

import numpy as np

from bellcert._analysis import Analysis
from bellcert._certificates import episode
from bellcert._jobs import Play
from bellcert._planning.demand import behaviour
from bellcert._planning.goal import Goal
from bellcert._sources.source import Generative, Source
from bellcert._table import normalised
from bellcert._types import LOWER, SIGNS, TINY, UPPER, Floats

_FIRST_LENGTH = 1000
_ENDLESS = 1e9
_PILOT_STEPS = 400
_FREE_EPISODE_STEPS = 30_000_000


def episode_length(analysis: Analysis, aim: float, samples: int) -> int:
    """The step at which to cut an episode. Early ones are short, in case they never end."""
    return math.ceil(min(_full_length(analysis, aim), max(_FIRST_LENGTH, samples // 4)))


def _full_length(analysis: Analysis, aim: float) -> float:
    """The step after which what is left of an episode can hardly matter to `aim`."""
    returns = analysis.problem.returns
    slack = max(25 * returns.limits().sum() / aim, 1)
    faded = math.log(slack) / -math.log(max(returns.gamma, TINY)) if returns.gamma < 1 else math.inf
    return max(1, min(faded, returns.horizon or math.inf))


def typical_length(analysis: Analysis, length: int) -> float:
    steps, episodes, _ = analysis.known.played
    return steps / episodes if episodes else min(length, 32)


def score_moments(analysis: Analysis) -> tuple[float, float, Floats]:
    """The mean and variance of the episodes' scores, and how far each side's have reached."""
    wagers, limits = analysis.known.wagers, analysis.problem.returns.limits()
    count = wagers.count[UPPER]
    if not count.sum():
        return float(limits[UPPER] - limits[LOWER]) / 2, float(limits.sum()) ** 2 / 4, np.zeros(2)
    mean = (wagers.mean[UPPER] - wagers.mean[LOWER]) / 2
    centre = count @ mean / count.sum()
    var = count @ (wagers.var.mean(axis=0) + (mean - centre) ** 2) / count.sum()
    return float(centre), float(var), wagers.seen.max(axis=1)


def plan_episodes(analysis: Analysis, index: int, goal: Goal, steps: int) -> Play:
    """Episodes of the analysis's own policy, with bets on their returns."""
    problem, known, aim = analysis.problem, analysis.known, goal.aim
    length = episode_length(analysis, aim, goal.samples)
    typical, played = typical_length(analysis, length), known.wagers.count[UPPER].sum()
    # A candidate's share of a large batch may be far more than its episodes need.
    needed = max(_episode_cost(analysis, aim) - played * typical, played * typical / 4)
    steps = math.ceil(min(steps, needed if played else 64 * typical))

    _, var, seen = score_moments(analysis)
    baseline = _baseline(analysis, var)
    room = episode.room(problem.returns, known.start, baseline)
    padded = var + room**2 / (4 * played + 4)
    reachable = np.sqrt(2 * analysis.bet_level * padded / (played + steps / typical))
    width = np.minimum(aim, 0.9 * reachable)
    stake = episode.place(width / (padded + width * seen * 2 / 3 + TINY), room)
    stake *= np.isin([UPPER, LOWER], known.budget.sides)
    return Play(
        steps, goal.allowance, length, typical, problem.policy, "policy", index, stake, baseline
    )


def _baseline(analysis: Analysis, var: float) -> Floats | None:
    """Estimated start values, if they explain much of the variance of the returns."""
    start, known = analysis.problem.start, analysis.known
    played = known.wagers.count[UPPER].sum()
    if start is None or not len(known.tally) or played < 4 * np.count_nonzero(start):
        return None
    # A state with few draws can have a wild estimate; no return has been further out than this.
    reach = known.wagers.seen.max(axis=1)
    lead = np.clip(known.estimate - analysis.start_estimate(), -reach[LOWER], reach[UPPER])
    centred = np.where(start > 0, lead - start @ lead, 0)
    return centred if start @ centred**2 > var / 2 else None


def plan_exploration(analysis: Analysis, goal: Goal, steps: int) -> Play:
    """Episodes that follow the upper bounds, and now and then the lower bounds or chance."""
    space, evidence = analysis.problem.space, analysis.evidence
    table = normalised(space, np.ones(space.n_pairs))[np.newaxis]
    if evidence is not None and all(np.isfinite(view[0][1].bonus).all() for view in analysis.views):
        optimistic, careful = (
            np.array([behaviour(evidence, side, backup) for _, backup in analysis.views[side]])
            for side in (UPPER, LOWER)
        )
        table = 0.02 * table + 0.78 * optimistic + 0.2 * careful
    length = episode_length(analysis, 8 * goal.aim, goal.samples)
    return Play(
        steps, goal.allowance, length, typical_length(analysis, length), table, "uniform", 0
    )


def _episode_cost(analysis: Analysis, aim: float) -> float:
    """About how many steps of episodes would reach `aim`."""
    centre, var, _ = score_moments(analysis)
    room = analysis.problem.returns.limits() - SIGNS * centre
    episodes = analysis.bet_level * max(2 * var / aim**2, (room.mean() + var / (2 * aim)) / aim)
    _, played, cut = analysis.known.played
    length = _full_length(analysis, aim) if 2 * cut > played else typical_length(analysis, 1)
    return float(episodes * min(length, _ENDLESS))


def prefers_episodes(analysis: Analysis, source: Source, goal: Goal) -> bool:
    """Whether episodes look cheaper than single draws for this analysis."""
    problem, known = analysis.problem, analysis.known
    if not isinstance(source, Generative) or known.budget.local == -math.inf:
        return True
    bounded = np.isfinite(problem.returns.limits()).all()
    if problem.policy is None or problem.by_state or not bounded or known.ledger.total.any():
        return False
    if not known.wagers.count.any():
        return goal.samples < _PILOT_STEPS
    if analysis.evidence is None:  # single draws are planned from a check of the states
        return True
    caught = problem.returns.is_total and analysis.pooling is None and known.played[2]
    if caught and problem.support is not None:
        return False  # only single draws can use the support to see past a loop
    # The change to single draws is final, so it waits until it would pay soon and within budget.
    aim = max(goal.aim, known.start.sum() / 16)
    aim *= max(1, _episode_cost(analysis, aim) / (goal.samples + goal.allowance)) ** 0.5
    cost = _episode_cost(analysis, aim)
    if source.trusted and cost > _FREE_EPISODE_STEPS:
        return False
    return cost <= _draw_cost(analysis, aim)


def _draw_cost(analysis: Analysis, aim: float) -> float:
    """About how many single draws would reach `aim`, judged from the transitions seen so far."""
    pooling, evidence, problem = analysis.pooling, analysis.evidence, analysis.problem
    if pooling is None or evidence is None:
        return math.inf
    model, pairs, level = pooling.model, pooling.targets.pairs, analysis.bet_level
    n, var = evidence.n[pairs], model.var[pairs]
    uncertain = (n > 0) & ~problem.deterministic[pairs]
    visits = np.maximum(pooling.targets.occupancy[:, 0], 0) * uncertain
    # Pairs with a draw or two look noiseless, so they borrow the variance of the others.
    typical = var @ n / max(1, np.maximum(n - 1, 0).sum())
    by_noise = 2 * level * (visits @ np.sqrt((var * n + typical) / np.maximum(n, 1)) / aim) ** 2
    values = model.x[model.space.pair_state[pairs[n > 0]]]
    room = problem.returns.reward_ceilings.sum() + evidence.gamma * np.ptp(values)
    if problem.support is not None:
        room = np.minimum(room, model.room[pairs])
    by_range = level * (visits * room).sum() / aim
    # The pooled certificate takes hold once the local one is narrow beside the noise of a step.
    reach = min(1 / (1 - evidence.gamma + TINY), 2 * visits.sum())
    near = np.sqrt(visits * room).sum() ** 2 / max(math.sqrt(typical), aim) / 4
    everywhere = problem.covered.sum() * reach / 2 if problem.support is None else uncertain.sum()
    return float(0.9 * (by_noise + by_range) + (evidence.level + 4) * (near + everywhere))


def episodes_are_affordable(analysis: Analysis, goal: Goal) -> bool:
    """Before any episode: whether a tolerable number of steps could bound a policy's value."""
    problem = analysis.problem
    spread = problem.returns.limits().sum()
    if spread == math.inf:
        return False
    episodes = 8 * max(spread / goal.aim, (spread / goal.aim / 10) ** 2)
    return bool(
        episodes * min(_full_length(analysis, goal.aim), 10 * _FIRST_LENGTH) <= _FREE_EPISODE_STEPS
    )
