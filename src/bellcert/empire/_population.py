"""What the paper's quantities are on a known model, and what they predict."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bellcert._arguments import number
from bellcert._errors import InputError
from bellcert._policy import Policy
from bellcert._solve.planner import solve_table
from bellcert._sources.model import ModelSimulator, as_generative
from bellcert._table import Table, deterministic
from bellcert._types import Floats, Ints
from bellcert.empire._covariance import require_dense, resolvent
from bellcert.empire._empirical import bellman_noise
from bellcert.empire._estimator import AsPrinted, Estimator
from bellcert.empire._plug_in import PlugIn
from bellcert.empire._problem import Problem
from bellcert.empire._theorems import Stop, first_stop, schedule

_PLUG_IN = PlugIn()
_TIE = 1e-10  # action values this close, relative to the largest, count as equal
_MOST_POLICIES = 1024
_MOST_OPERATIONS = 10**10


class Complexity(NamedTuple):
    """The population functionals.

    Attributes
    ----------
    nu
        The local complexity: (11) when evaluating, (25) when optimising. No estimator's error is
        of smaller order than ν/√n near this model.
    sigma
        The largest standard deviation of R + γV*(X′).
    h_sigma
        σ/(1 − γ), the bound (27) on ν. It is what Theorem 3 estimates.
    exact
        False if there were too many optimal policies to try them all. `nu` is then the largest
        over those tried, and the truth lies between it and `h_sigma`.
    """

    nu: float
    sigma: float
    h_sigma: float
    exact: bool


class _Known(NamedTuple):
    """A problem with its table, its fixed point θ* and the variance of Ĵ(θ*)."""

    problem: Problem
    table: Table
    theta: Floats
    variance: Floats


def complexity(model: Any, gamma: float, policy: Policy = None) -> Complexity:
    """The functionals for evaluating `policy`, or a chain; otherwise those for optimising."""
    known = _solve(model, policy, gamma)
    require_dense(known.problem)
    most = max(1, min(_MOST_POLICIES, _MOST_OPERATIONS // known.problem.S**3))
    policies = _optimal_policies(known)
    nu = max(_nu(known, chosen) for chosen in itertools.islice(policies, most))
    sigma = math.sqrt(known.variance.max())
    return Complexity(nu, sigma, known.problem.H * sigma, next(policies, None) is None)


def stopping_bound(
    model: Any,
    policy: Policy = None,
    *,
    gamma: float,
    epsilon: float,
    delta: float = 0.05,
    estimator: Estimator = _PLUG_IN,
    centered: bool = True,
) -> Stop:
    """Corollaries 2 and 11: with probability 1 − δ, EmpIRE has stopped by this epoch.

    It is the first at which the ceiling (15b) or (33b) is within ε. The samples leave out those
    that the estimator sets aside or clears. The task is chosen as for `complexity`.
    """
    return _predict(_solve(model, policy, gamma), estimator, epsilon, delta, centered, ceiling=True)


def printed_steps(
    model: Any, policy: Policy = None, *, gamma: float, epsilon: float, delta: float = 0.05
) -> int:
    """The simulator steps of EmpIRE as printed, if every estimate were exact. Nothing is drawn.

    It has φ_f = √log(D/δ), φ_s = 0, the true ν or Hσ, and the smallest R_max that is true of the
    model. The task is chosen as for `complexity`.
    """
    known = _solve(model, policy, gamma)
    r_max = float(np.abs(known.table.reward - known.table.mean_reward[known.table.pair]).max())
    known = known._replace(problem=replace(known.problem, r_max=r_max))
    return _predict(known, AsPrinted(_PLUG_IN), epsilon, delta, False, ceiling=False).samples


def _solve(model: Any, policy: Policy, gamma: float) -> _Known:
    source = as_generative(model)
    if not isinstance(source, ModelSimulator):
        raise InputError(f"This needs known probabilities: pass a Model, not {model!r:.100}.")
    optimizing = policy is None and not source.space.is_chain
    problem = Problem.of(source, policy, gamma, optimizing=optimizing)
    table = problem.induced(source.table)
    theta = solve_table(table, problem.gamma)[1]
    return _Known(problem, table, theta, bellman_noise(problem, table, theta))


def _predict(
    known: _Known,
    estimator: Estimator,
    epsilon: float,
    delta: float,
    centered: bool,
    *,
    ceiling: bool,
) -> Stop:
    problem = known.problem
    epsilon = number(epsilon, "epsilon", 0, strict=True)
    if problem.optimizing:
        noise = problem.H * math.sqrt(known.variance.max())
    else:
        require_dense(problem)
        noise = _nu(known, np.arange(problem.entries))
    b = problem.b(known.theta, centered=centered)
    stop = first_stop(
        schedule(problem, estimator, number(delta, "delta", 0, 1, strict=True)),
        lambda theorem, n: (theorem.ceiling if ceiling else theorem.error)(n, noise, b) <= epsilon,
    )
    if stop is None:
        raise InputError(f"No number of samples within reach gives epsilon={epsilon}; raise it.")
    return stop


def _nu(known: _Known, chosen: Ints) -> float:
    """√max_z Σ_w G_π(z, w)²·var(w), for the policy π that takes the entries `chosen`.

    G_π = (I − γP^π)⁻¹ is between entries. It equals I + γP·G on the chosen columns and I on the
    others, where G is the smaller resolvent between states. With one action, this is (11).
    """
    problem, table, _, variance = known
    between_states = resolvent(problem, table, deterministic(problem.space, chosen))
    later = problem.gamma * (table.transition[:, np.flatnonzero(problem.acting)] @ between_states)
    later[chosen, np.arange(len(chosen))] += 1
    own = variance.copy()
    own[chosen] = 0
    return math.sqrt((own + later**2 @ variance[chosen]).max())


def _optimal_policies(known: _Known) -> Iterator[Ints]:
    """Every optimal deterministic policy, counting actions with the same outcomes as one."""
    problem, table, theta, _ = known
    shortfall = problem.values(theta)[problem.space.pair_state] - theta
    options: dict[int, dict[tuple[bytes, ...], int]] = {}
    for entry in np.flatnonzero(shortfall <= _TIE * np.abs(theta).max()).tolist():
        rows = slice(table.pointer[entry], table.pointer[entry + 1])
        columns = (table.successor, table.probability, table.reward)
        outcomes = tuple(column[rows].tobytes() for column in columns)
        options.setdefault(problem.space.pair_state[entry], {}).setdefault(outcomes, entry)
    return map(np.array, itertools.product(*(tied.values() for tied in options.values())))
