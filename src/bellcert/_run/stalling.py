"""Recognises runs that cannot finish, and says why. Stopping early never makes a bound false."""

import math
from collections.abc import Sequence

import numpy as np

from bellcert._analysis import Analysis
from bellcert._certificates.policy_gap import rivalry
from bellcert._conclusion import quarter_way
from bellcert._planning.demand import focus
from bellcert._result import Check
from bellcert._solve.graph import loops, reachable, trapped
from bellcert._space import preview
from bellcert._study import Study, target_ceilings
from bellcert._table import Table, aggregate
from bellcert._types import Bools

_PATIENCE = 5_000_000
_FREE_PATIENCE = 10**13
_OTHER_VALUE = (
    "use a horizon= or a gamma below 1. A Simulator's or Model's support also settles it."
)
_UNBOUNDED = (
    "At gamma=1 a state or an episode not yet seen could be worth any amount, so no number "
    "of samples bounds the total. Give return_range=, a horizon= or a gamma below 1."
)
_GO_ON = "Set max_samples to keep trying."


def why_unbounded(study: Study) -> str | None:
    """Before any draw: whether nothing could ever make the interval finite."""
    problem = study.main.problem
    by_states = problem.space.closed and study.main.known.budget.local > -math.inf
    if by_states or np.isfinite(problem.returns.limits()).all():
        return None
    can_list = problem.support is not None
    return f"{_UNBOUNDED} Listing the states also settles it." if can_list else _UNBOUNDED


