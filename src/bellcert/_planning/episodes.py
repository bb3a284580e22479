"""Plans episodes: how long, how boldly to bet on them, and whether they beat single draws."""

import math

import numpy as np

from bellcert._analysis import Analysis
from bellcert._jobs import Play
from bellcert._planning.demand import behaviour
from bellcert._planning.goal import Goal
from bellcert._sources.source import Generative, Source
from bellcert._table import normalised
from bellcert._tune import T
from bellcert._types import LOWER, SIGNS, UPPER, Floats

_FIRST_LENGTH = 1000
_BOLD = 0.98
_PILOT_STEPS = 400
_FREE_EPISODE_STEPS = 30_000_000


def episode_length(analysis: Analysis, aim: float, samples: int) -> int:
    """The step at which to cut an episode: where what is left can hardly matter to `aim`."""
    returns = analysis.problem.returns
    length: float = returns.horizon or math.inf
    steps, episodes, cut = analysis.known.played
    if returns.gamma < 1:
        # Cutting costs the interval the whole remaining range, but only in the episodes cut.
        slack = returns.limits().sum() * (cut + 1) / (episodes + 1) / (aim / 25)
        length = min(length, math.log(max(slack, 1)) / -math.log(max(returns.gamma, 1e-300)))
    return math.ceil(max(1, min(length, max(_FIRST_LENGTH, samples // 4))))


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
    problem, known = analysis.problem, analysis.known
    aim, length = goal.aim, episode_length(analysis, goal.aim, goal.samples)
    typical = typical_length(analysis, length)
    _, var, seen = score_moments(analysis)
    baseline = _baseline(analysis, var)
    room = problem.returns.limits() + known.start[::-1]
    if baseline is not None:
        room += np.max(-np.outer(SIGNS, baseline), axis=1)
    played = known.wagers.count[UPPER].sum()
    # A candidate's share of a large batch may be far more than its episodes need.
    needed = max(episode_cost(analysis, aim) - played * typical, played * typical / 4)
    steps = math.ceil(min(steps, needed if played else 64 * typical))
    var_bound = var + room**2 / (4 * played + 4)
    width = np.minimum(
        aim, 0.9 * np.sqrt(2 * analysis.bet_level * var_bound / (played + steps / typical))
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        stake = np.fmin(width / (var_bound + width * seen * 2 / 3), _BOLD / room)
    stake = np.where(np.isfinite(stake) & np.isin([UPPER, LOWER], known.budget.sides), stake, 0)
    return Play(
        steps, goal.allowance, length, typical, problem.policy, "policy", index, stake, baseline
    )


def _baseline(analysis: Analysis, var: float) -> Floats | None:
    """Estimated start values, if they explain much of the variance of the returns."""
    start, known = analysis.problem.start, analysis.known
    if (
        start is None
        or not len(known.tally)
        or known.wagers.count[UPPER].sum() < 4 * np.count_nonzero(start)
    ):
        return None
    centred = np.where(start > 0, known.estimate - start @ known.estimate, 0)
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


def episode_cost(analysis: Analysis, aim: float) -> float:
    """About how many steps of episodes would reach `aim`."""
    centre, var, _ = score_moments(analysis)
    room = analysis.problem.returns.limits() - SIGNS * centre
    episodes = analysis.bet_level * max(2 * var / aim**2, (room.mean() + var / (2 * aim)) / aim)
    return float(episodes * typical_length(analysis, 1))


def prefers_episodes(analysis: Analysis, source: Source, goal: Goal) -> bool:
    """Whether episodes look cheaper than single draws for this analysis."""
    problem, known = analysis.problem, analysis.known
    if not isinstance(source, Generative) or known.budget.local == -math.inf:
        return True
    bounded = np.isfinite(problem.returns.limits()).all()
    if problem.policy is None or problem.by_state or not bounded or known.ledger.total.any():
        return False
    if T.route != "auto":
        return T.route == "episodes"
    if not known.wagers.count.any():
        return goal.samples < _PILOT_STEPS
    cost = episode_cost(analysis, goal.aim)
    if source.trusted and cost > _FREE_EPISODE_STEPS:
        return False
    return cost <= draw_cost(analysis, goal.aim)


def draw_cost(analysis: Analysis, aim: float) -> float:
    """About how many single draws would reach `aim`, judged from the transitions seen so far."""
    pooling, evidence, problem = analysis.pooling, analysis.evidence, analysis.problem
    if pooling is None or evidence is None:
        return math.inf
    model, pairs, level = pooling.model, pooling.targets.pairs, analysis.bet_level
    drawn = evidence.n > 0
    visits = np.maximum(pooling.targets.occupancy[:, 0], 0) * drawn[pairs]
    # Pairs with a draw or two look noiseless, so they borrow the variance of the others.
    n, var = evidence.n[pairs], model.var[pairs]
    typical = var @ n / max(1, np.maximum(n - 1, 0).sum())
    noise = np.sqrt((var * n + typical) / np.maximum(n, 1))
    rewards = problem.returns.reward_ceilings
    room = rewards.sum() + evidence.gamma * np.ptp(
        model.x[np.unique(model.space.pair_state[drawn])]
    )
    leading = 2 * level * (visits @ noise / aim) ** 2 + level * visits.sum() * room / aim
    # The pooled certificate takes hold once the local one is narrow beside the noise of a step.
    reach = 1 / (1 - evidence.gamma) if evidence.gamma < 1 else visits.sum()
    local = np.sqrt(visits * room).sum() ** 2 / max(math.sqrt(typical), aim)
    burn_in = (evidence.level + 4) * (
        T.burn * local + T.burn2 * problem.covered.sum() * min(reach, 2 * visits.sum())
    )
    if problem.support is not None:
        random = ~problem.deterministic[pairs]
        return float(2 * level * (visits @ noise / aim) ** 2 + 0.3 * random.mean() * burn_in)
    return float(T.lead * leading + burn_in)


def episodes_are_affordable(analysis: Analysis, goal: Goal) -> bool:
    """Before any episode: whether they could bound a policy's value in a tolerable number of steps."""
    problem = analysis.problem
    spread = problem.returns.limits().sum()
    if spread == math.inf:
        return False
    episodes = 8 * max(spread / goal.aim, (spread / goal.aim / 10) ** 2)
    return bool(episodes * episode_length(analysis, goal.aim, 0) <= 3 * _FREE_EPISODE_STEPS)
