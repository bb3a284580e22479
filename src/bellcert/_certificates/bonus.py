"""How far a true mean can lie above its sample mean: Lemma 1 of docs/guarantees.md."""

import math

import numpy as np

from bellcert._compiled import kernel
from bellcert._types import Floats

# The wealth is averaged over all bets λ. The prior density of u = log(λ·scale) is
# SPREAD / (2·(SPREAD + |u|)²), and the bound looks at the bets between WINDOW·λ and λ.
SPREAD = 2.5
WINDOW = 0.75
_MEAN_BET = (1 + WINDOW) / 2
_MEAN_SQUARED_BET = (1 + WINDOW + WINDOW**2) / 3


@kernel
def curvature(c: float) -> float:
    """A number k with log(1 + x) ≥ x − k·x² for all x ≥ −c."""
    if c < 0.02:
        return 0.5 + 0.35 * max(c, 0.0)  # above the series ½ + c/3 + c²/4 + …
    return (-math.log1p(-c) - c) / (c * c) if c < 1 else math.inf


@kernel
def _window_cost(distance: float) -> float:
    """−log of the prior mass of a window whose top is at |log(λ·scale)| = distance."""
    reach = SPREAD + distance - math.log(WINDOW)
    return math.log(2 * reach * reach / (SPREAD * (1 - WINDOW)))


@kernel
def bonus(n: Floats, var: Floats, seen: Floats, room: Floats, level: float, scale: float) -> Floats:
    """Per pair, a bound on the true mean minus the mean of its `n` draws.

    `var`, `seen` and `room` bound from above the draws' variance, the largest draw minus their
    mean, and the largest possible draw minus their mean. `level` is −log of the chance of error.
    """
    out = room.copy()
    least_level = level + _window_cost(0.0)
    for z in range(len(n)):
        if n[z] == 0 or not 0 < room[z] < math.inf:
            continue
        # Any bet is valid. This is about the best: by the noise, or as large as the room allows.
        rate = min(least_level / (n[z] * _MEAN_BET), 50.0)
        lift = math.expm1(rate)
        noise = math.sqrt(var[z] * _MEAN_SQUARED_BET / (2 * rate * _MEAN_BET))
        caution = max(noise + 0.6 * seen[z], 1.05 * seen[z]) / (1 + WINDOW * lift)
        bet = 1 / max(caution, room[z] / (1 + lift))

        rate = (level + _window_cost(abs(math.log(bet * scale)))) / (n[z] * _MEAN_BET)
        damped = bet / (1 + WINDOW * lift)
        penalty = curvature(damped * seen[z]) * damped * damped * var[z]
        distance = math.expm1(rate + penalty * _MEAN_SQUARED_BET / _MEAN_BET) / bet
        if distance < room[z]:
            out[z] = max(distance, room[z] - 1 / bet)
    return out


def mean_ceiling(values: Floats, counts: Floats, top: float, level: float, scale: float) -> float:
    """A bound on the mean of a variable below `top` that took values[i] counts[i] times."""
    if not len(values) or not np.isfinite(values).all():
        return top
    mean = np.average(values, weights=counts)
    var = np.average((values - mean) ** 2, weights=counts)
    n, var, seen, room = np.array([[counts.sum()], [var], [values.max() - mean], [top - mean]])
    rounding = 1e-12 * np.abs(values).max()
    return min(top, float(mean + bonus(n, var, seen, room, level, scale)[0] + rounding))
