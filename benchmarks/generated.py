"""Small families of textbook models. Each starts in state 0."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
from scipy import stats

import bellcert as bc

END = None
Outcomes = Callable[[int, int], Iterable[tuple[float, int | None, float]]]


def tabulated(states: int, actions: int, outcomes: Outcomes) -> bc.Model:
    """`outcomes(state, action)` lists (probability, next state or END, reward)."""
    cells = defaultdict(float)
    for state in range(states):
        for action in range(actions):
            for probability, successor, reward in outcomes(state, action):
                landed = state if successor is END else int(successor)
                cells[state, action, landed, float(reward), successor is END] += probability
    state, action, successor, reward, ended = zip(*cells, strict=True)
    return bc.Model.from_outcomes(
        state, action, successor, list(cells.values()), reward, ended, start=0
    )


def river(length: int) -> bc.Model:
    """A chain: drift down to a small reward, or swim against the current to a large one."""

    def outcomes(state, swims):
        down, up = max(state - 1, 0), min(state + 1, length - 1)
        if not swims:
            return [(1.0, down, 0.05 * (state == 0))]
        reward = float(state == length - 1)
        return [(0.1, down, 0.0), (0.5, state, reward), (0.4, up, reward)]

    return tabulated(length, 2, outcomes)


def machine(ages: int) -> bc.Model:
    """A chain of wear: run on at a growing risk of a costly breakdown, or replace."""

    def outcomes(age, replaces):
        if replaces:
            return [(1.0, 0, -3.0)]
        risk, upkeep = 0.002 + 0.2 * (age / ages) ** 2, -age / ages
        older = min(age + 1, ages - 1)
        return [
            (risk, 0, -10.0),
            (0.6 * (1 - risk), age, upkeep),
            (0.4 * (1 - risk), older, upkeep),
        ]

    return tabulated(ages, 2, outcomes)


def grid(side: int, slip: float, pits: int) -> bc.Model:
    """Cross a slippery square to the far corner, past pits placed at random."""
    goal = side * side - 1
    holes = np.random.default_rng(side).choice(np.arange(1, goal), pits, replace=False)

    def outcomes(state, action):
        for way, move in enumerate([(0, 1), (1, 0), (0, -1), (-1, 0)]):
            row, column = np.clip(np.add(divmod(state, side), move), 0, side - 1)
            cell, chance = row * side + column, 1 - slip if way == action else slip / 3
            if cell == goal or cell in holes:
                yield chance, END, 1.0 if cell == goal else -1.0
            else:
                yield chance, cell, -0.01

    return tabulated(side * side, 4, outcomes)


def inventory(capacity: int, orders: int, demand: float) -> bc.Model:
    """Order stock at a fixed and a unit cost, and sell to binomial demand. Unmet demand is lost."""
    most = round(3 * demand)
    chances = stats.binom.pmf(range(most + 1), most, demand / most)

    def outcomes(stock, order):
        held = min(stock + order, capacity)
        cost = 0.5 * (order > 0) + 0.4 * order + 0.05 * held
        for wanted, chance in enumerate(chances):
            sold = min(wanted, held)
            yield chance, held - sold, sold - cost

    return tabulated(capacity + 1, orders, outcomes)


def queue(places: int, arrival: float) -> bc.Model:
    """Choose among three speeds of service, and pay for speed, for waiting and for overflow."""

    def outcomes(waiting, speed):
        service = (0.3 + 0.25 * speed) * (waiting > 0)
        cost = waiting / places + 0.1 * speed**2
        for came, p in ((1, arrival), (0, 1 - arrival)):
            for left, q in ((1, service), (0, 1 - service)):
                if q > 0:
                    length = waiting + came - left
                    yield p * q, min(length, places), -cost - (length > places)

    return tabulated(places + 1, 3, outcomes)
