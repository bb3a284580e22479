"""The pooled certificate's memory of its bets. Its size does not grow with the checks."""

from dataclasses import dataclass

import numpy as np

from bellcert._compiled import kernel
from bellcert._tally import Tally
from bellcert._types import Floats, Ints

MAX_ENTRIES = 50_000_000
"""The most cells × targets that are kept, at 24 bytes each (40 if rewards vary within a cell)."""


@dataclass(frozen=True, eq=False)
class Stakes:
    """One batch's bets: `weights` (P, T) for each draw at `pairs`, worth `total` (T,)."""

    pairs: Ints
    weights: Floats
    total: Floats


@dataclass(eq=False)
class Ledger:
    """Sums over the draws of each cell that was bet on, for each target.

    Attributes
    ----------
    total
        Shape (T,): the sum of the batches' stakes.
    key, reference
        Each cell's key in the tally, and a reward r from which its own are measured.
    weight, square, peak
        Shape (cells, T): Σw, Σw² and the largest |w|.
    paid
        Shape (T,): Σw·(R − r) over all cells.
    cross, spread
        Shape (cells, T): Σw²·(R − r) and Σw²·(R − r)²; no rows while every R has been r.
    """

    total: Floats
    key: Ints
    reference: Floats
    weight: Floats
    square: Floats
    peak: Floats
    paid: Floats
    cross: Floats
    spread: Floats

    @staticmethod
    def empty(targets: int) -> "Ledger":
        keys, none = np.empty(0, np.int64), np.empty((0, targets))
        return Ledger(
            np.zeros(targets), keys, np.empty(0), none, none, none, np.zeros(targets), none, none
        )

    def record(self, stakes: Stakes, draws: Tally) -> None:
        """Enter the `draws` of a batch, or of a prefix of it, on which `stakes` were placed."""
        draws = draws.select(np.isin(draws.pair, stakes.pairs))
        fresh = ~np.isin(draws.key, self.key)
        if fresh.any():
            self._insert(draws.key[fresh], draws.mean[fresh])
        rows = np.searchsorted(self.key, draws.key)
        shift = draws.mean - self.reference[rows]
        if not len(self.cross) and (shift.any() or draws.squares.any()):
            self.cross, self.spread = np.zeros_like(self.weight), np.zeros_like(self.weight)
        batch = (np.searchsorted(stakes.pairs, draws.pair), draws.count, shift, draws.squares)
        sums = (self.weight, self.square, self.peak, self.paid, self.cross, self.spread)
        _record(rows, stakes.weights, *batch, *sums)
        self.total = self.total + stakes.total

    def _insert(self, keys: Ints, rewards: Floats) -> None:
        places = np.searchsorted(self.key, keys)
        self.key = np.insert(self.key, places, keys)
        self.reference = np.insert(self.reference, places, rewards)
        for name in ("weight", "square", "peak", *(("cross", "spread") if len(self.cross) else ())):
            setattr(self, name, np.insert(getattr(self, name), places, 0.0, axis=0))


@kernel
def _record(
    rows: Ints,
    weights: Floats,
    slot: Ints,
    count: Ints,
    shift: Floats,
    squares: Floats,
    weight: Floats,
    square: Floats,
    peak: Floats,
    paid: Floats,
    cross: Floats,
    spread: Floats,
) -> None:
    for cell in range(len(rows)):
        row, n = rows[cell], count[cell]
        for t in range(len(paid)):
            w = weights[slot[cell], t]
            weight[row, t] += n * w
            square[row, t] += n * w * w
            peak[row, t] = max(peak[row, t], abs(w))
            if len(cross):
                paid[t] += n * w * shift[cell]
                cross[row, t] += n * w * w * shift[cell]
                spread[row, t] += w * w * (n * shift[cell] ** 2 + squares[cell])
