"""The plug-in estimate of the instance-dependent noise. An estimate, not a bound."""

import math

import numpy as np

from bellcert._analysis import Analysis
from bellcert._certificates.evidence import Evidence
from bellcert._certificates.plug_in import PlugIn
from bellcert._planning.demand import focus
from bellcert._planning.episodes import score_moments
from bellcert._table import deterministic
from bellcert._types import UPPER


def standard_error(analysis: Analysis) -> float | None:
    """√Σ occupancy²·variance/n, at the worst state of the target."""
    problem, known = analysis.problem, analysis.known
    if not len(known.tally) or problem.returns.horizon is not None:
        episodes = known.wagers.count[UPPER].sum()
        return math.sqrt(score_moments(analysis)[1] / episodes) if episodes else None
    evidence = Evidence(problem, known.tally, known.budget.local)
    policy = problem.policy_at(0)
    if policy is None:
        policy = deterministic(problem.space, known.chosen[0])
    model = PlugIn(evidence, policy, known.q_estimate, dense=problem.by_state)
    if not model.terminates:
        return None
    noise = model.average(policy * model.var / np.maximum(evidence.n, 1))
    if model.is_dense:
        return math.sqrt((model.inverse**2 @ noise).max(where=problem.targeted, initial=0))
    inflow = focus(analysis)[0]
    if problem.by_state:  # too many states to try each: take the one with the widest interval
        inflow = 1.0 * (np.arange(len(inflow)) == inflow.argmax())
    variance = model.pull_back(inflow[:, np.newaxis])[0][:, 0] ** 2 @ noise
    if problem.from_resets and known.resets.total:
        variance += inflow @ (model.x - inflow @ model.x) ** 2 / known.resets.total
    return math.sqrt(variance)
