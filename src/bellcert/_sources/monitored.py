"""Gymnasium wrappers that report each real transition once."""

from collections.abc import Callable
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate

from bellcert._errors import InputError
from bellcert._sources.environment import as_label

Report: TypeAlias = Callable[[Any, Any, Any, Any, Any], None]


def monitored(env: Any, report: Report) -> Any:
    """`env`, calling `report(state, action, reward, next_state, terminated)` at each step."""
    if isinstance(env, VectorEnv):
        return _MonitoredVector(env, report)
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"wrap needs a Gymnasium environment, not {env!r:.100}.")
    return _Monitored(env, report)


class _Monitored(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gymnasium.Env[Any, Any], report: Report) -> None:
        super().__init__(env)
        self._report = report
        self._state: Any = None

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self._state = as_label(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        outcome = observation, reward, terminated, truncated, _ = self.env.step(action)
        after = as_label(observation)
        # With an automatic reset further in, the step after an ending is not a transition.
        if self._state is not None:
            self._report(self._state, as_label(action), reward, after, terminated)
        self._state = None if terminated or truncated else after
        return outcome


class _MonitoredVector(VectorWrapper[Any, Any, Any]):
    """An automatic reset looks like a move from an end state to the start; it is left out."""

    def __init__(self, env: VectorEnv[Any, Any, Any], report: Report) -> None:
        super().__init__(env)
        # Gymnasium's own vector environments overwrite each other's metadata.
        stated = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", stated))
        self._report, self._same_step = report, mode is AutoresetMode.SAME_STEP
        self._states: list[Any] = [None] * env.num_envs

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        observations, info = self.env.reset(seed=seed, options=options)
        for index, state in enumerate(self._labels(observations)):
            if mask[index]:
                self._states[index] = state
        return observations, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        outcome = observations, rewards, terminated, truncated, info = self.env.step(actions)
        labels = self._labels(observations)
        for index, (state, action) in enumerate(zip(self._states, actions, strict=True)):
            after, over = labels[index], terminated[index] or truncated[index]
            if over and self._same_step:
                after = as_label(_final_observation(info, index))
            if state is not None:
                self._report(state, as_label(action), rewards[index], after, terminated[index])
            self._states[index] = None if over and not self._same_step else labels[index]
        return outcome

    def _labels(self, observations: Any) -> list[Any]:
        return [
            as_label(observation) for observation in iterate(self.observation_space, observations)
        ]


def _final_observation(info: Any, index: int) -> Any:
    """Gymnasium's DictInfoToList turns the mapping of lists into a list of mappings."""
    return info[index]["final_obs"] if isinstance(info, list) else info["final_obs"][index]
