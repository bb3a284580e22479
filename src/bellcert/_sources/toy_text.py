"""What is known about Gymnasium's own environments and wrappers."""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import gymnasium
from gymnasium import wrappers
from gymnasium.envs.toy_text.blackjack import BlackjackEnv
from gymnasium.envs.toy_text.cliffwalking import CliffWalkingEnv
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv
from gymnasium.envs.toy_text.taxi import TaxiEnv

from bellcert._errors import InputError
from bellcert._types import Label, Range

Env: TypeAlias = gymnasium.Env[Any, Any]

# These change neither observations, actions nor rewards.
_TRANSPARENT = (
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.TimeLimit,
)


def make_environment(env: Any, make_kwargs: dict[str, Any]) -> Env:
    """`env` itself, or the environment that it names."""
    if isinstance(env, str):
        try:
            return gymnasium.make(env, **make_kwargs)
        except Exception as error:  # each environment refuses its arguments in its own way
            given = f" with {make_kwargs}" if make_kwargs else ""
            raise InputError(
                f"Gymnasium cannot make {env!r}{given} ({type(error).__name__}: {error}). "
                "Check the id and the options."
            ) from error
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"Give one Gymnasium environment or its id, not {env!r:.100}.")
    if make_kwargs:
        raise InputError(
            f"The options {sorted(make_kwargs)} need an environment id; this one is already made."
        )
    return env


def layers(env: Env) -> Iterator[Env]:
    """The wrappers around the environment, outermost first."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def is_plain(env: Env) -> bool:
    """Whether the wrappers change nothing, and no option is known to hide state."""
    return _is_unwrapped(env) and hidden_state(env) is None


def is_settable(env: Env) -> bool:
    """Whether assigning `env.unwrapped.s` is known to set the whole state."""
    return is_plain(env) and type(env.unwrapped) in (FrozenLakeEnv, CliffWalkingEnv, TaxiEnv)


def hidden_state(env: Env) -> str | None:
    """What the observations are known to leave out."""
    core = env.unwrapped
    if isinstance(core, TaxiEnv) and core.fickle_passenger:
        return "whether the passenger will change their mind"
    if isinstance(core, BlackjackEnv) and (core.sab or core.natural):
        return "whether a hand of 21 is a natural"
    return None


def own_start(env: Env) -> dict[Label, float] | None:
    """The start distribution that the environment publishes."""
    published = getattr(env.unwrapped, "initial_state_distrib", None)
    return None if published is None else {s: float(p) for s, p in enumerate(published) if p > 0}


def known_ranges(env: Env) -> tuple[Range | None, Range | None]:
    """The reward range and the return range of an unmodified toy-text environment."""
    core: Any = env.unwrapped
    if not _is_unwrapped(env):
        return None, None
    if type(core) is FrozenLakeEnv:
        low, high = min(core.reward_range[0], 0), max(core.reward_range[1], 0)
        schedule = None if core.spec is None else core.spec.kwargs.get("reward_schedule", (1, 0, 0))
        pays_once = schedule is not None and schedule[2] == 0
        return (low, high), (low, high) if pays_once else None
    if type(core) is CliffWalkingEnv:
        return (-100, -1), None
    if type(core) is TaxiEnv:
        return (-10, 20), (-math.inf, 20)  # the only gain ends the episode
    if type(core) is BlackjackEnv:
        payouts = (-1, 1.5 if core.natural and not core.sab else 1)
        return payouts, payouts
    return None, None


def _is_unwrapped(env: Env) -> bool:
    return all(type(layer) in _TRANSPARENT for layer in layers(env))
