"""The paper's error estimates, and the schedule on which EmpIRE checks them.

`noise` is ν when evaluating and Hσ when optimising, and `b` is b(θ). An error estimate takes them
from the data. Its ceiling takes the true ones, and bounds the estimate.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar, NamedTuple

from bellcert._errors import InputError
from bellcert.empire._estimator import Contract, Estimator
from bellcert.empire._problem import Problem


class Theorem(ABC):
    """A theorem for one estimator. Each of its `events` fails with probability `delta` at most."""

    name: ClassVar[str]
    events: ClassVar[int]

    def __init__(self, problem: Problem, estimator: Estimator, total_delta: float) -> None:
        self.problem, self.delta = problem, total_delta / self.events
        contract = estimator.contract(problem, self.delta)
        if not isinstance(contract, Contract):
            raise InputError(
                f"The estimator's contract is {contract!r}; return empire.Contract(phi_f, phi_s)."
            )
        self.phi_f, self.phi_s = contract.phi_f, contract.phi_s
        self.least_sweeps = max(int(contract.least_sweeps), self._least_sweeps())

    @staticmethod
    def of(problem: Problem, estimator: Estimator, total_delta: float) -> "Theorem":
        return (Theorem3 if problem.optimizing else Theorem1)(problem, estimator, total_delta)

    @property
    def holdout_sweeps(self) -> int:
        """The size of each of the two hold-outs."""
        return 0

    @abstractmethod
    def error(self, n: int, noise: float, b: float) -> float:
        """The error estimate E from n sweeps, for which ‖θ̂ − θ*‖ ≤ E."""

    @abstractmethod
    def ceiling(self, n: int, noise: float, b: float) -> float:
        """The population quantity that E does not exceed."""

    @abstractmethod
    def _least_sweeps(self) -> int:
        """The n from which the error's own effect on the noise estimate can be absorbed."""

    def log(self, count: float) -> float:
        """log(count/δ)."""
        return math.log(count / self.delta)

    def _sum(self, n: int, fast: float, slow: float, tail: float) -> float:
        """The shape that all four bounds share."""
        phi_f, H = self.phi_f, self.problem.H
        return phi_f * fast / math.sqrt(n) + slow * self.phi_s / n + phi_f * H * tail / (n - 1)


class Theorem1(Theorem):
    """Policy evaluation. The events are the contract, the sample variance and the hold-outs."""

    name = "EmpIRE Theorem 1"
    events = 3

    @property
    def holdout_sweeps(self) -> int:
        """EmpIRE's h, which exceeds the 24H²·log(8S²/δ) that Lemma 5 needs."""
        return self.problem.horizons_squared(32 * self.log(4 * self.problem.S**2))

    def error(self, n: int, noise: float, b: float) -> float:
        """(14), with the φ_f that its last term has in the proof but not in print."""
        tail = 6 * b * math.sqrt(self.log(8 * self.problem.S))
        return self._sum(n, fast=2 * math.sqrt(6) * noise, slow=2, tail=tail)

    def ceiling(self, n: int, noise: float, b: float) -> float:
        """(15b)."""
        tail = 40 * b * math.sqrt(self.log(8 * self.problem.S))
        return self._sum(n, fast=14 * noise, slow=4, tail=tail)

    def _least_sweeps(self) -> int:
        # Enough for the one condition that the proof uses: φ_f·H·√(8/n)·(1 + √(log(S/δ)/(n−1))) ≤ ½
        floor = 32 * (self.phi_f * self.problem.H) ** 2
        return math.ceil(floor * (1 + math.sqrt(self.log(self.problem.S) / (floor - 1))) ** 2)


class Theorem3(Theorem):
    """Optimisation. The events are the contract and the sample variance."""

    name = "EmpIRE Theorem 3"
    events = 2

    def error(self, n: int, noise: float, b: float) -> float:
        """(32)."""
        tail = 8 * b * math.sqrt(2 * self.log(self.problem.D))
        return self._sum(n, fast=2 * math.sqrt(2) * noise, slow=2, tail=tail)

    def ceiling(self, n: int, noise: float, b: float) -> float:
        """(33b) as the proof gives it. In print, its last term is less than that of (32)."""
        tail = 23 * b * math.sqrt(self.log(2 * self.problem.D))
        return self._sum(n, fast=7 * noise, slow=6, tail=tail)

    def _least_sweeps(self) -> int:
        return self.problem.horizons_squared(32 * self.phi_f**2 * self.log(4 * self.problem.D))


class Stop(NamedTuple):
    """An epoch, counted from 1, and the simulator steps in its data and its hold-outs."""

    epochs: int
    samples: int


def schedule(problem: Problem, estimator: Estimator, delta: float) -> Iterator[tuple[Theorem, int]]:
    """EmpIRE's epochs m = 1, 2, …: the theorem at δ/2ᵐ, and N_m = 2ᵐ·32H²·φ_f²·log(4D/δ_m)."""
    n = 0
    for m in itertools.count(1):
        theorem = Theorem.of(problem, estimator, delta / 2**m)
        size = problem.horizons_squared(2**m * 32 * theorem.phi_f**2 * theorem.log(4 * problem.D))
        n = max(size, theorem.least_sweeps, n)
        yield theorem, n


def first_stop(
    epochs: Iterator[tuple[Theorem, int]], stops: Callable[[Theorem, int], bool]
) -> Stop | None:
    """The first of `epochs` at which `stops(theorem, n)`; None if it is beyond any computer."""
    for m, (theorem, n) in enumerate(itertools.islice(epochs, 200), 1):
        if stops(theorem, n):
            return Stop(m, (n + 2 * theorem.holdout_sweeps) * theorem.problem.entries)
    return None
