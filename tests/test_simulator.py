"""Simulators written as functions, with their budgets and their failures."""

import signal

import numpy as np
import pytest
from data.simulators import CELLS, Counted, climb, essence, holds, ladder, ladder_value

import bellcert as bc

PUSH = dict.fromkeys(CELLS, "push")


def outcomes(state, action):
    heights = (0, min(state[1] + 1, 2))
    return [(("cell", h), h / 2 - 0.1 * (action == "push"), False) for h in heights]


@pytest.mark.parametrize("states", [CELLS, set(CELLS), None])
@pytest.mark.parametrize("support", [None, outcomes])
def test_listed_and_discovered_states(states, support):
    step = Counted()
    result = bc.optimize(
        ladder(step, states=states, support=support), gamma=0.8, epsilon=0.1, rng=0
    )
    assert result.certified
    assert holds(result, ladder_value(0.8))
    assert result.samples == step.calls


def test_actions_may_depend_on_the_state():
    source = ladder(actions=lambda state: ["rest"] if state[1] else ["push", "rest"])
    result = bc.optimize(source, gamma=0.8, epsilon=0.1, rng=0)
    assert holds(result, ladder_value(0.8, dict.fromkeys(CELLS, "rest") | {CELLS[0]: "push"}))
    assert np.isnan(result.q).sum() == 2


@pytest.mark.parametrize("start", [0, bc.ALL])
def test_a_vectorised_chain(start):
    sizes = []

    def step(states, action, rng):
        sizes.append(len(states))
        return 1 - states, rng.random(len(states)), rng.random(len(states)) < 0.2

    source = bc.Simulator(step, states=2, reward_range=(0, 1), vectorized=True)
    result = bc.evaluate(source, gamma=0.9, epsilon=0.05, start=start, rng=0)
    assert result.at(0).lower < 0.5 / (1 - 0.9 * 0.8) < result.at(0).upper
    assert result.samples == sum(sizes)


def test_a_step_may_reuse_the_list_that_it_returns():
    row = []

    def step(state, action, rng):
        row[:] = climb(state, action, rng)
        return row

    reused, fresh = (
        bc.evaluate(ladder(each), PUSH, gamma=0.8, epsilon=0.1, rng=0) for each in (step, climb)
    )
    assert essence(reused) == essence(fresh)


@pytest.mark.parametrize(("reward", "gamma"), [(0, 0.9), (-2, 0.9), (3, 0)])
def test_one_state_with_a_constant_reward(reward, gamma):
    source = bc.Simulator(lambda *_: (0, reward, False), states=1, reward_range=(reward, reward))
    result = bc.evaluate(source, gamma=gamma, epsilon=0.5, start=0, rng=0)
    assert result.certified
    assert holds(result, reward / (1 - gamma))


@pytest.mark.parametrize("budget", [1, 7, 65, 999, 5000])
@pytest.mark.parametrize("policies", [(), (PUSH,), (PUSH, PUSH)])
def test_max_samples_is_never_exceeded(budget, policies):
    step, ask = Counted(), (bc.optimize, bc.evaluate, bc.compare)[len(policies)]
    result = ask(ladder(step), *policies, gamma=0.9, epsilon=1e-3, max_samples=budget, rng=0)
    assert result.samples == step.calls <= budget
    assert result.stop_reason == "budget"


def test_max_seconds_and_ctrl_c_return_valid_bounds():
    counted = Counted()

    def interrupted(state, action, rng):
        if counted.calls == 2000:
            signal.raise_signal(signal.SIGINT)
        return counted(state, action, rng)

    timed = bc.optimize(ladder(), gamma=0.8, epsilon=1e-6, max_seconds=0.1, rng=0)
    stopped = bc.optimize(ladder(interrupted), gamma=0.8, epsilon=1e-6, rng=0)
    assert (timed.stop_reason, stopped.stop_reason) == ("budget", "interrupted")
    assert holds(timed, ladder_value(0.8))
    assert holds(stopped, ladder_value(0.8))


@pytest.mark.parametrize("call", [1, 30, 100, 5000])
@pytest.mark.parametrize("kind", [TypeError, KeyError])
def test_the_result_so_far_rides_on_the_simulators_error(call, kind):
    error = kind("the user's own")
    with pytest.raises(kind) as caught:
        bc.optimize(ladder(Counted(fail_at=call, error=error)), gamma=0.8, epsilon=1e-3, rng=0)
    assert caught.value is error
    assert error.__context__ is None
    assert holds(error.result, ladder_value(0.8))
    assert error.result.samples < call
    assert (error.result.error < 0.5) == (call == 5000)


def test_a_refuted_declaration_carries_no_result():
    counted = Counted()

    def step(state, action, rng):
        after, reward, _ = counted(state, action, rng)
        return after, reward + 5 * (counted.calls == 3000), False

    with pytest.raises(bc.AssumptionError, match="outside reward_range") as caught:
        bc.optimize(ladder(step), gamma=0.8, epsilon=1e-3, rng=0)
    assert not hasattr(caught.value, "result")
