"""Bad input gets an error that names the cause."""

import math

import polars as pl
import pytest

import bellcert as bc


def coin(step=lambda state, action, rng: (rng.integers(2), 0.5, False), **options):
    return bc.Simulator(step, **{"states": 2, "actions": 2, "reward_range": (0, 1)} | options)


@pytest.mark.parametrize("max_samples", [30, None])  # in an episode, and in the probe
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ((0, 2.0, False), r"state 0, action 0 .*reward 2.0, outside reward_range"),
        ((0, math.nan, False), "NaN"),
        ((0, math.inf, False), "infinity"),
        ((5, 0.0, False), "state 0, action 0 gave the next state 5"),
        ((0, 0.0), "return the three values"),
        (None, "return the three values"),
        ((0, "1", False), "reward must be one number"),
        ((0, 0.0, None), "terminated must be True or False"),
        ((0, False, 0.5), "terminated must be True or False"),
        (([0], 0.0, False), "must be hashable"),
        ((0, 0.0, True), "terminates=False"),
    ],
)
def test_a_bad_draw(row, message, max_samples):
    source = coin(lambda *_: row, terminates=False, start=0)
    with pytest.raises(bc.InputError, match=message):
        bc.evaluate(source, [0, 0], gamma=0.9, epsilon=0.1, max_samples=max_samples, rng=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reward_range": None}, "reward_range is needed"),
        ({"reward_range": (1, 0)}, "low ≤ high"),
        ({"reward_range": (0, math.inf)}, "must be finite"),
        ({"states": [0, 0]}, "twice"),
        ({"states": 10**12}, "past the limit"),
        ({"states": 10**7, "actions": 100}, "pairs is past the limit"),
        ({"states": None}, "Give start="),
        ({"actions": {0: [0]}}, "no entry for state 1"),
        ({"states": ["a"], "vectorized": True}, "needs states and actions 0…n−1"),
        ({"vectorized": True}, "vectorised step must return"),
        ({"vectorized": True, "step": lambda s, a, rng: (s + 1, 0.0, False)}, "next state 2"),
        ({"support": lambda s, a: [(0, 0.5, False)]}, "support does not list"),
        (
            {"deterministic_rewards": True, "step": lambda s, a, rng: (0, rng.random(), False)},
            "not every time",
        ),
    ],
)
def test_a_bad_simulator(options, message):
    with pytest.raises(bc.InputError, match=message):
        bc.optimize(coin(**options), gamma=0.9, epsilon=0.1, rng=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": 1.5}, "gamma must be"),
        ({"delta": 0}, "delta must be"),
        ({"epsilon": None}, "Say when to stop"),
        ({"rng": -1}, "rng must be"),
        ({"workers": 0}, "workers must be"),
        ({"executor": "dask"}, "executor must be"),
        ({"checkpoint": True}, "checkpoint must be"),
        ({"max_samples": 1.5}, "whole number"),
        ({"horizon": 10**9}, "past the limit"),
        ({"start": 7}, "start 7 is not one of"),
        ({"start": {0: 0.5}}, "sum to 0.5"),
        ({"threshold": 1}, "give start="),
    ],
)
def test_a_bad_keyword(options, message):
    with pytest.raises(bc.InputError, match=message):
        bc.optimize(coin(), **{"gamma": 0.9, "epsilon": 0.1} | options)


@pytest.mark.parametrize(
    "name", ["max_samples", "max_seconds", "workers", "executor", "checkpoint"]
)
def test_a_log_refuses_keywords_about_drawing(name):
    rows = pl.DataFrame({"state": [0], "reward": [1.0], "next_state": [0]})
    with pytest.raises(bc.InputError, match=f"{name}= does not apply"):
        bc.evaluate(bc.read_log(rows, reward_range=(0, 1)), gamma=0.5, **{name: 2})
