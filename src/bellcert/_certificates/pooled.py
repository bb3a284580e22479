"""The pooled certificate: Theorem 5 of docs/guarantees.md.

Each target has one wealth for each side, the product of 1 ∓ w·(Y − Q) over all draws, where the
weight w of a draw was fixed before its batch.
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


class Targets:
    """The T quantities that are bet on, each `estimate + states·Δ`, plus ζ(z) for a rival z.

    Without `rivals` they are the values under the distributions `states`, shape (S, T). With
    them they are those pairs' advantages, Q(z) − V(s).

    Attributes
    ----------
    pairs
        The P pairs that bets can fall on.
    visits, occupancy
        How each target depends on the noise: by state (S, T), and by pair (P, T).
    """

    def __init__(self, model: PlugIn, states: Floats | None, rivals: Ints | None = None) -> None:
        self.model, self.rivals = model, rivals
        taken, owner = np.flatnonzero(model.policy > 0), model.space.pair_state
        if rivals is None:
            assert states is not None
            self.pairs, self.estimate = taken, model.x @ states
            self.visits, self.error = model.pull_back(states)
        else:
            self.pairs = np.union1d(taken, rivals)
            self.estimate = model.q[rivals] - model.x[owner[rivals]]
            self.visits = np.ascontiguousarray(model.routes[rivals].T)
            self.error = np.full(len(rivals), 2 * model.inverse_error)
        self.occupancy = self.by_pair(self.visits)
        if rivals is not None:
            self.occupancy[np.searchsorted(self.pairs, rivals), np.arange(len(rivals))] += 1

    def by_pair(self, visits: Floats) -> Floats:
        model = self.model
        return visits[model.space.pair_state[self.pairs]] * model.policy[self.pairs, np.newaxis]


class Line(NamedTuple):
    """For each target and one side: log-wealth ≥ stake·(its value, signed) − offset.

    Only the planner reads the rest: the part of the offset that is due to the draws' own variance,
    and the weight (P, T) that the pairs still lack.
    """

    stake: Floats
    offset: Floats
    leading: Floats
    arrears: Floats

    def ceiling(self, level: float) -> Floats:
        """The values beyond which the wealth would have reached `level`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ceiling = (self.offset + level) / self.stake
        return np.where((self.stake > 0) & np.isfinite(ceiling), ceiling, np.inf)


@np.errstate(invalid="ignore")  # a bet too bold to bound gives NaN, which `Line.ceiling` discards
def wealth_line(ledger: Ledger, targets: Targets, noise: Noise, side: int) -> Line:
    """Bound the log-wealth from below, by a line in the target's true value."""
    model, sign, pairs = targets.model, SIGNS[side], targets.pairs
    constant, leading, at_pair, at_state = _expand_ledger(ledger, targets, noise, side)

    # The part that is linear in the unknowns is −sign·form·ζ, and form is close to stake·occupancy.
    strayed = at_state - model.evidence.table.transition[pairs].T @ at_pair
    pulled, error = model.pull_back(model.evidence.gamma * strayed)
    form = sign * (at_pair - targets.by_pair(pulled))

    # Any stake is valid here; this one leaves the least of `form` unexplained, on average.
    zeta, size = noise.zeta[:, pairs], noise.zeta[:, pairs].sum(axis=0)
    fitted = (
        size @ (form * np.sign(targets.occupancy)) / (size @ np.abs(targets.occupancy) + 1e-300)
    )
    stake = np.clip(fitted, ledger.total / 2, 2 * ledger.total)
    constant += largest_form(stake * targets.occupancy - form, zeta[side], zeta[1 - side])
    constant += (error + stake * targets.error) * noise.zeta.max()
    rounding = 1e-12 * (np.abs(at_pair).sum(axis=0) * np.abs(model.q).max() + np.abs(constant))
    offset = sign * stake * targets.estimate + constant + rounding
    return Line(stake, offset, leading, ledger.total * targets.occupancy - form)


def _expand_ledger(
    ledger: Ledger, targets: Targets, noise: Noise, side: int
) -> tuple[Floats, Floats, Floats, Floats]:
    """Write Y − Q = residual + e, where e = γ(Δ(s′) − p̂·Δ) − ζ, and expand the logarithms."""
    model, sign = targets.model, SIGNS[side]
    evidence, table = model.evidence, model.evidence.table
    cells = np.searchsorted(evidence.tally.key, ledger.key)
    pair, successor, deviation = table.pair[cells], table.successor[cells], noise.deviation[cells]
    future = evidence.gamma * table.after(model.x)[cells] - model.q[pair]
    excess = [
        evidence.extremes[s][cells] + SIGNS[s] * future + deviation + noise.zeta[1 - s, pair]
        for s in (UPPER, LOWER)
    ]
    # Only the weights of rivals can be negative, and so lose on either side.
    adverse = excess[side] if targets.rivals is None else np.maximum(*excess)
    radius = deviation + noise.zeta.max(axis=0)[pair]
    constant, *rest = _expand(
        ledger.weight, ledger.square, ledger.peak, ledger.cross, ledger.spread,
        sign, sign * (ledger.reference + future), radius, adverse,
        np.searchsorted(targets.pairs, pair), successor, len(targets.pairs), len(model.x),
    )  # fmt: skip
    return constant + sign * ledger.paid, rest[0], rest[1], rest[2]


def largest_form(coefficients: Floats, above: Floats, below: Floats) -> Floats:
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
            if square[cell, t] == 0:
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
            peak[row, t] = max(peak[row, t], abs(w))
            if len(cross):
                paid[t] += n * w * shift[cell]
                cross[row, t] += n * w * w * shift[cell]
                spread[row, t] += w * w * (n * shift[cell] ** 2 + squares[cell])
