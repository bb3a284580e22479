"""The pooled certificate: Theorem 5 of docs/guarantees.md.

Each target has one wealth for each side, the product of 1 ∓ w·(Y − Q) over all draws, where the
weight w of a draw was fixed before its batch.
"""

from typing import NamedTuple

import numpy as np

from bellcert._certificates.bonus import curvature
from bellcert._certificates.ledger import Ledger, Stakes
from bellcert._certificates.noise import Noise
from bellcert._certificates.plug_in import PlugIn
from bellcert._compiled import kernel
from bellcert._types import END, LOWER, SIGNS, TINY, UPPER, Floats, Ints

_BOLDEST = 0.9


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


def largest_weights(targets: Targets, noise: Noise) -> Floats:
    """For each of the targets' pairs, a weight at which no draw can make the wealth negative."""
    weights: Floats = _BOLDEST / np.maximum(noise.span.max(axis=0)[targets.pairs], TINY)
    return weights


def place(targets: Targets, noise: Noise, weights: Floats, total: Floats) -> Stakes:
    """Any `weights` (P, T) that a planner proposes, cut back to those that the proof allows."""
    most = largest_weights(targets, noise)[:, np.newaxis]
    least = 0 if targets.rivals is None else -most
    return Stakes(targets.pairs, np.clip(np.nan_to_num(weights), least, most), total)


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

    # The part that is linear in the unknowns is sign·form·ζ, and form is near stake·occupancy.
    strayed = at_state - model.evidence.table.transition[pairs].T @ at_pair
    pulled, error = model.pull_back(model.evidence.gamma * strayed)
    form = sign * (at_pair - targets.by_pair(pulled))

    # Any stake is valid here; this one leaves the least of `form` unexplained, on average.
    zeta, size = noise.zeta[:, pairs], noise.zeta[:, pairs].sum(axis=0)
    fitted = size @ (form * np.sign(targets.occupancy)) / (size @ np.abs(targets.occupancy) + TINY)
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
    """−log-wealth ≤ constant + Σ_cells c·e. Also sums the c by pair and by next state."""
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
