"""Variance-reduced Q-learning (the paper's Appendix C) and, with one action, policy evaluation.

Each of M rounds averages J̄ = mean Ĵ(θ̄) over a fresh batch, then takes K steps from θ = θ̄,

    θ ← (1 − α_k)·θ + α_k·(Ĵ_k(θ) − Ĵ_k(θ̄) + J̄),    α_k = 1/(1 + (1 − γ)k),

and makes the last θ the new θ̄.
"""

import math
from dataclasses import dataclass

from bellcert._compiled import kernel
from bellcert._types import Floats, Ints
from bellcert.empire._estimator import Contract, Fit, bernstein_contract
from bellcert.empire._plug_in import first_guess
from bellcert.empire._problem import Problem, maximise
from bellcert.empire._samples import Samples


@dataclass(frozen=True, kw_only=True)
class VarianceReduced:
    """Variance-reduced Q-learning or policy evaluation. Its contract is calibrated, not proved.

    The tuning depends on n, so each epoch of EmpIRE needs a new pass over n sweeps. They are not
    stored, and making them again costs as many steps as drawing new ones, so it draws new ones.

    Parameters
    ----------
    warm_start
        Whether the first θ̄ is the plug-in estimate from 2H² separate sweeps, or zero.
    """

    warm_start: bool = True

    def contract(self, problem: Problem, delta: float) -> Contract:
        return bernstein_contract(
            problem, delta, factor=1.5, least_sweeps=problem.horizons_squared(500)
        )

    def start(self, data: Samples) -> Fit:
        anchor = first_guess(data, warm_start=self.warm_start)

        def fit(n: int, delta: float) -> Floats:
            nonlocal anchor
            data.clear()
            steps, batches = tuning(data.problem, n, delta)
            for batch in batches:
                anchor = run_round(data, anchor, batch, steps)
            return anchor

        return fit


def tuning(problem: Problem, n: int, delta: float) -> tuple[int, list[int]]:
    """K, and the M batch sizes: a quarter of the sweeps are steps, and batches grow fourfold."""
    smallest = 8 * problem.H**2 * math.log(16 * problem.D * math.log(n) / delta)
    rounds = max(1, math.floor(math.log(n / smallest, 4)))
    steps = n // (4 * rounds)
    left = n - rounds * steps
    total = sum(4**m for m in range(rounds))
    early = [left * 4**m // total for m in range(rounds - 1)]
    return steps, [*early, left - sum(early)]


def run_round(data: Samples, anchor: Floats, batch: int, steps: int) -> Floats:
    problem = data.problem
    recentred = data.draw(batch).backup(anchor)
    fixed = (problem.space.first_pair, problem.gamma, problem.values(anchor), recentred)
    theta, value, k = anchor.copy(), problem.values(anchor), 0
    for block in data.sweeps(steps):
        _descend(*fixed, block.successor, k, theta, value)
        k += len(block.successor)
    return theta


@kernel
def _descend(
    first_pair: Ints,
    gamma: float,
    anchor_value: Floats,
    recentred: Floats,
    successor: Ints,
    k: int,
    theta: Floats,
    value: Floats,
) -> None:
    for sweep in range(len(successor)):
        k += 1
        step = 1 / (1 + (1 - gamma) * k)
        for z in range(len(theta)):
            landed = successor[sweep, z]  # the reward cancels in Ĵ_k(θ) − Ĵ_k(θ̄)
            target = gamma * (value[landed] - anchor_value[landed]) + recentred[z]
            theta[z] += step * (target - theta[z])
        maximise(first_pair, theta, value)
