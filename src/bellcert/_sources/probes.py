"""Looks for the faults in a source that would void the guarantee without showing."""

import inspect
import random
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from bellcert._errors import AssumptionError
from bellcert._sources.outcomes import sample_by_steps
from bellcert._sources.simulator import Simulator
from bellcert._sources.source import Episodic, Generative, Novel, Stepper
from bellcert._space import Space
from bellcert._tally import Tally
from bellcert._types import END, Ints, Label

USES_RNG, FRESH, FORGETS, SETS = "uses rng", "fresh draws", "no hidden state", "sets the state"

_SEEDING_NAMES = {"default_rng", "seed", "RandomState", "Random"}
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


class Probe(NamedTuple):
    """The steps that a probe took, and what it saw."""

    steps: int
    seen: list[Any]


class _Draw(NamedTuple):
    pair: int
    outcome: tuple[Label, float]
    moved_rng: bool


def probe_pairs(source: Generative, space: Space, pairs: Ints, entropy: int, draws: int) -> Probe:
    """Draw twice at some of `pairs`, each time from a seed of its own; replay some in reverse.

    Where states are discovered, every other turn goes to one of the latest.
    """
    outside, dice = _global_streams(), np.random.default_rng(entropy)
    with source.stepping(dice) as step:
        prober = _Prober(source, step, space, entropy)
        made: list[_Draw] = []
        for turn, pair in enumerate(pairs[np.linspace(0, len(pairs) - 1, draws // 2).astype(int)]):
            if turn % 2 and (found := prober.space.n_pairs - space.n_pairs):
                pair = prober.space.n_pairs - 1 - dice.integers(min(found, 4))
            made += [prober.draw(int(pair), seed) for seed in (2 * turn, 2 * turn + 1)]
        replays = range(0, len(made), 3)[::-1]
        for seed in replays:
            first, again = made[seed], prober.draw(made[seed].pair, seed)
            if first.outcome != again.outcome:
                where = prober.space.describe(first.pair)
                seen = f"one seed gave {first.outcome} and then {again.outcome} at {where}"
                _refuse_replay(source, seen, again.moved_rng and outside == _global_streams())
    _require_fresh(source, made)
    return Probe(len(made) + len(replays), [draw.outcome for draw in made])


class _Prober:
    """Makes single draws, and checks each against the declarations."""

    def __init__(self, source: Generative, step: Stepper, space: Space, entropy: int) -> None:
        self.source, self.step, self.space, self.entropy = source, step, space, entropy

    def draw(self, pair: int, seed: int) -> _Draw:
        rng = np.random.default_rng(np.random.SeedSequence(self.entropy, spawn_key=[seed]))
        before, pairs, novel = stream_position(rng), np.array([pair]), Novel()
        if self.source.vectorized:
            successors, rewards = self.source.sample(self.space, pairs, rng, novel)
        else:
            successors, rewards = sample_by_steps(self.step, self.space, pairs, rng, novel)
        self.space = self.space.extended(list(novel))
        self.source.declared.check(self.space, Tally.of_rows(pairs, successors, rewards))
        label = "terminated" if successors[0] == END else self.space.states[successors[0]]
        return _Draw(pair, (label, float(rewards[0])), stream_position(rng) != before)


def _require_fresh(source: Generative, made: list[_Draw]) -> None:
    for one, other in zip(made[::2], made[1::2], strict=True):
        if one.outcome != other.outcome and not (one.moved_rng or other.moved_rng):
            _refuse(
                FRESH,
                "the draws vary but never move rng on, so they would repeat",
                "Draw from rng itself, not from a copy or from another generator",
            )
    unmoved = made and not any(draw.moved_rng for draw in made)
    if unmoved and isinstance(source, Simulator) and (call := _repeating_call(source.step)):
        _refuse(
            FRESH,
            f"step never uses rng and calls {call}, so its draws would repeat",
            "Take all randomness from rng; a step that has none can call rng.random() to say so",
        )


def _repeating_call(step: Callable[..., Any]) -> str | None:
    """How `step` seeds or copies a generator. Its draws alone would look deterministic."""
    if not (inspect.isfunction(step) or inspect.ismethod(step)):
        return None
    names, captured = set(step.__code__.co_names), inspect.getclosurevars(step)
    held = [*captured.nonlocals.values(), *captured.globals.values()]
    if inspect.ismethod(step):
        held += getattr(step.__self__, "__dict__", {}).values()
    if "deepcopy" in names and any(map(_holds_generator, held)):
        return "deepcopy"
    return min(names & _SEEDING_NAMES, default=None)


def _holds_generator(value: Any) -> bool:
    parts = () if inspect.ismodule(value) else getattr(value, "__dict__", {}).values()
    return hasattr(value, "np_random") or any(isinstance(part, _GENERATORS) for part in parts)


def probe_episodes(
    source: Episodic, entropy: int, steps: int, act: Callable[[int, Any], Any], *, strict: bool
) -> Probe:
    """Play `steps` steps twice from one seed. Unless `strict`, global generators are tolerated."""
    actions: list[Any] = []

    def remember(time: int, observation: Any) -> Any:
        actions.append(act(time, observation))
        return actions[-1]

    outside = _global_streams()
    first = _play(source, entropy, steps, remember)
    uses_global = outside != _global_streams()
    if uses_global and not strict:
        return Probe(steps, first)
    replayed = iter(actions)
    again = _play(source, entropy, steps, lambda *_: next(replayed), first)
    if first != again:
        _refuse(
            USES_RNG if uses_global else FORGETS,
            f"one seed gave {first[len(again) - 1]:.200} and then {again[-1]:.200}",
            "Take all randomness from self.np_random, and clear all memory in reset",
        )
    return Probe(2 * steps, [*first, *map(repr, actions)])


def _play(
    source: Episodic,
    entropy: int,
    steps: int,
    act: Callable[[int, Any], Any],
    expected: list[str] | None = None,
) -> list[str]:
    """What `steps` steps in two or more episodes show, up to any difference from `expected`."""
    rng, seen, time = np.random.default_rng(entropy), list[str](), 0

    def differs(shown: str) -> bool:
        seen.append(shown)
        return expected is not None and shown != expected[len(seen) - 1]

    with source.stepping(rng) as step:
        streams = _Streams(source, rng)
        for _ in range(steps):
            if time == 0 and differs(f"the start {(observation := streams.reset())!r}"):
                break
            observation, reward, ended = step(observation, act(time, observation), rng)
            if differs(f"{observation!r} with reward {reward}, terminated={ended}"):
                break
            time = time + 1 if ended is False and time + 1 < steps // 2 else 0
    return seen


class _Streams:
    """Resets an environment, and refuses it if that puts a generator back where it was."""

    def __init__(self, source: Episodic, rng: np.random.Generator) -> None:
        self._source, self._rng = source, rng
        self._after_last: tuple[Any, Any] = (None, None)

    def reset(self) -> Any:
        outside = _global_streams()
        observation, own = self._source.reset(), self._source.env.unwrapped.np_random
        last_own, last_outside = self._after_last
        self._after_last = now_own, now_outside = stream_position(own), _global_streams()
        rewound = zip(outside, now_outside, last_outside or (), strict=False)
        if (own is not self._rng and now_own == last_own) or any(
            before != after == last for before, after, last in rewound
        ):
            _refuse(
                FRESH,
                "every reset seeds the environment alike, so its episodes would repeat",
                "Seed it only with the seed that reset is given",
            )
        return observation


def stream_position(rng: np.random.Generator) -> Any:
    """Something that changes whenever `rng` is drawn from or spawns a child."""
    generator = rng.bit_generator
    return repr(generator.state), getattr(generator.seed_seq, "n_children_spawned", 0)


def require_rng_used(source: Generative, tally: Tally) -> None:
    """Refuse draws that differ at one pair, although the generator was not used for them."""
    if (np.diff(tally.pair) == 0).any() or (tally.low != tally.high).any():
        _refuse_replay(source, "draws at one pair differ although rng was not used", False)


def _global_streams() -> tuple[Any, Any]:
    _, key, position, *_ = np.random.get_state()  # noqa: NPY002 - the legacy stream is the suspect
    return random.getstate(), (np.asarray(key).tobytes(), position)


def _refuse_replay(source: Generative, seen: str, uses_rng: bool) -> NoReturn:
    if source.env is not None:
        _refuse(
            SETS,
            f"{seen}, so setting the state has no effect or leaves something out",
            "Pass a set_state= that sets all of it, or use access='episodes'",
        )
    cause = "keeps hidden state or a generator of its own"
    _refuse(
        FORGETS if uses_rng else USES_RNG,
        f"{seen}, so step {cause if uses_rng else 'ignores rng or keeps hidden state'}",
        "Take all randomness from its rng argument, and put all that it remembers into the state",
    )


def _refuse(check: str, seen: str, remedy: str) -> NoReturn:
    raise AssumptionError(f"The check '{check}' failed: {seen}. {remedy}.")
