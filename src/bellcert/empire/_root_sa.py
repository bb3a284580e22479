"""ROOT-SA (Mou, Khamaru, Wainwright, Bartlett and Jordan, 2022), the paper's base algorithm.

After a burn-in of B sweeps, v_B = mean Ĵ(θ₀) − θ₀ and θ_B = θ_{B−1} = θ₀. Sweep t > B is then
applied at both of the last two iterates:

    v_t = Ĵ_t(θ_{t−1}) − θ_{t−1} + (t − 1)/t · (v_{t−1} − Ĵ_t(θ_{t−2}) + θ_{t−2})
    θ_t = θ_{t−1} + α_t·v_t

The estimate is the last iterate. No step depends on n, so one run continues across epochs.
"""

import math
from dataclasses import dataclass

import numpy as np

from bellcert._arguments import number, whole_number
from bellcert._compiled import kernel
from bellcert._errors import InputError
from bellcert._types import Floats, Ints
from bellcert.empire._estimator import Contract, Fit, bernstein_contract
from bellcert.empire._plug_in import first_guess
from bellcert.empire._problem import Problem, maximise
from bellcert.empire._samples import Samples


@dataclass(frozen=True, kw_only=True)
class RootSA:
    """Recursive one-over-t stochastic approximation. Its contract is calibrated, not proved.

    Parameters
    ----------
    burn_in
        B, in sweeps; H² by default.
    step_size
        A constant α in (0, 1]; by default α_t = 1/√t.
    restarts
        How often the recursion first runs for 2B sweeps and begins anew from where it got.
        Without a warm start, use about 5.
    warm_start
        Whether θ₀ is the plug-in estimate from 2H² separate sweeps, or zero.
    """

    burn_in: int | None = None
    step_size: float | None = None
    restarts: int = 0
    warm_start: bool = True

    def __post_init__(self) -> None:
        whole_number(self.restarts, "restarts", 0)
        if self.burn_in is not None:
            whole_number(self.burn_in, "burn_in")
        if self.step_size is not None and not number(self.step_size, "step_size", 0, 1):
            raise InputError("step_size must be above 0; None gives the steps 1/√t.")

    def contract(self, problem: Problem, delta: float) -> Contract:
        # The restarts' sweeps do not enter the last run's average, so they must be a small share.
        least = 6 * (2 * int(self.restarts) + 1) * self._burn_in(problem)
        return bernstein_contract(problem, delta, factor=1.25, least_sweeps=least)

    def start(self, data: Samples) -> Fit:
        burn_in = self._burn_in(data.problem)
        recursion = _Recursion(data, first_guess(data, warm_start=self.warm_start), burn_in)
        for _ in range(int(self.restarts)):
            recursion = _Recursion(data, recursion.advance(burn_in, self.step_size), burn_in)
        return lambda n, delta: recursion.advance(n - data.size, self.step_size)

    def _burn_in(self, problem: Problem) -> int:
        return problem.horizons_squared(1) if self.burn_in is None else int(self.burn_in)


class _Recursion:
    def __init__(self, data: Samples, theta: Floats, burn_in: int) -> None:
        self._data, self._t = data, burn_in
        v = data.draw(burn_in).backup(theta) - theta
        self._state = np.array([theta, theta, v])
        self._values = np.array([data.problem.values(theta)] * 2)

    def advance(self, sweeps: int, step_size: float | None) -> Floats:
        problem = self._data.problem
        fixed = (problem.space.first_pair, problem.gamma, float(step_size or 0))
        for block in self._data.sweeps(sweeps):
            _recur(*fixed, *block, self._t, self._state, self._values)
            self._t += len(block.reward)
        return np.array(self._state[0])


@kernel
def _recur(
    first_pair: Ints,
    gamma: float,
    step_size: float,
    successor: Ints,
    reward: Floats,
    t: int,
    state: Floats,
    values: Floats,
) -> None:
    """Update `state`, whose rows are θ_t, θ_{t−1} and v_t, and the `values` of the first two."""
    theta, old_theta, v = state[0], state[1], state[2]
    value, old_value = values[0], values[1]
    for sweep in range(len(reward)):
        t += 1
        memory, step = 1 - 1 / t, step_size or 1 / math.sqrt(t)
        for z in range(len(theta)):
            paid, landed = reward[sweep, z], successor[sweep, z]
            residual = paid + gamma * value[landed] - theta[z]
            old_residual = paid + gamma * old_value[landed] - old_theta[z]
            v[z] = residual + memory * (v[z] - old_residual)
            old_theta[z] = theta[z]
            theta[z] += step * v[z]
        for x in range(len(value)):
            old_value[x] = value[x]
        maximise(first_pair, theta, value)
