"""Algorithm EmpIRE: double the data until the error estimate falls below ε."""

import math
import time
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from bellcert._arguments import number, whole_number
from bellcert._errors import MAX_SAMPLES, InputError
from bellcert._policy import Policy
from bellcert._result import Check, Question, Result, StopReason
from bellcert._types import Floats, Seed
from bellcert.empire._covariance import NoiseEstimate
from bellcert.empire._estimator import Estimator, Fit
from bellcert.empire._outcome import Epoch, before_any_epoch, to_check, to_result
from bellcert.empire._plug_in import PlugIn
from bellcert.empire._problem import Problem
from bellcert.empire._sampler import OutOfBudget, Sampler
from bellcert.empire._samples import Samples
from bellcert.empire._theorems import Theorem, first_stop, schedule

_PLUG_IN = PlugIn()
_ROUNDING = 1e-14  # of one Bellman backup, relative to the largest value


def evaluate(
    source: Any,
    policy: Policy = None,
    *,
    gamma: float,
    epsilon: float | None = None,
    sweeps: int | None = None,
    delta: float = 0.05,
    estimator: Estimator = _PLUG_IN,
    covariance: Literal["diagonal", "full"] = "diagonal",
    centered: bool = True,
    max_samples: int | None = None,
    rng: Seed = None,
) -> Result:
    """The value of `policy` in every state, by EmpIRE, or by Theorem 1 at a fixed sample size.

    Parameters
    ----------
    source, policy
        As for `bellcert.evaluate`. The source must be generative and list its states.
    gamma
        The discount, below 1.
    epsilon, sweeps
        Give one: the error at which to stop, or the number n of draws at every state. The two
        hold-outs and any warm start come on top of n.
    delta
        All the bounds of the run hold together with probability 1 − δ.
    estimator
        The base algorithm. With any but `PlugIn`, the guarantee is conditional on its contract.
    covariance
        "full" forms the whole matrix (17), which takes a second pass over the data each epoch.
    centered
        Whether b(V) measures V from the middle of its range, or from zero as in the paper.
    max_samples
        The most simulator steps to take. Running out, or Ctrl-C, returns the last epoch's bounds,
        and an exception from the simulator carries them as `error.result`.
    """
    if covariance not in ("diagonal", "full"):
        raise InputError(f"covariance must be 'diagonal' or 'full', not {covariance!r}.")
    problem = Problem.of(source, policy, gamma, optimizing=False)
    run = _Run(problem, estimator, centered, covariance == "full", max_samples, rng)
    return run.answer(epsilon, sweeps, delta)


def optimize(
    source: Any,
    *,
    gamma: float,
    epsilon: float | None = None,
    sweeps: int | None = None,
    delta: float = 0.05,
    estimator: Estimator = _PLUG_IN,
    centered: bool = True,
    max_samples: int | None = None,
    rng: Seed = None,
) -> Result:
    """Every optimal action value, by EmpIRE, or by Theorem 3 at a fixed sample size.

    The arguments are those of `evaluate`. The policy is greedy for the estimate; its gap is
    bounded, but does not decide when to stop.
    """
    problem = Problem.of(source, None, gamma, optimizing=True)
    return _Run(problem, estimator, centered, False, max_samples, rng).answer(
        epsilon, sweeps, delta
    )


