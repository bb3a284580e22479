"""What EmpIRE asks of a base algorithm, which is otherwise a black box."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias, runtime_checkable

from bellcert._arguments import number, whole_number
from bellcert._types import Floats
from bellcert.empire._problem import Problem
from bellcert.empire._samples import Samples

Fit: TypeAlias = Callable[[int, float], Floats]
"""`fit(n, delta)` grows its data to exactly n sweeps and returns θ, with one number an entry."""


@dataclass(frozen=True)
class Contract:
    """The promise that, from n ≥ `least_sweeps` sweeps and with probability 1 − δ,

    (13)  ‖V̂ − V*‖ ≤ φ_f·ν/√n + φ_s/n      when evaluating,
    (31)  ‖Q̂ − Q*‖ ≤ φ_f·Hσ/√n + φ_s/n     when optimising.
    """

    phi_f: float
    phi_s: float
    least_sweeps: int = 0

    def __post_init__(self) -> None:
        number(self.phi_f, "phi_f", 1, 1e100)
        number(self.phi_s, "phi_s", 0)
        whole_number(self.least_sweeps, "least_sweeps", 0)


@runtime_checkable
class Estimator(Protocol):
    """A base algorithm. The bounds on its estimates hold if its contract does."""

    def contract(self, problem: Problem, delta: float, /) -> Contract:
        """The constants at the failure probability `delta`, fixed before any draw."""

    def start(self, data: Samples, /) -> Fit:
        """Begin a run on the empty set `data`. The fit is called once an epoch, with growing n."""


@dataclass(frozen=True)
class AsPrinted:
    """`estimator` under the constants that the paper quotes: φ_f = √log(D/δ) and φ_s = 0.

    These are orders of magnitude, and no estimator is known to meet them. They serve to
    reproduce the paper.
    """

    estimator: Estimator

    def contract(self, problem: Problem, delta: float) -> Contract:
        return Contract(max(1.0, math.sqrt(math.log(problem.D / delta))), 0.0)

    def start(self, data: Samples) -> Fit:
        return self.estimator.start(data)


def bernstein_contract(
    problem: Problem, delta: float, *, factor: float = 1.0, least_sweeps: int = 0
) -> Contract:
    """Bernstein's inequality on 2D tails of a mean whose noise is `factor` times the plug-in's."""
    log = math.log(2 * problem.D / delta)
    phi_s = factor**2 * problem.H * problem.noise_bound * log / 3
    return Contract(factor * math.sqrt(2 * log), phi_s, least_sweeps)
