"""The plug-in estimator, whose contract is proved."""

import math
from dataclasses import dataclass

import numpy as np

from bellcert._types import Floats
from bellcert.empire._estimator import Contract, Fit, bernstein_contract
from bellcert.empire._problem import Problem
from bellcert.empire._samples import Samples


@dataclass(frozen=True)
class PlugIn:
    """Solves the empirical model exactly.

    Let ξ = J̄(θ*) − θ*, the mean noise of the sweeps at the truth.

    When optimising, θ̂ is the fixed point of the γ-contraction J̄, so ‖θ̂ − θ*‖ ≤ H‖ξ‖, and
    Bernstein's inequality bounds ξ at every n.

    When evaluating, θ̂ − θ* = (I + γĜ(P̂ − P))·Gξ. Half of δ goes to Bernstein's inequality for Gξ.
    The other half goes to ‖P̂(x, ·) − P(x, ·)‖₁ ≤ 1/(4γH) in every row, which holds from
    `least_sweeps` on, by Hoeffding's inequality on each set of states. The first factor is then at
    most 1.25.
    """

    def contract(self, problem: Problem, delta: float) -> Contract:
        if problem.optimizing:
            return bernstein_contract(problem, delta)
        subsets = problem.S * math.log(2) + math.log(2 * problem.S / delta)
        least = problem.horizons_squared(32 * problem.gamma**2 * subsets)
        return bernstein_contract(problem, delta / 2, factor=1.25, least_sweeps=least)

    def start(self, data: Samples) -> Fit:
        def fit(n: int, delta: float) -> Floats:
            data.draw(n - data.size)
            return data.empirical.solve()

        return fit


def first_guess(data: Samples, *, warm_start: bool) -> Floats:
    """Zero, or the warm start of the paper's experiments: the plug-in on 2H² separate sweeps."""
    if warm_start:
        return data.aside().draw(data.problem.horizons_squared(2)).solve()
    return np.zeros(data.problem.entries)
