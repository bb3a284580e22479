"""The three stopping rules that the figures compare, on the paper's examples."""

import math
from typing import Any, NamedTuple

import numpy as np

import bellcert
from bellcert._result import Result
from bellcert._sources.source import Generative
from bellcert._types import ALL, Floats, Seed
from bellcert.empire._algorithm import evaluate, optimize
from bellcert.empire._covariance import NoiseEstimate
from bellcert.empire._estimator import AsPrinted, Estimator
from bellcert.empire._problem import Problem
from bellcert.empire._root_sa import RootSA
from bellcert.empire._sampler import Sampler
from bellcert.empire._samples import Samples
from bellcert.empire._two_state import two_state

_ROOT_SA = RootSA()


class Case(NamedTuple):
    """Evaluation of the two-state chain, or optimisation of Example 1, to within ε."""

    optimizing: bool
    lam: float
    gamma: float
    epsilon: float

    @property
    def entries(self) -> int:
        return 4 if self.optimizing else 2

    @property
    def worst_sweeps(self) -> float:
        """The paper's baseline, from (28), with no constant and no logarithm."""
        return 1 / (self.epsilon**2 * (1 - self.gamma) ** 3)

    def source(self, *, noiseless: bool = True) -> Generative:
        """Rewards are declared to be in [0, 1] and, as in the paper, free of noise."""
        return self._model().simulator(reward_range=(0, 1), deterministic_rewards=noiseless)

    def truth(self) -> Floats:
        return self._model().solve(self.gamma).q.ravel()

    def _model(self) -> "bellcert.Model":
        return two_state(self.gamma, self.lam, 2 if self.optimizing else 1)


class Run(NamedTuple):
    """The final estimate, and the simulator steps and the error bound at each check."""

    theta: Floats
    checks: list[tuple[int, float]]


def printed(case: Case, rng: Seed, estimator: Estimator = _ROOT_SA) -> Run:
    """EmpIRE with the paper's schedule, its b(θ), and the constants that it quotes."""
    ask = optimize if case.optimizing else evaluate
    asked: dict[str, Any] = {"gamma": case.gamma, "epsilon": case.epsilon, "rng": rng}
    return _run_of(ask(case.source(), estimator=AsPrinted(estimator), centered=False, **asked))


def lighter(case: Case, rng: Seed, estimator: Estimator = _ROOT_SA) -> Run:
    """The rule behind the paper's plots. Nothing proves it, so it is never a certificate.

    It checks at n = 4H², 8H², … sweeps, halving δ from 0.1, and its hold-outs stay at H² each.
    Two slips of the authors' code are mended: a hold-out is a matrix, not the scalar mean of one,
    and the noise when optimising is Hσ̂, not σ̂.
    """
    problem = Problem.of(case.source(), None, case.gamma, optimizing=case.optimizing)
    data = Samples(Sampler(problem), np.random.default_rng(rng))
    fit, noise = estimator.start(data), NoiseEstimate(data)
    holdout = problem.horizons_squared(1)
    held_out = noise.missing(holdout)
    total, delta, checks = 4 * holdout, 0.1, []
    while True:
        n = total - held_out
        theta = fit(n, delta)
        span = float(np.ptp(problem.values(theta)[:-1]))
        bound = 2 * noise.at(theta, holdout) * math.log(1 / delta) / math.sqrt(n)
        bound += math.log(8 * problem.D / delta) * problem.H * span / n
        checks.append((data.steps, bound))
        if bound <= case.epsilon:
            return Run(theta, checks)
        total, delta = 2 * total, delta / 2


def default(case: Case, rng: Seed, max_samples: int | None = None) -> Run:
    """Bellcert's own certificate, asked for what EmpIRE gives: every value, or every Q."""
    asked: dict[str, Any] = {"gamma": case.gamma, "epsilon": case.epsilon, "rng": rng}
    asked |= {"start": ALL, "max_samples": max_samples, "progress": False}
    # Told that rewards are noiseless, it could settle λ = 1.5 from the rewards alone, in a sweep.
    source = case.source(noiseless=False)
    if case.optimizing:
        return _run_of(bellcert.optimize(source, target="q", policy_gap=math.inf, **asked))
    return _run_of(bellcert.evaluate(source, **asked))


def _run_of(result: Result) -> Run:
    theta = result.q if result.question.task == "optimize" else result.value
    assert theta is not None  # every state is the target
    return Run(theta.ravel(), [(check.samples, check.error) for check in result.history])
