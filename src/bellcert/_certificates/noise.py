"""Bounds on the noise at a fixed policy's true values: Lemma 4 of docs/guarantees.md.

With Δ = V − x, the noise of a pair is ζ = Q − q − γp̂·Δ, and Δ = ĜΠζ.
"""

from typing import NamedTuple

import numpy as np

from bellcert._certificates.plug_in import PlugIn
from bellcert._compiled import kernel, summing_kernel
from bellcert._types import END, LOWER, SIGNS, UPPER, Floats, Ints

_SIGNS = SIGNS[:, np.newaxis]
_DENSE_WORK = 2_000_000


class Noise(NamedTuple):
    """Bounds that all hold on the local certificate's event.

    Attributes
    ----------
    zeta
        Shape (2, D): ceilings of ζ.
    deviation
        For each cell, a bound on γ·|Δ(s′) − p̂·Δ|.
    span
        Shape (2, D): ceilings of Y − Q over all possible draws.
    values
        Shape (2, S): ceilings of V.
    """

    zeta: Floats
    deviation: Floats
    span: Floats
    values: Floats


def bound_noise(model: PlugIn, values: Floats, q: Floats, previous: Noise | None = None) -> Noise:
    """One round, from finite ceilings of V and Q. Each round is valid and tightens the next."""
    table, gamma = model.evidence.table, model.evidence.gamma
    box = values - _SIGNS * model.x
    deviation = _box_deviation(table.pointer, table.successor, table.probability, *box)
    if previous is not None and model.is_dense:
        deviation = np.minimum(deviation, _shared_deviation(model, previous.zeta))
    zeta, span = _zeta(model, values, q, gamma * deviation)
    drift = np.array([model.accumulate(zeta[side]) for side in (UPPER, LOWER)])
    return Noise(zeta, gamma * deviation, span, np.minimum(values, _SIGNS * model.x + drift))


def _shared_deviation(model: PlugIn, zeta: Floats) -> Floats:
    """For each cell, a bound on |(Ĝ(s′, ·) − p̂Ĝ)Πζ|: errors that neighbours share cancel."""
    table, radius = model.evidence.table, model.average(zeta.max(axis=0))
    cheap = len(table.pair) * len(radius) <= _DENSE_WORK
    wanted = np.flatnonzero(cheap | (model.policy > 0)[table.pair])
    gaps = np.full(len(table.pair), np.inf)
    cells = (table.pair[wanted], table.successor[wanted])
    gaps[wanted] = _row_gaps(model.inverse, model.onward, *cells, radius)
    return np.asarray(gaps + 2 * model.inverse_error * radius.max())


def _zeta(model: PlugIn, values: Floats, q: Floats, deviation: Floats) -> tuple[Floats, Floats]:
    """The lemma at the true values, with their variance, seen and room each bounded from above."""
    evidence, table, gamma = model.evidence, model.evidence.table, model.evidence.gamma
    radius = gamma * table.after((values - _SIGNS * model.x).max(axis=0))
    blur = np.sqrt(np.minimum(table.average(deviation**2), table.average(radius**2)))
    var = (np.sqrt(model.var) + blur) ** 2
    zeta, room = np.empty((2, len(model.q))), np.empty((2, len(model.q)))
    for side, sign in enumerate(SIGNS):
        shift = sign * model.centred_future + deviation
        seen = table.largest(evidence.extremes[side] + shift)
        least = sign * table.mean_reward - gamma * (table.transition @ values[1 - side])
        top, _ = evidence.top(values[side], side)
        room[side] = np.minimum(top - least, _room_within_support(model, side, shift))
        zeta[side] = evidence.bonus(var, seen, room[side])
    undrawn = evidence.n == 0
    zeta[:, undrawn] = (q - _SIGNS * model.q)[:, undrawn]
    zeta = np.where(evidence.problem.covered, np.maximum(zeta, 0) + model.residual, 0)
    return zeta, np.where(undrawn, np.inf, room + zeta[::-1])


def _room_within_support(model: PlugIn, side: int, shift: Floats) -> Floats | float:
    """Where every declared outcome has been seen, no draw can go beyond the cells."""
    evidence = model.evidence
    support, listed = evidence.problem.support, evidence.problem.support_table
    if support is None or listed is None:
        return np.inf
    cells = np.searchsorted(support.key, evidence.tally.key)
    rewards = (support.high, -support.low)[side][cells]
    complete = np.diff(listed.pointer) == np.diff(evidence.table.pointer)
    return np.where(complete, evidence.table.largest(rewards + shift), np.inf)


@kernel
def _box_deviation(
    pointer: Ints, successor: Ints, share: Floats, above: Floats, below: Floats
) -> Floats:
    """The largest |f(s′) − p̂·f| of each cell, over −below ≤ f ≤ above with f = 0 at the end."""
    out = np.empty(len(successor))
    for z in range(len(pointer) - 1):
        mean_above, mean_below = 0.0, 0.0
        for cell in range(pointer[z], pointer[z + 1]):
            if successor[cell] != END:
                mean_above += share[cell] * above[successor[cell]]
                mean_below += share[cell] * below[successor[cell]]
        for cell in range(pointer[z], pointer[z + 1]):
            p, state = share[cell], successor[cell]
            up, down = (0.0, 0.0) if state == END else (above[state], below[state])
            out[cell] = max(
                (1 - p) * up + mean_below - p * down, (1 - p) * down + mean_above - p * up, 0.0
            )
    return out


@summing_kernel
def _row_gaps(
    inverse: Floats, onward: Floats, pair: Ints, successor: Ints, radius: Floats
) -> Floats:
    """|Ĝ(s′, ·) − p̂Ĝ|·radius for each cell. Termination has a row of zeros."""
    out, nothing = np.empty(len(pair)), np.zeros(len(radius))
    for cell in range(len(pair)):
        row = nothing if successor[cell] == END else inverse[successor[cell]]
        mean, total = onward[pair[cell]], 0.0
        for state in range(len(radius)):
            total += abs(row[state] - mean[state]) * radius[state]
        out[cell] = total
    return out