def why_stuck(
    study: Study, history: Sequence[Check], max_samples: int | None, *, free: bool
) -> str | None:
    """After a check: the reason to give up, if there is one. `free` draws allow more patience."""
    now = history[-1]
    patience = _FREE_PATIENCE if free else _PATIENCE + 1000 * study.space.n_pairs
    wait = min(patience, max_samples or patience) if free else max(patience, max_samples or 0)
    still = _ends_unmoved(history)
    if all(still) and now.error < _precision(study.main) < math.inf:
        return _knife_edge(study) or (
            "The error is at the limit of double precision for values of this size, so more "
            "samples cannot narrow it. Ask for less, or subtract any constant from the rewards."
        )
    if now.samples > wait / 20:
        if any(still) and (cause := endless(study, wait // 5000, True)):
            return cause
        if now.error == math.inf and _has_undrawn_pairs(study.main):
            return _UNBOUNDED
        short = (now.policy_gap or 0) > (study.question.policy_gap or math.inf)
        if short and _is_flat(history, "policy_gap") and (cause := truncation(study.analyses[1:])):
            return cause
    if max_samples is not None or now.samples < patience:
        return None
    if _is_flat(history, "error") and (cause := truncation(study.analyses)):
        return f"{cause} {_GO_ON}"
    if all(still) and now.samples > 20 * patience:
        return f"Four times the samples have not narrowed the bounds. {_GO_ON}"
    return _knife_edge(study)


def truncation(analyses: Sequence[Analysis]) -> str | None:
    """A sentence on the environment's own truncation, if it has cut the latest episodes."""
    for known in (analysis.known for analysis in analyses):
        if known.truncated:
            return (
                f"The environment truncated {known.truncated:,} of the last {known.played[1]:,} "
                "episodes, so what would have followed is never seen. Give a horizon= within its "
                "limit, or set that limit with a TimeLimit wrapper, which can be lifted."
            )
    return None


def _ends_unmoved(history: Sequence[Check]) -> list[bool]:
    """For each end of the interval, whether four times the samples have left it where it was."""
    now, earlier = history[-1], quarter_way(history)
    if earlier is None:
        return [False]
    slack = now.error / 100 if now.error < math.inf else 0
    ends = ((now.lower, earlier.lower), (now.upper, earlier.upper))
    return [new == old or abs(new - old) <= slack for new, old in ends]


def _is_flat(history: Sequence[Check], width: str) -> bool:
    """Whether four times the samples have taken less than a fifth off a `width` of the checks."""
    now, earlier = (getattr(check, width, None) for check in (history[-1], quarter_way(history)))
    return bool(now and earlier and now > 0.8 * earlier)


def _precision(analysis: Analysis) -> float:
    """About the error that the margins for rounding add up to."""
    evidence, returns = analysis.evidence, analysis.problem.returns
    if evidence is None:
        return 0.0
    steps = returns.horizon or (len(evidence.n) if returns.is_total else 1 / (1 - returns.gamma))
    return 20 * steps * float(evidence.rounding(target_ceilings(analysis)).max())


def _has_undrawn_pairs(analysis: Analysis) -> bool:
    evidence = analysis.evidence
    return evidence is not None and not evidence.n[analysis.problem.covered].all()


def _knife_edge(study: Study) -> str | None:
    """Requests that no number of samples can meet, if the truth lies exactly on an edge."""
    question, standing = study.question, study.standing()
    width = 2 * standing.error
    if question.policy_gap == 0 and standing.policy_gap:
        return _tie(study)
    if question.relative is not None and (standing.ceilings.min(axis=0) >= 0).any():
        return (
            f"The value is still within {width:.2g} of zero, and zero has no relative error. "
            f"Use epsilon= instead. {_GO_ON}"
        )
    if question.threshold is not None and question.epsilon is None and question.relative is None:
        return (
            f"The value is within {width:.2g} of the threshold and may equal it. "
            f"Add epsilon= to say how close is close enough. {_GO_ON}"
        )
    return None


def endless(study: Study, least_draws: int, judge_episodes: bool) -> str | None:
    """A sentence on what never ends, if that keeps the interval open."""
    for analysis in study.asked:
        total, known = analysis.problem.returns.is_total, analysis.known
        if total and len(known.tally) and (cause := _loop(analysis, least_draws)):
            return cause
        _, episodes, cut = known.played
        if judge_episodes and cut and known.budget.local == -math.inf:
            return (
                f"{cut} of the last {episodes} episodes did not end: the policy goes on for ever, "
                "or the environment truncates it. Give a horizon= or a lower gamma."
            )
    return None


def _loop(analysis: Analysis, least_draws: int) -> str | None:
    """A set of states that well-drawn pairs never leave, and that the target leads to."""
    problem, known = analysis.problem, analysis.known
    space, table = problem.space, Table.of_tally(problem.space, known.tally)
    relevant = reachable(table, problem.covered, focus(analysis)[0] > 0)
    relevant &= known.values.sum(axis=0) > 0
    suspects = relevant[space.pair_state] & (known.tally.draws(space.n_pairs) >= least_draws)
    loop, _ = loops(table, suspects & trapped(table, problem.covered)[space.pair_state])
    if (loop >= 0).any():
        who = "No action ever" if problem.policy is None else "The policy never"
        return (
            f"{who} leaves the states {_named(analysis, loop >= 0)}, so the process never ends, "
            "and at gamma=1 no sample rules out a rare way on. End it there with terminated=True, "
            f"or {_OTHER_VALUE}"
        )
    suspects &= table.mean_reward >= 0
    if problem.free_loops is not None:
        suspects &= ~problem.free_loops[1]
    loop, inside = loops(table, suspects)
    if problem.policy is not None or not (loop >= 0).any():
        return None
    if (table.mean_reward[inside] > 0).any():
        return (
            f"A policy seems to gain for ever by looping among the states "
            f"{_named(analysis, loop >= 0)}, so at gamma=1 the optimum is infinite. Use a horizon= "
            "or a gamma below 1, or check minimize= and the sign of the rewards."
        )
    return (
        f"A policy can loop for ever at no cost among the states {_named(analysis, loop >= 0)}. At "
        "gamma=1 no sample rules out a rare way from there to something better, so the bound on "
        f"the optimum cannot close. Instead, {_OTHER_VALUE}"
    )


def _named(analysis: Analysis, states: Bools) -> str:
    return preview([analysis.problem.space.states[s] for s in np.flatnonzero(states).tolist()], 12)


def _tie(study: Study) -> str:
    main, space = study.main, study.space
    assert main.evidence is not None
    lead = rivalry(main.evidence, main.known.q, main.known.chosen[0])
    tied = aggregate(space, None, lead) > 0
    return (
        f"The best actions in the states {_named(main, tied)} are tied, or too close to tell "
        "apart, so no one policy can be shown to be exactly optimal. Ask for a policy_gap above 0. "
        + _GO_ON
    )
