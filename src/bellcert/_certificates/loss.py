"""What a frozen policy π loses against the optimum: Theorem 6 of docs/guarantees.md.

The loss V* − V^π solves the optimality equation of the same process paid in π's advantages, so the
local certificate bounds it, given ceilings of those advantages.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from bellcert._certificates.evidence import Evidence
from bellcert._certificates.noise import Noise
from bellcert._certificates.plug_in import PlugIn
from bellcert._certificates.pooled import largest_form
from bellcert._problem import Problem
from bellcert._tally import Tally
from bellcert._types import LOWER, SIGNS, UPPER, Floats


def advantage_ceilings(model: PlugIn, noise: Noise) -> Floats:
    """For each pair, a ceiling of Q(z) − V(s) = q(z) − x(s) + ζ(z) + (γp̂_z − 1_s)ĜΠζ."""
    owner = model.space.pair_state
    up, down = model.average(noise.zeta[UPPER]), model.average(noise.zeta[LOWER])
    if model.is_dense:
        indirect = largest_form(model.routes.T, up, down)
        indirect += 2 * model.inverse_error * max(up.max(), down.max())
    else:
        drift = (noise.values - SIGNS[:, np.newaxis] * model.x).max(axis=0)
        indirect = down[owner] + model.detour @ drift
    ceilings: Floats = model.q - model.x[owner] + noise.zeta[UPPER] + indirect
    return ceilings


class LossEvidence(Evidence):
    """The fresh draws of `problem`, with every reward replaced by its pair's `advantage`."""

    def __init__(self, problem: Problem, tally: Tally, advantage: Floats, log_delta: float) -> None:
        self._advantage = advantage
        self._most = float(problem.returns.limits().sum())
        unlimited = replace(problem.returns, return_range=(-math.inf, math.inf))
        support = None if problem.support is None else self._repaid(problem.support)
        optimal = replace(problem, returns=unlimited, policy=None, support=support)
        super().__init__(optimal, self._repaid(tally), log_delta)

    def _repaid(self, tally: Tally) -> Tally:
        paid = self._advantage[tally.pair]
        return replace(tally, mean=paid, squares=np.zeros(len(tally)), low=paid, high=paid)

    @cached_property
    def top_rewards(self) -> Floats:
        return np.asarray(SIGNS[:, np.newaxis] * self._advantage)

    def undiscovered(self, side: int, step: int) -> float:
        return self._most
