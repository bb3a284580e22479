"""Recognises runs that cannot finish, and says why. Stopping early never makes a bound false."""

import math
from collections.abc import Sequence

import numpy as np

from bellcert._analysis import Analysis
from bellcert._planning.demand import focus
from bellcert._result import Check
from bellcert._solve.graph import loops, reachable, trapped
from bellcert._space import preview
from bellcert._study import Study
from bellcert._table import Table, aggregate
from bellcert._types import Bools
from bellcert._certificates.policy_gap import rivalry

_PATIENCE = 5_000_000
_FREE_PATIENCE = 10**13
_GO_ON = "Set max_samples to keep trying."


def why_unbounded(study: Study) -> str | None:
    """Before any draw: whether nothing could ever make the interval finite."""
    problem = study.main.problem
    by_states = problem.space.closed and study.main.known.budget.local > -math.inf
    if by_states or np.isfinite(problem.returns.limits()).all():
        return None
    return (
        "At gamma=1 a state or an episode not yet seen could be worth any amount, so no number "
        "of samples bounds the total. Give return_range=, a horizon= or a gamma below 1."
    )


def why_stuck(
    study: Study, history: Sequence[Check], max_samples: int | None, *, free: bool
) -> str | None:
    """After a check: the reason to give up, if there is one. `free` draws allow more patience."""
    now = history[-1]
    patience = _FREE_PATIENCE if free else _PATIENCE + 1000 * study.space.n_pairs
    earlier = [check for check in history if 0 < check.samples <= now.samples / 8]
    shrink = now.error / earlier[-1].error if earlier and 0 < earlier[-1].error < math.inf else 1.0
    stagnant = (
        bool(earlier) and shrink > 0.9 and (now.error == math.inf or earlier[-1].error < math.inf)
    )
    wait = max(patience, max_samples or 0) if not free else min(patience, max_samples or patience)
    if stagnant and (cause := endless(study, wait // 2500, now.samples > wait // 10)):
        return cause
    if max_samples is not None or now.samples < patience:
        return None
    question, standing = study.question, study.standing()
    if question.policy_gap == 0 and standing.policy_gap:
        return _tie(study)
    if question.relative is not None and (standing.ceilings.min(axis=0) >= 0).any():
        return (
            f"The value is still within {2 * now.error:.2g} of zero, and zero has no relative "
            f"error. Use epsilon= instead. {_GO_ON}"
        )
    if question.threshold is not None and question.epsilon is None and question.relative is None:
        return (
            f"The value is within {2 * now.error:.2g} of the threshold and may equal it. "
            f"Add epsilon= to say how close is close enough. {_GO_ON}"
        )
    if stagnant and shrink > 0.999 and now.samples > 20 * patience:
        return f"Eight times the samples have not narrowed the bounds. {_GO_ON}"
    return None


def endless(study: Study, least_draws: int, judge_episodes: bool) -> str | None:
    """A sentence on what never ends, if that keeps the interval open."""
    for analysis in study.analyses:
        returns, known = analysis.problem.returns, analysis.known
        if returns.gamma == 1 and returns.horizon is None and len(known.tally):
            if cause := _loop(analysis, least_draws):
                return cause
        _, episodes, cut = known.played
        if judge_episodes and cut and known.budget.local == -math.inf:
            return (
                f"{cut} of the last {episodes} episodes did not end: the policy goes on for ever, "
                "or the environment truncates it. Give a horizon= or a lower gamma."
            )
    return None


def _loop(analysis: Analysis, least_draws: int) -> str | None:
    problem, known = analysis.problem, analysis.known
    space, table = problem.space, Table.of_tally(problem.space, known.tally)
    well_drawn = problem.covered & (known.tally.draws(space.n_pairs) >= least_draws)
    open_ended = reachable(table, problem.covered, focus(analysis)[0] > 0) & (
        known.values.sum(axis=0) > 0
    )
    stuck = trapped(table, problem.covered) & open_ended
    loop, _ = loops(table, well_drawn & stuck[space.pair_state])
    if (loop >= 0).any():
        who = "No action" if problem.policy is None else "The policy never"
        verb = "leaves" if problem.policy is not None else "has been seen to leave"
        return (
            f"{who} {verb} the states {_named(analysis, loop >= 0)}, so the process never ends, and at "
            "gamma=1 no sample rules out a rare way on. Return terminated=True there, declare "
            "support=, or use a horizon= or a gamma below 1."
        )
    if problem.policy is not None:
        return None
    unpaid = well_drawn & (table.mean_reward >= 0) & open_ended[space.pair_state]
    loop, _ = loops(
        table, unpaid if problem.free_loops is None else unpaid & ~problem.free_loops[1]
    )
    if not (loop >= 0).any():
        return None
    return (
        f"A policy can loop for ever at no cost among the states {_named(analysis, loop >= 0)}. At "
        "gamma=1 no sample rules out a rare way from there to something better, so the bound on "
        "the optimum cannot close. Use a horizon= or a gamma below 1, or declare support=."
    )


def _named(analysis: Analysis, states: Bools) -> str:
    return preview([analysis.problem.space.states[s] for s in np.flatnonzero(states)], 12)


def _tie(study: Study) -> str:
    main, space = study.main, study.space
    assert main.evidence is not None
    lead = rivalry(main.evidence, main.known.q, main.known.chosen[0])
    tied = aggregate(space, None, lead) > 0
    return (
        f"The best actions in the states {_named(main, tied)} are tied, or too close to tell apart, "
        f"so no one policy can be shown to be exactly optimal. Ask for a policy_gap above 0. {_GO_ON}"
    )
