"""Estimates of the instance-dependent noise: (17)–(19) for evaluation, (34) for optimisation."""

import math
from collections.abc import Iterable

import numpy as np

from bellcert._errors import require_within
from bellcert._solve.linear import Resolvent
from bellcert._table import Table
from bellcert._types import Floats
from bellcert.empire._problem import Problem
from bellcert.empire._sampler import Sweeps
from bellcert.empire._samples import Samples

_MAX_DENSE_STATES = 5_000


class NoiseEstimate:
    """Estimates ν from the data and two hold-outs when evaluating, and Hσ when optimising.

    With `full`, the whole matrix (17) is formed, from a second pass over the data. Otherwise only
    its diagonal is: the states are drawn independently, so the rest of it has mean zero.
    """

    def __init__(self, data: Samples, *, full: bool = False) -> None:
        self._data, self._full = data, full
        self._holdouts = [] if data.problem.optimizing else [data.aside(), data.aside()]
        if self._holdouts:
            require_dense(data.problem)

    def missing(self, holdout_sweeps: int) -> int:
        """The sweeps that would top up both hold-outs to `holdout_sweeps`."""
        return sum(holdout_sweeps - holdout.size for holdout in self._holdouts)

    def at(self, theta: Floats, holdout_sweeps: int) -> float:
        problem = self._data.problem
        if problem.optimizing:
            return problem.H * math.sqrt(self._data.empirical.variance(theta).max())  # (34)
        for holdout in self._holdouts:
            holdout.draw(holdout_sweeps - holdout.size)
        first, second = (resolvent(problem, h.empirical.table) for h in self._holdouts)  # (18)
        if self._full:
            first = first @ streaming_covariance(problem, self._data.replay(), theta)
        else:
            first *= self._data.empirical.variance(theta)
        # The diagonal of (19), Ĝ₁·Ĉ·Ĝ₂ᵀ, which is not symmetric and can be negative.
        return math.sqrt(np.abs(np.einsum("xy,xy->x", first, second)).max())


def streaming_covariance(problem: Problem, blocks: Iterable[Sweeps], theta: Floats) -> Floats:
    """(17): the sum over pairs of sweeps is the unbiased sample covariance of Ĵ(θ)."""
    values = problem.values(theta)
    n, mean, moment = 0, np.zeros(problem.entries), np.zeros((problem.entries, problem.entries))
    for successor, reward in blocks:
        targets = reward + problem.gamma * values[successor]
        n += len(targets)
        before = targets - mean
        mean += before.sum(axis=0) / n
        moment += before.T @ (targets - mean)
    return moment / (n - 1)


def resolvent(problem: Problem, table: Table, policy: Floats | None = None) -> Floats:
    """G = (I − γP)⁻¹ between the states that act, under `policy` if there is a choice."""
    policy = np.ones(problem.entries) if policy is None else policy
    inverse = Resolvent(table.chain(policy, problem.gamma)).inverse()
    return inverse[np.ix_(problem.acting, problem.acting)]


def require_dense(problem: Problem) -> None:
    remedy = "ν needs a dense S × S inverse, which bellcert.evaluate does without"
    require_within(problem.space.n_states, _MAX_DENSE_STATES, "states", remedy)
