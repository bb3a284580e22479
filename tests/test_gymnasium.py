"""Real environments, through their wrappers."""

from functools import cache

import gymnasium as gym
import pytest
from data.simulators import holds
from gymnasium import wrappers

import bellcert as bc
from bellcert._run import stalling

LAKE = bc.Model.from_gymnasium("FrozenLake-v1")
BEST = LAKE.solve(0.9).policy
CARDS = [min(card, 10) for card in range(1, 14)]


@pytest.mark.parametrize("access", ["generative", "episodes"])
def test_wrappers_count_and_a_time_limit_is_not_termination(access):
    limited = gym.make("FrozenLake-v1", max_episode_steps=2)
    env = wrappers.TransformReward(limited, lambda reward: 10 * reward)
    source = bc.from_gymnasium(env, reward_range=(0, 10), access=access)
    asked = {"start": 0} if access == "generative" else {}
    result = bc.evaluate(source, BEST, gamma=0.9, epsilon=0.3, return_range=(0, 10), rng=0, **asked)
    assert holds(result, 10 * LAKE.solve(0.9).start)
    assert "limit of 2 steps is not applied" in result.notes[0]
    env.reset(seed=0)
    assert [env.step(3)[3] for _ in range(2)] == [False, True]  # the limit is back


class Truncates(gym.Wrapper):
    def step(self, action):
        observation, reward, terminated, _, info = self.env.step(action)
        return observation, reward, terminated, observation == 4, info


def test_truncation_leaves_the_rest_of_the_return_open():
    source = bc.from_gymnasium(Truncates(gym.make("FrozenLake-v1")), reward_range=(0, 1))
    result = bc.evaluate(source, BEST, gamma=0.9, epsilon=0.02, max_samples=3000, rng=0)
    assert not result.certified
    assert holds(result, LAKE.solve(0.9).start)


def test_termination_belongs_to_the_transition():
    truth = bc.Model.from_gymnasium("CliffWalking-v1").solve(0.9)
    assert truth.start == pytest.approx(-(1 - 0.9**13) / 0.1)
    source = bc.from_gymnasium("CliffWalking-v1")
    assert holds(bc.evaluate(source, truth.policy, gamma=0.9, epsilon=3, rng=0), truth.start)


def test_cart_pole_stays_up_for_five_steps():
    source = bc.from_gymnasium("CartPole-v1", reward_range=(0, 1))
    result = bc.evaluate(source, lambda x: int(x[2] > 0), gamma=1, horizon=5, epsilon=0.1, rng=0)
    assert holds(result, 5)
    assert result.value is None


@cache
def finals(total, ace):
    """The distribution of the final sum of a hand that sticks at 17; 0 is bust."""
    best = total + 10 if ace and total <= 11 else total
    if best >= 17:
        return {best if best <= 21 else 0: 1.0}
    after = [finals(total + card, ace or card == 1) for card in CARDS]
    return {s: sum(each.get(s, 0) for each in after) / 13 for s in (0, *range(17, 22))}


def test_blackjack_sticking_at_17():
    # Player and dealer follow one rule independently, and the player loses when both go bust.
    truth = -(finals(0, False)[0] ** 2)
    source = bc.from_gymnasium("Blackjack-v1", sab=False)
    result = bc.evaluate(source, lambda hand: int(hand[0] < 17), gamma=1, epsilon=0.035, rng=0)
    assert holds(result, truth)


def swapped():
    env = gym.make("FrozenLake-v1")
    return wrappers.TransformObservation(env, lambda s: {1: 4, 4: 1}.get(s, s), None)


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("Absent-v0", {}, "cannot make"),
        ("absent_module:Lake-v0", {}, "cannot make"),
        ("FrozenLake-v1", {"map_name": "5x5"}, "cannot make"),
        ("CartPole-v1", {}, "reward_range is needed"),
        ("CartPole-v1", {"reward_range": (0, 1)}, "optimize needs Discrete"),
        ("Blackjack-v1", {"access": "generative"}, "needs Discrete observations"),
        ("Taxi-v4", {"access": "generative", "fickle_passenger": True}, "change their mind"),
        (swapped(), {"access": "generative", "reward_range": (0, 1)}, "is not env.unwrapped.s"),
    ],
)
def test_a_bad_environment(env, options, message):
    with pytest.raises(bc.InputError, match=message):
        bc.optimize(bc.from_gymnasium(env, **options), gamma=0.9, epsilon=0.1, rng=0)


def test_declarations_are_checked_in_whole_episodes():
    for options in ({"terminates": False}, {"reward_range": (0, 1)}):
        source = bc.from_gymnasium("Blackjack-v1", **options)
        with pytest.raises(bc.AssumptionError, match=next(iter(options))):
            bc.evaluate(source, lambda hand: 0, gamma=0.9, epsilon=0.1, rng=0)


class Corridor(gym.Env):
    """Action 1 moves on, half of the time. Entering the last of four cells ends the episode."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def __init__(self, pay, limit=float("inf")):
        self.pay, self.limit = pay, limit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.time = 0
        return 0, {}

    def step(self, action):
        self.cell += int(action and self.np_random.random() < 0.5)
        self.time += 1
        return self.cell, self.pay(self.cell), self.cell == 3, self.time >= self.limit, {}


@pytest.mark.parametrize(
    ("env", "gamma", "cause"),
    [
        (Corridor(lambda cell: -1), 1, "Give return_range="),
        (Corridor(lambda cell: int(cell == 3), limit=6), 0.8, "The environment truncated"),
        (Corridor(lambda cell: int(cell == 3), limit=2), 0.8, "The environment truncated"),
    ],
)
def test_an_optimisation_that_resets_cannot_finish_says_why(monkeypatch, env, gamma, cause):
    monkeypatch.setattr(stalling, "_PATIENCE", 200_000)
    source = bc.from_gymnasium(env, reward_range=(-1, 1))
    result = bc.optimize(source, gamma=gamma, epsilon=0.03, max_seconds=60, rng=0)
    assert result.stop_reason == "stalled"
    assert cause in result.notes[0]


def test_truncation_at_the_horizon_is_no_obstacle():
    source = bc.from_gymnasium(Corridor(lambda cell: int(cell == 3), limit=3), reward_range=(0, 1))
    result = bc.optimize(source, gamma=1, horizon=3, epsilon=1e-3, max_samples=5000, rng=0)
    assert result.start.lower < 1 / 8 < result.start.upper
    assert "truncated" not in " ".join(result.notes)
