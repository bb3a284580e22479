"""The pooled certificate: Theorem 6 of docs/guarantees.md.

Each target has one wealth for each side, the product of 1 ∓ w·(Y − Q) over all draws, where the
weight w ≥ 0 of a draw was fixed before its batch.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bellcert._certificates.bonus import curvature
from bellcert._certificates.noise import Noise
from bellcert._certificates.plug_in import PlugIn
from bellcert._compiled import kernel
from bellcert._tally import Tally
from bellcert._types import END, LOWER, SIGNS, UPPER, Floats, Ints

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
        Shape (cells, T): Σw, Σw² and the largest w.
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


class Line(NamedTuple):
    """For each target and one side: log-wealth ≥ stake·(its value, signed) − offset.

    `leading` and `loss` are the parts of the offset due to the draws' own variance and to the loss;
    only the planner reads them.
    """

    stake: Floats
    offset: Floats
    leading: Floats
    loss: Floats


def wealth_line(ledger: Ledger, model: PlugIn, noise: Noise, targets: Floats, side: int) -> Line:
    """Bound the log-wealth from below. `targets` has shape (S, T)."""
    evidence, sign = model.evidence, SIGNS[side]
    table, gamma, owner = evidence.table, evidence.gamma, model.space.pair_state
    cells = np.searchsorted(evidence.tally.key, ledger.key)
    pair, successor = table.pair[cells], table.successor[cells]

    # Y − Q = residual + e, where e = γ(Δ(s′) − p̂·Δ) − ζ is linear in the unknowns.
    base = sign * (gamma * table.after(model.x)[cells] - model.q[pair])
    radius = noise.deviation[cells] + noise.zeta.max(axis=0)[pair]
    adverse = (
        evidence.extremes[side][cells] + base + noise.deviation[cells] + noise.zeta[1 - side, pair]
    )
    residual = sign * ledger.reference + base
    pairs, slot = np.unique(pair, return_inverse=True)
    sums = (ledger.weight, ledger.square, ledger.peak, ledger.cross, ledger.spread)
    constant, leading, at_pair, at_state = _expand(
        *sums, sign, residual, radius, adverse, slot, successor, len(pairs), len(model.x)
    )
    constant += sign * ledger.paid

    # What the bets' linear part misses of the target is a form in ζ and the loss.
    missed = sign * targets * ledger.total
    missed += gamma * (at_state - table.transition[pairs].T @ at_pair)
    pulled, error = model.pull_back(missed)
    unstaked = np.ones(len(owner), bool)
    unstaked[pairs] = False
    up, down = (model.average(noise.zeta[s] * unstaked) for s in (UPPER, LOWER))
    mismatch = pulled[owner[pairs]] * model.policy[pairs, np.newaxis] - at_pair
    constant += _largest(mismatch, *noise.zeta[:, pairs]) + _largest(pulled, up, down)
    constant += error * noise.zeta.max()
    loss = noise.loss @ np.maximum(missed, 0)
    estimate = sign * ledger.total * (model.x @ targets)
    rounding = 1e-12 * (ledger.weight.sum(axis=0) * np.abs(model.q).max() + np.abs(constant))
    return Line(ledger.total, estimate + constant + loss + rounding, leading, loss)


def _largest(coefficients: Floats, above: Floats, below: Floats) -> Floats:
    """The largest value of each column's linear form over the box from −below to above."""
    form: Floats = (above + below) @ np.maximum(coefficients, 0) - below @ coefficients
    return form


@kernel
def _expand(
    weight: Floats,
    square: Floats,
    peak: Floats,
    cross: Floats,
    spread: Floats,
    sign: float,
    residual: Floats,
    radius: Floats,
    adverse: Floats,
    slot: Ints,
    successor: Ints,
    n_pairs: int,
    n_states: int,
) -> tuple[Floats, Floats, Floats, Floats]:
    """−log-wealth ≤ constant + Σ_cells c·e. Returns the coefficients c by pair and by next state."""
    targets = weight.shape[1]
    constant, leading = np.zeros(targets), np.zeros(targets)
    at_pair, at_state = np.zeros((n_pairs, targets)), np.zeros((n_states, targets))
    for cell in range(len(weight)):
        d = residual[cell]
        for t in range(targets):
            if weight[cell, t] == 0:
                continue
            k = curvature(peak[cell, t] * adverse[cell])
            first, second = square[cell, t] * d, square[cell, t] * d * d
            if len(cross):
                first += sign * cross[cell, t]
                second += 2 * sign * cross[cell, t] * d + spread[cell, t]
            leading[t] += k * second
            constant[t] += weight[cell, t] * d + k * (second + square[cell, t] * radius[cell] ** 2)
            coefficient = sign * (weight[cell, t] + 2 * k * first)
            at_pair[slot[cell], t] += coefficient
            if successor[cell] != END:
                at_state[successor[cell], t] += coefficient
    return constant, leading, at_pair, at_state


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
            peak[row, t] = max(peak[row, t], w)
            if len(cross):
                paid[t] += n * w * shift[cell]
                cross[row, t] += n * w * w * shift[cell]
                spread[row, t] += w * w * (n * shift[cell] ** 2 + squares[cell])
