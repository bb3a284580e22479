"""Bounds on the noise at the true values and on the loss: Lemmas 4 and 5 of docs/guarantees.md.

With Δ = V − x, the noise of a pair is ζ = Q − q − γp̂·Δ, and Δ = ĜΠζ + loss.
"""

from typing import NamedTuple

import numpy as np

from bellcert._certificates.local import repaired
from bellcert._certificates.plug_in import PlugIn
from bellcert._compiled import kernel
from bellcert._solve.planner import solve_table
from bellcert._table import aggregate
from bellcert._types import END, LOWER, SIGNS, UPPER, Floats, Ints

_SIGNS = SIGNS[:, np.newaxis]
_DENSE_WORK = 40_000_000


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
    advantage
        For each pair, a bound on what taking it adds to the loss. Zero when evaluating.
    loss
        Shape (S,): a bound on the loss.
    values
        Shape (2, S): ceilings of V.
    """

    zeta: Floats
    deviation: Floats
    span: Floats
    advantage: Floats
    loss: Floats
    values: Floats


def bound_noise(model: PlugIn, values: Floats, q: Floats, previous: Noise | None = None) -> Noise:
    """One round, from finite ceilings of V and Q. Each round is valid and tightens the next."""
    deviation = _deviation(model, values - _SIGNS * model.x, previous)
    zeta, span = _zeta(model, values, q, deviation)
    drift = np.array([model.accumulate(zeta[side]) for side in (UPPER, LOWER)])
    advantage, loss = np.zeros(len(model.q)), np.zeros(len(model.x))
    if model.evidence.problem.policy is None:
        advantage = _advantage(model, zeta, drift)
        loss = _loss(model, advantage, values[UPPER] - model.x + drift[LOWER], previous)
    drift[UPPER] += loss
    narrowed = np.minimum(values, _SIGNS * model.x + drift)
    return Noise(zeta, deviation, span, advantage, loss, narrowed)


def _deviation(model: PlugIn, box: Floats, previous: Noise | None) -> Floats:
    table, gamma = model.evidence.table, model.evidence.gamma
    cells = (table.pointer, table.successor, table.probability)
    deviation = _spread(*cells, box[UPPER], box[LOWER])
    if previous is not None and model.is_dense:
        # Errors that neighbouring states share cancel in Ĝ(s′, ·) − p̂Ĝ.
        radius = model.average(previous.zeta.max(axis=0))
        cheap = len(deviation) * len(radius) <= _DENSE_WORK
        wanted = np.flatnonzero(cheap | (model.policy > 0)[table.pair])
        shared = _row_gaps(
            model.inverse, model.onward, table.pair[wanted], table.successor[wanted], radius
        )
        shared += 2 * model.inverse_error * radius.max()
        shared += _spread(*cells, previous.loss, np.zeros_like(radius))[wanted]
        deviation[wanted] = np.minimum(deviation[wanted], shared)
    return gamma * deviation


def _zeta(model: PlugIn, values: Floats, q: Floats, deviation: Floats) -> tuple[Floats, Floats]:
    evidence, table = model.evidence, model.evidence.table
    radius = evidence.gamma * table.after((values - _SIGNS * model.x).max(axis=0))
    inflation = np.sqrt(np.minimum(table.average(deviation**2), table.average(radius**2)))
    zeta, room = np.empty((2, len(model.q))), np.empty((2, len(model.q)))
    for side, sign in enumerate(SIGNS):
        mean, var, _ = evidence.moments(sign * model.x, side)
        shift = evidence.gamma * table.after(sign * model.x) - mean[table.pair] + deviation
        seen = table.largest(evidence.extremes[side] + shift)
        least = sign * table.mean_reward - evidence.gamma * (table.transition @ values[1 - side])
        top, _ = evidence.top(values[side], side)
        room[side] = np.minimum(top - least, _room_within_support(model, side, shift))
        zeta[side] = evidence.bonus((np.sqrt(var) + inflation) ** 2, seen, room[side])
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


def _advantage(model: PlugIn, zeta: Floats, drift: Floats) -> Floats:
    """Ceilings of q(z) − x(s) + ζ(z) + (γp̂_z − 1_s)ĜΠζ."""
    owner, policy = model.space.pair_state, model.policy
    up, down = model.average(zeta[UPPER]), model.average(zeta[LOWER])
    if model.is_dense:
        gamma = model.evidence.gamma
        noise = _detour_noise(model.inverse, model.onward, gamma, owner, policy, zeta, up, down)
        noise += 2 * model.inverse_error * zeta.max()
    else:
        noise = (1 - policy) * zeta[UPPER] + down[owner] - policy * zeta[LOWER]
        noise += model.detour @ drift.max(axis=0)
    return np.where(policy == 1, 0.0, model.q - model.x[owner] + noise)


def _loss(model: PlugIn, advantage: Floats, known: Floats, previous: Noise | None) -> Floats:
    """The optimal value of the plug-in model that pays `advantage`, checked like any ceiling."""
    if (advantage[model.policy < 1] < 0).all():
        return np.zeros_like(known)
    table, gamma = model.evidence.table, model.evidence.gamma
    known = known if previous is None else np.minimum(known, previous.loss)
    margin = 1e-4 * np.abs(advantage) + 1e-9 * known.max()
    start = np.zeros_like(known) if previous is None else previous.loss
    guess, _ = solve_table(
        table, gamma, reward=advantage + margin, guess=start, tolerance=1e-11, rounds=25
    )
    guess = np.minimum(guess, known)
    mapped = advantage + gamma * (table.transition @ guess) + 1e-13 * (known.max() + abs(advantage))
    ceiling = repaired(
        guess, aggregate(model.space, None, mapped), known * model.evidence.problem.live, gamma
    )
    return np.maximum(ceiling, 0)


@kernel
def _spread(pointer: Ints, successor: Ints, share: Floats, above: Floats, below: Floats) -> Floats:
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


@kernel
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


@kernel
def _detour_noise(
    inverse: Floats,
    onward: Floats,
    gamma: float,
    owner: Ints,
    policy: Floats,
    zeta: Floats,
    up: Floats,
    down: Floats,
) -> Floats:
    """The largest ζ(z) + h·Πζ for each pair z, where h = (γp̂_z − 1_s)Ĝ."""
    out = np.empty(len(owner))
    for z in range(len(owner)):
        ahead, here, total = onward[z], inverse[owner[z]], 0.0
        for state in range(len(up)):
            h = gamma * ahead[state] - here[state]
            total += max(h * up[state], -h * down[state])
        # ζ(z) also enters through Πζ, so its two coefficients are added before it is bounded.
        own = (gamma * ahead[owner[z]] - here[owner[z]]) * policy[z]
        total -= max(own * zeta[UPPER, z], -own * zeta[LOWER, z])
        out[z] = total + max((1 + own) * zeta[UPPER, z], -(1 + own) * zeta[LOWER, z])
    return out