class _Run:
    def __init__(
        self,
        problem: Problem,
        estimator: Estimator,
        centered: bool,
        full: bool,
        max_samples: int | None,
        rng: Seed,
    ) -> None:
        if isinstance(estimator, type) or not isinstance(estimator, Estimator):
            raise InputError(
                "estimator must be an object with the methods contract and start, such as "
                f"empire.RootSA(), not {estimator!r}."
            )
        budget = MAX_SAMPLES if max_samples is None else whole_number(max_samples, "max_samples", 0)
        self.problem, self.estimator, self.centered = problem, estimator, centered
        self.proved = type(estimator) is PlugIn  # a subclass may change the fit or the constants
        self.sampler = Sampler(problem, budget)
        self.data = Samples(self.sampler, np.random.default_rng(rng), replayable=full)
        self.noise = NoiseEstimate(self.data, full=full)
        self.latest = before_any_epoch(problem)
        self.history: list[Check] = []

    def answer(self, epsilon: float | None, sweeps: int | None, delta: float) -> Result:
        question = _question(self.problem, epsilon, sweeps, delta)
        try:
            self._run_epochs(self._plan(question, sweeps), question.epsilon or math.inf)
        except OutOfBudget:
            return self._result(question, sweeps, "budget")
        except KeyboardInterrupt:
            return self._result(question, sweeps, "interrupted")
        except InputError:  # it may undo an assumption of the earlier bounds
            raise
        except Exception as error:
            error.result = self._result(question, sweeps, "interrupted")  # type: ignore[attr-defined]
            error.add_note("The bounds certified so far are in this exception's `result`.")
            raise
        return self._result(question, sweeps, "certified")

    def _plan(self, question: Question, sweeps: int | None) -> Iterator[tuple[Theorem, int]]:
        if sweeps is None:
            return schedule(self.problem, self.estimator, question.delta)
        theorem = Theorem.of(self.problem, self.estimator, question.delta)
        if whole_number(sweeps, "sweeps") < theorem.least_sweeps:
            raise InputError(
                f"{theorem.name} gives no bound from {int(sweeps):,} sweeps at this gamma and "
                f"delta. Use sweeps={theorem.least_sweeps} or more, or bellcert.{question.task}."
            )
        return iter([(theorem, int(sweeps))])

    def _run_epochs(self, plan: Iterator[tuple[Theorem, int]], epsilon: float) -> None:
        began, fit = time.perf_counter(), None
        for theorem, n in plan:
            missing = n - self.data.size + self.noise.missing(theorem.holdout_sweeps)
            self.sampler.require_budget(missing)
            fit = fit or self.estimator.start(self.data)
            theta = self._estimate(fit, n, theorem.delta)
            noise = self.noise.at(theta, theorem.holdout_sweeps)
            b = self.problem.b(theta, centered=self.centered)
            error = theorem.error(n, noise, b) + self._numerical_error(theta)
            self.latest = Epoch(theta, error, noise, b, n, theorem.name)
            seconds = time.perf_counter() - began
            self.history.append(to_check(self.problem, self.latest, self.data.steps, seconds))
            if error <= epsilon:
                return

    def _estimate(self, fit: Fit, n: int, delta: float) -> Floats:
        theta = np.array(fit(n, delta), float)
        if self.data.size != n:
            raise InputError(
                f"The estimator was asked for a fit to {n:,} sweeps, but left {self.data.size:,} "
                "in its data. Draw n − data.size more at each call."
            )
        if theta.shape != (self.problem.entries,) or not np.isfinite(theta).all():
            raise InputError(
                f"The estimator returned {theta!r:.200}; it must return {self.problem.entries} "
                "finite numbers, one for each of problem.entries."
            )
        return theta

    def _numerical_error(self, theta: Floats) -> float:
        """The plug-in's contract is for the exact fixed point, so what is left joins φ_s/n."""
        residual = _ROUNDING * float(np.abs(theta).max())
        if self.proved:
            residual += float(np.abs(self.data.empirical.backup(theta) - theta).max())
        return 2 * self.problem.H * residual

    def _result(self, question: Question, sweeps: int | None, reason: StopReason) -> Result:
        notes = self.problem.source.notes_on(question)
        if not self.proved:
            notes += (
                f"The guarantee is conditional on the contract (phi_f, phi_s) of "
                f"{type(self.estimator).__name__}, which Bellcert has not proved.",
            )
        needed = None if reason == "certified" else self._samples_needed(question, sweeps)
        seen, history = self.sampler.seen, tuple(self.history)
        return to_result(self.problem, question, self.latest, seen, reason, history, notes, needed)

    def _samples_needed(self, question: Question, sweeps: int | None) -> int | None:
        noise, b, epsilon = self.latest.noise, self.latest.b, question.epsilon or math.inf
        stop = first_stop(
            self._plan(question, sweeps), lambda theorem, n: theorem.error(n, noise, b) <= epsilon
        )
        left = 0 if stop is None else stop.samples - self.data.steps
        return left if left > 0 else None


def _question(
    problem: Problem, epsilon: float | None, sweeps: int | None, delta: float
) -> Question:
    if (epsilon is None) == (sweeps is None):
        raise InputError("Give exactly one of epsilon, to stop early, and sweeps, for a fixed n.")
    return Question(
        task="optimize" if problem.optimizing else "evaluate",
        gamma=problem.gamma,
        delta=number(delta, "delta", 0, 1, strict=True),
        target="q" if problem.optimizing else "value",
        epsilon=None if epsilon is None else number(epsilon, "epsilon", 0, strict=True),
    )
