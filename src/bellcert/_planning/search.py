"""Looks for the tightest vector that the local certificate will accept, by Newton's method."""

import math

import numpy as np

from bellcert._certificates.evidence import Backup, Evidence
from bellcert._certificates.local import choices, image, shared_in_loops
from bellcert._compiled import kernel
from bellcert._solve.linear import Resolvent, Rows
from bellcert._solve.planner import NEARLY_ONE
from bellcert._table import expect
from bellcert._types import END, SIGNS, Floats, Ints

_ROUNDS = 60
_PATIENT_ROUNDS = 5
_MARGIN = 0.004
_FARTHEST = 1e12


def search(evidence: Evidence, side: int, estimate: Floats, known: Floats) -> Floats:
    """A near-fixed point of the bounding operator, between the ceilings `known` of both sides.

    Each step is paid a little extra, so that an approximate solution still passes the check.
    """
    problem, owner = evidence.problem, evidence.problem.space.pair_state
    reach = _FARTHEST * problem.returns.scale  # where no finite bound exists, the search ends here
    ceilings = np.where(np.isfinite(known), known, reach)
    floor, cap = -ceilings[1 - side], ceilings[side]
    x: Floats = np.clip(SIGNS[side] * estimate, floor, cap)
    extra = np.full(len(x), _MARGIN if len(evidence.n) < 50_000 else 4 * _MARGIN)
    worst = math.inf
    for attempt in range(_ROUNDS):
        backup = evidence.backup(x, side)
        # The extra is paid before actions are chosen, or a change of action would be a jump.
        rounding, ceiling = evidence.rounding(x), backup.ceiling
        pay = extra[owner] * (np.abs(backup.bonus) + 1000 * rounding)
        paid = ceiling + pay
        policy, leader = choices(problem, paid, side)
        wanted, margin = (
            shared_in_loops(expect(problem.space, policy, q), leader) + rounding.max()
            for q in (paid, pay)
        )
        pinned = wanted >= cap
        residual = np.minimum(wanted, cap) - x
        fails = (x < cap) & (image(problem, ceiling + pay / 10, side) >= x)
        unsettled = fails | (residual < -3 * margin)
        if (
            not unsettled.any()
            or not np.isfinite(residual).all()
            or (attempt > 3 and x.max() == reach)
        ):
            break
        # The derivative is only approximate, so the method can circle: then it takes half steps,
        # and allows a wider margin in the states that do not settle.
        worst, before = float(np.abs(residual).max()), worst
        circling = attempt >= _PATIENT_ROUNDS and worst > 0.8 * before
        extra[unsettled & circling] *= 1.5
        if leader is not None:
            follows = (leader >= 0) & (leader != np.arange(len(x)))
            residual[follows] -= residual[leader[follows]]
        if problem.support is None:  # of the states tied at the top, follow one that stays there
            tied = problem.live & (x == x[problem.live].max())
            top = np.where(tied, wanted, -np.inf).argmax()
            backup = backup._replace(top_state=np.where(backup.top_state == END, END, top))
        free = policy * ~pinned[owner]
        step = Resolvent(linearised(evidence, side, x, backup, free, leader)).solve(
            residual, accuracy=1e-3
        )
        x = np.where(pinned, cap, np.clip(x + np.nan_to_num(step) / (1 + circling), floor, cap))
    return x


def linearised(
    evidence: Evidence,
    side: int,
    x: Floats,
    backup: Backup,
    policy: Floats,
    leader: Ints | None = None,
) -> Rows:
    """About the derivative of the operator at `x`: the worst chain that the draws still allow."""
    table, space = evidence.table, evidence.problem.space
    weight = min(evidence.gamma, NEARLY_ONE) * policy
    follows = np.full(space.n_states, -1) if leader is None else leader
    cells = (table.pointer, table.successor, table.probability, table.reward, SIGNS[side])
    return Rows(
        *_tilt(
            space.first_pair, weight, follows, *cells, evidence.gamma * x, evidence.rate, *backup
        )
    )


@kernel
def _tilt(
    first_pair: Ints,
    weight: Floats,
    leader: Ints,
    pointer: Ints,
    successor: Ints,
    share: Floats,
    reward: Floats,
    sign: float,
    future: Floats,
    rate: Floats,
    mean: Floats,
    var: Floats,
    room: Floats,
    bonus: Floats,
    top_state: Ints,
) -> tuple[Floats, Ints, Ints]:
    """Explain each bonus as a tilt to the better draws plus a leak to the best possible one."""
    capacity = len(successor) + len(weight) + len(leader)
    data, column = np.empty(capacity), np.empty(capacity, np.int64)
    starts, size = np.zeros(len(first_pair), np.int64), 0
    for state in range(len(leader)):
        follows = leader[state] >= 0 and leader[state] != state
        if follows:
            data[size], column[size] = NEARLY_ONE, leader[state]
            size += 1
        for z in range(first_pair[state], first_pair[state + 1]):
            if follows or weight[z] == 0:
                continue
            slope, leak = 0.0, 1.0
            if bonus[z] < room[z]:
                slope = min(math.sqrt(2 * rate[z] / var[z]), bonus[z] / var[z], 1 / room[z])
                leak = max(0.0, bonus[z] - slope * var[z]) / room[z]
            elif top_state[z] == END:  # at the limit, which it leaves when its next states do
                leak = min(1.0, rate[z])
            begin, total = size, 0.0
            for cell in range(pointer[z], pointer[z + 1]):
                after = 0.0 if successor[cell] == END else future[successor[cell]]
                tilted = share[cell] * max(
                    0.05, 1 + slope * (sign * reward[cell] + after - mean[z])
                )
                total += tilted
                if successor[cell] != END:
                    data[size], column[size] = tilted, successor[cell]
                    size += 1
            for entry in range(begin, size):
                data[entry] *= weight[z] * (1 - leak) / total
            if top_state[z] != END:
                data[size], column[size] = weight[z] * leak, top_state[z]
                size += 1
        starts[state + 1] = size
    return data[:size], column[:size], starts
