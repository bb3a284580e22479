"""Sample sizes calculated from the true model: Monte Carlo, and the oracle."""

import math

import numpy as np
from case import Case
from scipy import optimize, stats

BALANCING_ROUNDS = 500
GAUSSIAN_DRAWS = 20_000


def monte_carlo_steps(case: Case) -> float:
    """Episodes from the start, as many as Maurer and Pontil's bound needs at the true variance."""
    (start,), value = case.targets, case.truth.value
    within = start @ _visits(case, case.gamma**2) @ _step_variance(case)
    variance = within + start @ (value - start @ value) ** 2
    level, width = math.log(4 / case.delta), _return_width(case)

    def excess(n: float) -> float:
        return (
            math.sqrt(2 * variance * level / n) + 7 * width * level / (3 * (n - 1)) - case.epsilon
        )

    return math.ceil(optimize.brentq(excess, 2, 1e18)) * (start @ _visits(case, 1.0)).sum()


def oracle_steps(case: Case) -> float:
    """The draws at which the plug-in's Gaussian limit is within ε with probability 1 − δ."""
    noise = case.targets @ _visits(case, case.gamma) * np.sqrt(_step_variance(case))
    noise = noise[:, noise.max(axis=0) > 1e-9 * noise.max()]
    spread = noise / np.sqrt(_best_shares(noise**2))
    if min(spread.shape) == 1:
        radius = stats.norm.isf(case.delta / 2) * np.linalg.norm(spread, axis=1).max()
    else:
        errors = spread @ np.random.default_rng(0).normal(size=(spread.shape[1], GAUSSIAN_DRAWS))
        radius = np.quantile(np.abs(errors).max(axis=0), 1 - case.delta)
    return (radius / case.epsilon) ** 2


def _best_shares(variances: np.ndarray) -> np.ndarray:
    """The allocation that minimises the largest variance of a target."""
    weights = np.ones(len(variances))
    for _ in range(BALANCING_ROUNDS):
        shares = np.sqrt(weights @ variances)  # Neyman's, for this mixture of targets
        shares /= shares.sum()
        reached = variances @ (1 / shares)
        weights = np.maximum(weights * reached / (weights @ reached), 1e-30)
    return shares


def _visits(case: Case, discount: float) -> np.ndarray:
    chain = case.model.table.transition[case.optimal_pairs].toarray()
    return np.linalg.inv(np.eye(len(chain)) - discount * chain)


def _step_variance(case: Case) -> np.ndarray:
    """Var(R + γV(S′)) in each state, under the optimal policy."""
    table = case.model.table
    returns = table.reward + case.gamma * table.after(case.truth.value)
    return table.average((returns - table.average(returns)[table.pair]) ** 2)[case.optimal_pairs]


def _return_width(case: Case) -> float:
    """The range of a return that follows from what Bellcert is told."""
    if case.return_range is not None:
        return float(np.ptp(case.return_range))
    rewards = np.asarray(case.reward_range or case.model.table.reward)
    return float(np.ptp([rewards, rewards / (1 - case.gamma)]))
