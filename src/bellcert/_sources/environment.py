"""Gymnasium environments as sources. Every draw is a real `env.step`, wrappers included."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
from gymnasium import spaces, wrappers

from bellcert._errors import AssumptionError, InputError
from bellcert._result import Question
from bellcert._sources import toy_text
from bellcert._sources.declared import Declared
from bellcert._sources.outcomes import sample_by_steps
from bellcert._sources.source import Episodic, Generative, Novel, Source, Stepper
from bellcert._sources.toy_text import Env
from bellcert._space import Space
from bellcert._types import Floats, Ints


def from_gymnasium(
    env_or_id: Env | str,
    *,
    reward_range: tuple[float, float] | None = None,
    access: Literal["auto", "generative", "episodes"] = "auto",
    terminates: bool = True,
    deterministic_rewards: bool = False,
    set_state: Callable[[Any, Any], None] | None = None,
    **make_kwargs: Any,
) -> Source:
    """A Gymnasium environment as a source.

    Parameters
    ----------
    env_or_id
        An environment, or an id for `gymnasium.make`, which also receives `make_kwargs`.
    reward_range
        The lowest and highest reward of one step. Known for unmodified toy-text environments.
    access
        "generative" puts the environment in any state, and "episodes" only resets it. "auto" is
        generative where that is known to work, or where `set_state` is given.
    terminates, deterministic_rewards
        Declarations, as for `Simulator`.
    set_state
        `set_state(env, state)` for generative access. By default it assigns `env.unwrapped.s`.
    """
    if access not in ("auto", "generative", "episodes"):
        raise InputError(f"access must be 'auto', 'generative' or 'episodes', not {access!r}.")
    env = toy_text.make_environment(env_or_id, make_kwargs)
    known_rewards, known_returns = toy_text.known_ranges(env)
    rewards = known_rewards if reward_range is None else reward_range
    declared = Declared.of(rewards, terminates, deterministic_rewards)
    settable = set_state is not None or toy_text.is_settable(env)
    source: Source
    if access == "generative" or (access == "auto" and settable):
        source = SettableEnvironment(env, set_state)
    else:
        source = ResetOnlyEnvironment(env)
    source.declared, source.return_range = declared, known_returns
    source.start = toy_text.own_start(env) if toy_text.is_settable(env) else None
    return source


def _limit_notes(env: Env, question: Question) -> tuple[str, ...]:
    limit = min((layer._max_episode_steps for layer in _time_limits(env)), default=math.inf)
    if limit >= (question.horizon or math.inf):
        return ()
    return (
        f"The environment's limit of {limit} steps is not applied; "
        f"horizon={limit} certifies the value within it.",
    )


class SettableEnvironment(Generative):
    """An environment whose observation is its whole state, and can be assigned."""

    def __init__(self, env: Env, set_state: Callable[[Any, Any], None] | None) -> None:
        states, actions = _listed(env.observation_space), _listed(env.action_space)
        if states is None or actions is None:
            raise InputError(
                "Setting the state needs Discrete observations and actions. Use "
                "access='episodes', or wrap your step function in a Simulator."
            )
        if (hidden := toy_text.hidden_state(env)) is not None:
            raise InputError(f"The observations do not show {hidden}; use access='episodes'.")
        if set_state is None:
            _require_shown(env.unwrapped, env.reset(seed=0)[0])
        self.env, self.space, self._set_state = env, Space.of(states, actions), set_state

    @contextmanager
    def stepping(self, rng: np.random.Generator, horizon: int | None = None) -> Iterator[Stepper]:
        env, core, set_state = self.env, self.env.unwrapped, self._set_state

        def step(state: Any, action: Any, rng: np.random.Generator) -> tuple[Any, Any, Any]:
            if set_state is None:
                core.s = state
            else:
                set_state(env, state)
            core.np_random = rng  # after set_state, which may have reset or seeded it
            observation, reward, terminated, _, _ = env.step(action)
            if set_state is None:
                _require_shown(core, observation)
            return observation, reward, terminated

        env.reset(seed=0)
        with _without_time_limit(env, None):
            yield step

    def notes_on(self, question: Question) -> tuple[str, ...]:
        return _limit_notes(self.env, question)

    def sample(
        self, space: Space, pairs: Ints, rng: np.random.Generator, novel: Novel
    ) -> tuple[Ints, Floats]:
        with self.stepping(rng) as step:
            return sample_by_steps(step, space, pairs, rng, novel)


class ResetOnlyEnvironment(Episodic):
    """Any environment, played in whole episodes."""

    def __init__(self, env: Env) -> None:
        self.env = env
        actions = _listed(env.action_space)
        self.discrete = actions is not None and _is_countable(env.observation_space)
        self.space = Space.of(_listed(env.observation_space) if self.discrete else None, actions)
        self._label = as_label if _is_countable(env.observation_space) else _unchanged

    def notes_on(self, question: Question) -> tuple[str, ...]:
        notes = _limit_notes(self.env, question)
        if question.task != "optimize" or toy_text.is_settable(self.env):
            return notes
        hidden = toy_text.hidden_state(self.env)
        caveat = "" if hidden is None else f", but here it does not show {hidden}"
        return (
            *notes,
            f"The bounds on the optimum assume that the observation is the whole state{caveat}.",
        )

    def reset(self) -> Any:
        return self._label(self.env.reset()[0])

    @contextmanager
    def stepping(self, rng: np.random.Generator, horizon: int | None = None) -> Iterator[Stepper]:
        env, label = self.env, self._label

        def step(_: Any, action: Any, __: np.random.Generator) -> tuple[Any, Any, bool | None]:
            observation, reward, terminated, truncated, _ = env.step(action)
            return label(observation), reward, True if terminated else None if truncated else False

        env.reset(seed=int(rng.integers(2**32)))
        # A 32-bit seed, which every environment accepts, would repeat in a long run.
        env.unwrapped.np_random = rng
        with _without_time_limit(env, horizon):
            yield step


@contextmanager
def _without_time_limit(env: Env, horizon: int | None) -> Iterator[None]:
    """Suspend the time limits that would cut an episode before `horizon`."""
    lifted: dict[Any, int] = {
        layer: layer._max_episode_steps
        for layer in _time_limits(env)
        if horizon is None or layer._max_episode_steps < horizon
    }
    try:
        for layer in lifted:
            layer._max_episode_steps = math.inf
        yield
    finally:
        for layer, limit in lifted.items():
            layer._max_episode_steps = limit


def _time_limits(env: Env) -> list[Any]:
    return [layer for layer in toy_text.layers(env) if type(layer) is wrappers.TimeLimit]


def _require_shown(core: Env, observation: Any) -> None:
    if getattr(core, "s", None) != observation:
        raise AssumptionError(
            f"The observation {observation!r} is not env.unwrapped.s, so assigning that would not "
            "set the state. Pass set_state=, or use access='episodes'."
        )


def _listed(space: spaces.Space[Any]) -> range | None:
    if not isinstance(space, spaces.Discrete):
        return None
    return range(int(space.start), int(space.start + space.n))


def _is_countable(space: spaces.Space[Any]) -> bool:
    if isinstance(space, spaces.Tuple):
        return all(map(_is_countable, space.spaces))
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)


def as_label(observation: Any) -> Any:
    """A discrete observation or action in plain Python, with tuples for arrays."""
    if isinstance(observation, np.ndarray | np.generic):
        observation = observation.tolist()
    return tuple(map(as_label, observation)) if type(observation) in (tuple, list) else observation


def _unchanged(observation: Any) -> Any:
    return observation
