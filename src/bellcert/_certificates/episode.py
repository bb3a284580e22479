"""The episode certificate: Theorem 3 of docs/guarantees.md. It needs no states."""

import math
from dataclasses import dataclass

import numpy as np

from bellcert._certificates.bonus import curvature
from bellcert._compiled import kernel
from bellcert._errors import AssumptionError
from bellcert._problem import Returns
from bellcert._sources.recorded import Episodes
from bellcert._tally import Tally
from bellcert._types import SIGNS, TINY, Floats

_BOLDEST = 0.98


def return_ceilings(returns: Returns, episodes: Episodes) -> Floats:
    """Shape (2, N): ceilings of each episode's whole return, whether or not it was cut short."""
    ceilings = np.outer(SIGNS * returns.sign, episodes.total)
    cut = ~episodes.terminated
    lengths, which = np.unique(episodes.steps[cut], return_inverse=True)
    tails = [returns.gamma**length * returns.limits(length) for length in lengths.tolist()]
    ceilings[:, cut] += np.reshape(tails, (-1, 2)).T[:, which]
    sure = returns.limits()[:, np.newaxis]
    impossible = (ceilings + sure[::-1] < -1e-9 * np.abs(episodes.total)).any(axis=0)
    if impossible.any():
        raise AssumptionError(
            f"An episode collected {episodes.total[impossible.argmax()]:.6g}, which contradicts "
            f"return_range={returns.return_range}. Widen that range, or give a horizon= if "
            "you meant the value within a time limit."
        )
    return np.minimum(ceilings, sure)


def room(returns: Returns, known: Floats, baseline: Floats | None) -> Floats:
    """For each side, how far a score can exceed the value, whose ceilings are `known`."""
    spread = 0 if baseline is None else np.max(-np.outer(SIGNS, baseline), axis=1)
    return np.asarray(returns.limits() + known[::-1] + spread)


def place(stake: Floats, room: Floats) -> Floats:
    """Any `stake` that a planner proposes, cut back so that the wealth cannot turn negative."""
    return np.clip(np.nan_to_num(stake), 0, _BOLDEST / np.maximum(room, TINY))


@dataclass(eq=False)
class Wagers:
    """Shape (2, batches): for each side, the stake on every episode of a batch, and their scores.

    A score is a ceiling of the episode's return. `seen` is the largest score minus the mean.
    """

    stake: Floats
    count: Floats
    mean: Floats
    var: Floats
    seen: Floats

    @staticmethod
    def empty() -> "Wagers":
        return Wagers(*np.empty((5, 2, 0)))

    def record(self, stake: Floats, scores: Tally) -> None:
        """Enter one batch. `scores` has one cell for each side."""
        columns = (stake, scores.count, scores.mean, scores.squares / scores.count)
        new = (*columns, scores.high - scores.mean)
        for name, column in zip(("stake", "count", "mean", "var", "seen"), new, strict=True):
            setattr(self, name, np.column_stack([getattr(self, name), column]))

    def ceiling(
        self, side: int, level: float, known: Floats, stake: float = 0.0, offset: float = 0.0
    ) -> float:
        """The least value, within the ceilings `known`, at which the wealth must reach `level`.

        `stake` and `offset` add the pooled certificate's line, which bets from the same purse.
        """
        rows = (
            self.stake[side],
            self.count[side],
            self.mean[side],
            self.var[side],
            self.seen[side],
        )
        low, high = -float(known[1 - side]), float(known[side])
        if not math.isfinite(high - low):
            return high
        return _bisect(*rows, stake, level + offset, low, high)


@kernel
def _bisect(
    bet: Floats,
    count: Floats,
    mean: Floats,
    var: Floats,
    seen: Floats,
    slope: float,
    level: float,
    low: float,
    high: float,
) -> float:
    """Lower `high` only to points that are refuted: the true wealth grows with the value."""
    for _ in range(64):
        value = (low + high) / 2
        wealth = slope * value
        for batch in range(len(bet)):
            if bet[batch] == 0:
                continue
            gain = bet[batch] * (value - mean[batch])
            damped = bet[batch] / (1 + gain)
            penalty = curvature(damped * seen[batch]) * damped * damped * var[batch]
            wealth += count[batch] * (math.log1p(gain) - penalty) if gain > -1 else -math.inf
        low, high = (low, value) if wealth >= level + 1e-6 else (value, high)
    return high
