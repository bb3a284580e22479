"""`check_simulator`: the probes that every question begins with, at greater length."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from bellcert._arguments import entropy_of
from bellcert._errors import InputError
from bellcert._sources.model import Model
from bellcert._sources.probes import FORGETS, FRESH, SETS, USES_RNG, probe_episodes, probe_pairs
from bellcert._sources.source import Episodic, Generative, Source
from bellcert._types import Seed

if TYPE_CHECKING:
    import gymnasium

_DRAWS = 576
_STEPS = 200
_ANY_REWARD = (-1e300, 1e300)


def check_simulator(
    source: "Source | Model | gymnasium.Env[Any, Any] | str", *, rng: Seed = None
) -> tuple[str, ...]:
    """Step `source` several hundred times, looking for faults that would void the guarantee.

    Every question runs a shorter form of these checks first. A Gymnasium environment or its id
    may be given as it is, with no reward range.

    Returns
    -------
    The names of the checks that passed.

    Raises
    ------
    AssumptionError
        Names the check that failed, what was seen, and the remedy.
    """
    entropy, source = entropy_of(rng), _as_source(source)
    if isinstance(source, Episodic):
        actions = copy.deepcopy(source.env.action_space)
        actions.seed(entropy % 2**32)
        probe_episodes(source, entropy, _STEPS, lambda *_: actions.sample(), strict=True)
    elif isinstance(source, Generative):
        space = source.space.including(source.start)
        if not space.n_pairs:
            raise InputError("With states=None, give the Simulator a start= to check it from.")
        probe_pairs(source, space, np.arange(space.n_pairs), entropy, _DRAWS)
        if source.env is not None:
            return (USES_RNG, FRESH, FORGETS, SETS)
    return (USES_RNG, FRESH, FORGETS)


def _as_source(source: Any) -> Source:
    if isinstance(source, Source):
        return source
    if isinstance(source, Model):
        return source.simulator()
    if not isinstance(source, str) and not hasattr(source, "unwrapped"):
        raise InputError(
            f"check_simulator needs a Simulator or a Gymnasium environment, not {source!r:.100}."
        )
    from bellcert._sources.environment import from_gymnasium

    return from_gymnasium(source, reward_range=_ANY_REWARD)
