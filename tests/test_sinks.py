"""Processes that stay in some states for ever."""

import numpy as np
import pytest

import bellcert as bc

RUIN = (1 - (11 / 9) ** 2) / (1 - (11 / 9) ** 4)


def outcomes(state, action):
    if state in (0, 4):
        return [(state, 0.0, False)] * 2
    return [(state + 1, float(state == 3), False), (state - 1, 0.0, False)]


def step(state, action, rng):
    return outcomes(state, action)[rng.random() >= 0.45]


def vector_step(states, actions, rng):
    moves = np.where(rng.random(len(states)) < 0.45, 1, -1) * (states % 4 > 0)
    return states + moves, (states == 3) & (moves == 1), False


def gambler(step=step, support=outcomes, **options):
    options = {"states": 5, "reward_range": (0, 1), "start": 2} | options
    return bc.Simulator(step, support=support, **options)


@pytest.mark.parametrize(
    "source", [gambler(), gambler(states=None), gambler(vector_step, vectorized=True)]
)
@pytest.mark.parametrize("ask", [bc.evaluate, bc.optimize])
def test_a_sink_costs_no_more_than_termination(source, ask):
    result = ask(source, gamma=1, epsilon=0.02, return_range=(0, 1), max_samples=150_000, rng=0)
    assert result.certified
    assert result.start.lower <= RUIN <= result.start.upper


def test_a_sink_may_be_a_cycle():
    def cycling(state, action):
        return [(5 - state, 0.0, False)] * 2 if state in (0, 5) else outcomes(state, action)

    source = gambler(lambda s, a, rng: cycling(s, a)[rng.random() >= 0.45], cycling, states=6)
    result = bc.evaluate(source, gamma=1, epsilon=0.02, max_samples=150_000, rng=0)
    assert result.certified
    assert result.start.lower <= RUIN <= result.start.upper


@pytest.mark.parametrize("states", [5, None])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_state_that_one_action_can_leave_or_profit_from_is_no_sink(states, sign):
    def listed(state, action):
        if action == 1 and state in (0, 4):
            return [(1, 0.0, False) if state == 0 else (4, sign * 0.5, False)] * 2
        return [(entered, sign * reward, False) for entered, reward, _ in outcomes(state, action)]

    rows = [
        (s, a, entered, chance, reward)
        for s in range(5)
        for a in range(2)
        for (entered, reward, _), chance in zip(listed(s, a), (0.45, 0.55), strict=True)
    ]
    asked = {"gamma": 0.8, "minimize": sign < 0}
    exact = bc.Model.from_outcomes(*zip(*rows, strict=True), start=2).solve(**asked).start
    options = {"states": states, "actions": 2, "reward_range": sorted((0, sign))}
    source = gambler(lambda s, a, rng: listed(s, a)[rng.random() >= 0.45], listed, **options)
    result = bc.optimize(source, **asked, epsilon=0.05, rng=0)
    assert result.start.lower <= exact <= result.start.upper


def test_a_loop_that_pays_is_not_called_free():
    source = bc.Simulator(
        lambda state, stop, rng: (0, 1.0, bool(stop)), states=1, actions=2, reward_range=(0, 1)
    )
    result = bc.optimize(source, gamma=1, epsilon=0.1, rng=0)
    assert result.stop_reason == "stalled"
    assert "the optimum is infinite" in result.notes[0]


def test_an_accuracy_past_double_precision_stalls():
    source = gambler(lambda s, a, rng: (s, 1.0, False), lambda s, a: [(s, 1.0, False)])
    result = bc.evaluate(source, gamma=0.9999, start=bc.ALL, epsilon=1e-12, max_seconds=60, rng=0)
    assert result.stop_reason == "stalled"
    assert "double precision" in result.notes[0]
