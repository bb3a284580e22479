"""Faulty simulators are named, by default too, and sound ones pass."""

import copy
import itertools
import random

import gymnasium as gym
import numpy as np
import pytest

import bellcert as bc

OWN, CLOCK, LAKE = np.random.default_rng(0), itertools.count(), gym.make("FrozenLake-v1")
LAKE.reset(seed=0)


def chain(step):
    return bc.Simulator(step, states=None, start=0, reward_range=(0, 1))


def seeds_a_library(state, action, rng):
    random.seed(int(rng.integers(2**32)))
    return 0, random.random(), False


@pytest.mark.parametrize(
    ("step", "check"),
    [
        (lambda s, a, rng: (0, OWN.random(), False), "uses rng"),
        (lambda s, a, rng: (1, random.random() if s else 0, False), "uses rng"),
        (lambda s, a, rng: (0, np.random.default_rng(1).random(), False), "fresh draws"),
        (lambda s, a, rng: (0, copy.deepcopy(rng).random(), False), "fresh draws"),
        (lambda s, a, rng: copy.deepcopy(LAKE).step(1)[:3], "fresh draws"),
        (lambda s, a, rng: (0, rng.random() / (1 + next(CLOCK) % 5), False), "no hidden state"),
    ],
)
def test_a_faulty_step(step, check):
    with pytest.raises(bc.AssumptionError, match=f"'{check}' failed"):
        bc.evaluate(chain(step), gamma=0.5, epsilon=0.1, rng=0)
    with pytest.raises(bc.AssumptionError, match=f"'{check}' failed"):
        bc.check_simulator(chain(step), rng=0)


@pytest.mark.parametrize(
    "step",
    [
        lambda s, a, rng: (0, rng.spawn(1)[0].random(), False),
        lambda s, a, rng: (0, np.random.default_rng(rng.integers(2**63)).random(), False),
        lambda s, a, rng: (copy.deepcopy(s), 0.5, False),
        seeds_a_library,
    ],
)
def test_a_sound_step(step):
    assert "uses rng" in bc.check_simulator(chain(step), rng=0)
    start = bc.evaluate(chain(step), gamma=0.5, epsilon=0.1, rng=0).start
    assert start.lower <= 1 <= start.upper


def test_environments_need_no_reward_range():
    assert "fresh draws" in bc.check_simulator("CartPole-v1", rng=0)
    assert "sets the state" in bc.check_simulator(gym.make("Taxi-v4"), rng=0)


class SeededAlike(gym.Wrapper):
    def reset(self, **options):
        return self.env.reset(seed=0)


class SeededGlobally(gym.Wrapper):
    def reset(self, **options):
        random.seed(0)
        return self.env.reset(**options)

    def step(self, action):
        return self.env.step(random.randrange(4))


@pytest.mark.parametrize("wrapper", [SeededAlike, SeededGlobally])
def test_an_environment_that_repeats_its_episodes(wrapper):
    source = bc.from_gymnasium(wrapper(gym.make("FrozenLake-v1")), reward_range=(0, 1))
    with pytest.raises(bc.AssumptionError, match="'fresh draws' failed"):
        bc.evaluate(source, [1] * 16, gamma=0.9, epsilon=0.1, rng=0)


def test_a_setter_without_effect():
    source = bc.from_gymnasium("FrozenLake-v1", set_state=lambda env, s: setattr(env, "s", s))
    with pytest.raises(bc.AssumptionError, match="'sets the state' failed"):
        bc.optimize(source, gamma=0.9, epsilon=0.1, rng=0)
