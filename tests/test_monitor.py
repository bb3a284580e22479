"""The monitor, fed by hand and by wrapped environments."""

import gymnasium as gym
import numpy as np
import pytest
from data.simulators import CELLS, climb, holds, ladder_value
from gymnasium.vector import AutoresetMode

import bellcert as bc


def monitor(states=2, actions=2, **options):
    return bc.Monitor(gamma=0.5, states=states, actions=actions, reward_range=(-0.1, 1), **options)


@pytest.mark.parametrize("states", [CELLS, None])
def test_bounds_narrow_around_the_truth(states):
    watcher = monitor(states, ["rest", "push"], start=CELLS[0])
    rng, state, errors = np.random.default_rng(0), CELLS[0], []
    for _ in range(3):
        for action in rng.choice(["rest", "push"], 3000):
            after, reward, ended = climb(state, action, rng)
            watcher.update(state, action, reward, after, ended)
            state = after
        result = watcher.result()
        assert holds(result, ladder_value(0.5))
        errors.append(result.error)
    assert errors[2] < errors[1] < errors[0]
    assert result.samples == 9000


def test_arrays_and_scalars_agree():
    rng, whole, single = np.random.default_rng(0), monitor(), monitor()
    state, action, after = rng.integers(2, size=(3, 70_000), dtype=np.uint8)
    columns = (state, action, rng.random(70_000), after, rng.random(70_000) < 0.1)
    whole.update(*(column[:10] for column in columns))
    whole.update(*(column[10:] for column in columns))
    for row in zip(*columns, strict=True):
        single.update(*row)
    assert whole.result().q_upper == pytest.approx(single.result().q_upper, rel=1e-6)


@pytest.mark.parametrize(
    "row", [(0, 0, 5, 0, False), (0, 0, np.nan, 0, False), (0, 0, 0, 9, False)]
)
def test_a_contradiction_is_not_forgotten(row):
    watcher = monitor()
    for call in (lambda: watcher.update(*row), watcher.result):
        with pytest.raises(bc.AssumptionError, match="state 0, action 0"):
            call()


@pytest.mark.parametrize(
    "row", [(9, 0, 0, 0, False), (0, 9, 0, 0, False), (0, 0, 0, 0, None), ([0], [0], [0, 0], 0, 0)]
)
def test_a_malformed_call_records_nothing(row):
    watcher = monitor()
    watcher.update(0, 0, 0, 0, False)
    with pytest.raises(bc.InputError):
        watcher.update(*row)
    assert watcher.result().samples == 1


def corridor():
    return gym.make("FrozenLake-v1", desc=["SFG"], is_slippery=False, max_episode_steps=3)


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.parametrize("outer", [lambda env: env, gym.wrappers.vector.DictInfoToList])
def test_resets_are_not_transitions(mode, outer):
    # The declaration fails if a reset, which pays nothing, is taken for a move or mislabels one.
    watcher, rng = monitor(3, 4, deterministic_rewards=True), np.random.default_rng(0)
    if mode is None:
        env = watcher.wrap(gym.wrappers.Autoreset(corridor()))
    else:
        inner = gym.vector.SyncVectorEnv([corridor] * 3, autoreset_mode=mode)
        gym.vector.SyncVectorEnv([corridor])  # overwrites the first one's metadata
        env = watcher.wrap(outer(inner))
    env.reset(seed=0)
    for _ in range(1500):
        _, _, ended, cut, _ = env.step(rng.integers(4, size=None if mode is None else 3))
        if mode is AutoresetMode.DISABLED and (ended | cut).any():
            env.reset(options={"reset_mask": ended | cut})
    result = watcher.result()
    assert result.q[:2] == pytest.approx(np.array([[1, 1, 2, 1], [1, 2, 4, 2]]) / 4, abs=1e-6)
    assert result.error < 0.5  # the goal is entered only on termination, so it is left out
