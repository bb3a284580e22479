"""Looks for the faults in a simulator that would void the guarantee without showing."""

import copy
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from bellcert._errors import AssumptionError, InputError
from bellcert._sources.model import Model
from bellcert._sources.outcomes import encode_outcomes
from bellcert._sources.source import Episodic, Generative, Novel, Source
from bellcert._space import Space
from bellcert._tally import Tally
from bellcert._types import END, Ints, Label, Seed

_SEEDING_NAMES = {"default_rng", "seed", "RandomState", "Random"}
_USES_RNG, _FRESH, _FORGETS, _SETS = "uses rng", "fresh draws", "no hidden state", "sets the state"


class Probe(NamedTuple):
    """The steps that a probe took, and what it saw."""

    steps: int
    seen: list[Any]


def check_simulator(source: Source | Model, *, rng: Seed = None) -> tuple[str, ...]:
    """Step `source` several hundred times, looking for faults that would void the guarantee.

    Every question runs a shorter form of these checks first.

    Returns
    -------
    The names of the checks that passed.

    Raises
    ------
    AssumptionError
        Names the check that failed, what was seen, and the remedy.
    """
    source = source.simulator() if isinstance(source, Model) else source
    entropy = int(np.random.default_rng(rng).integers(2**63))
    if isinstance(source, Episodic):
        actions = copy.deepcopy(source.env.action_space)
        actions.seed(entropy)
        probe_episodes(source, entropy, 200, lambda *_: actions.sample(), strict=True)
        return (_USES_RNG, _FRESH, _FORGETS)
    if not isinstance(source, Generative):
        raise InputError(
            f"check_simulator needs a Simulator or from_gymnasium(...), not {source!r}."
        )
    space = source.space if source.space.closed else source.space.extended(list(source.start or ()))
    if not space.n_pairs:
        raise InputError("With states=None, give the Simulator a start= to check it from.")
    probe_pairs(source, space, np.arange(space.n_pairs), entropy, 384, thorough=True)
    return (_USES_RNG, _FRESH, _FORGETS, *([_SETS] if hasattr(source, "env") else []))


def probe_pairs(
    source: Generative,
    space: Space,
    pairs: Ints,
    entropy: int,
    draws: int,
    *,
    thorough: bool = False,
) -> Probe:
    """Draw at some of `pairs`, each time from a seed of its own, then replay some in reverse."""
    tried = np.repeat(pairs[np.linspace(0, len(pairs) - 1, -(-draws // 2)).astype(int)], 2)[:draws]
    order = [*range(draws), *range(draws - 1, -1, -1 if thorough else -3)]
    outside = _global_streams()
    outcomes, advanced = _single_draws(source, space, tried, order, entropy)
    for position in range(draws, len(order)):
        first, again = outcomes[order[position]], outcomes[position]
        if first != again:
            seen = f"one seed gave {first} and then {again} at {space.describe(tried[order[position]])}"
            _refuse_replay(
                source, seen, uses_rng=advanced[position] and outside == _global_streams()
            )
    for position in range(1, draws, 2):
        if outcomes[position] != outcomes[position - 1] and not any(
            advanced[position - 1 : position + 1]
        ):
            _refuse(_FRESH, "the draws depend on rng but never move it on, so they would repeat",
                    "Draw from rng itself, not from a copy")  # fmt: skip
    names = set(getattr(getattr(getattr(source, "step", None), "__code__", None), "co_names", ()))
    if not any(advanced) and (
        suspects := names & (_SEEDING_NAMES | ({"deepcopy"} if thorough else set()))
    ):
        _refuse(_FRESH, f"step never uses rng and calls {min(suspects)}, so its draws would repeat",
                "Take all randomness from rng; a step that has none can call rng.random() to say so")  # fmt: skip
    return Probe(len(order), outcomes[:draws])


def probe_episodes(
    source: Episodic, entropy: int, steps: int, act: Callable[[int, Any], Any], *, strict: bool
) -> Probe:
    """Play `steps` steps twice from one seed. Unless `strict`, global generators are tolerated."""
    outside, actions = _global_streams(), list[Any]()

    def remember(time: int, observation: Any) -> Any:
        actions.append(act(time, observation))
        return actions[-1]

    first = _play(source, entropy, steps, remember)
    if outside != _global_streams() and not strict:
        return Probe(steps, first)
    replayed = iter(actions)
    again = _play(source, entropy, steps, lambda *_: next(replayed), first)
    if first != again:
        seen = f"one seed gave {first[len(again) - 1]:.200} and then {again[-1]:.200}"
        remedy = "Take all randomness from self.np_random, and clear all memory in reset"
        _refuse(_FORGETS if outside == _global_streams() else _USES_RNG, seen, remedy)
    return Probe(2 * steps, [*first, *map(repr, actions)])


def stream_position(rng: np.random.Generator) -> Any:
    """Something that changes whenever `rng` is used."""
    generator = rng.bit_generator
    return generator.state, getattr(generator.seed_seq, "n_children_spawned", 0)


def require_rng_used(source: Generative, tally: Tally) -> None:
    """Refuse draws that differ at one pair, although the generator was not used for them."""
    if (np.diff(tally.pair) == 0).any() or (tally.low != tally.high).any():
        _refuse_replay(source, "draws at one pair differ although rng was not used", uses_rng=False)


def _single_draws(
    source: Generative, space: Space, pairs: Ints, order: Sequence[int], entropy: int
) -> tuple[list[tuple[Label, float]], list[bool]]:
    """(next state, reward) of draw number i for each i in `order`, and whether rng moved on."""
    rng, novel = np.random.default_rng(entropy), Novel()
    rows, advanced = [], []
    with source.stepping(rng) as step:
        for number in order:
            rng.bit_generator.state = np.random.PCG64([entropy, number]).state
            rng.bit_generator.seed_seq.__init__([entropy, number])  # type: ignore[misc]
            before, pair = stream_position(rng), pairs[number : number + 1]
            if source.vectorized:
                rows.append(source.sample(space, pair, rng, novel))
            else:
                state, action = (labels[pair[0]] for labels in space.pair_labels)
                rows.append(encode_outcomes(space, pair, [step(state, action, rng)], novel))
            advanced.append(stream_position(rng) != before)
    successors, rewards = (np.concatenate(column) for column in zip(*rows, strict=True))
    space = space.extended(list(novel))
    source.declared.check(space, Tally.of_rows(pairs[order], successors, rewards))
    labels = ["terminated" if s == END else space.states[s] for s in successors]
    return list(zip(labels, rewards.tolist(), strict=True)), advanced


def _play(
    source: Episodic,
    entropy: int,
    steps: int,
    act: Callable[[int, Any], Any],
    expected: list[str] | None = None,
) -> list[str]:
    """What `steps` steps show, up to the first difference from `expected`."""
    rng, seen, time, observation = np.random.default_rng(entropy), list[str](), 0, None
    with source.stepping(rng) as step:
        streams = []
        for _ in range(2):
            source.reset()
            streams.append(stream_position(source.env.unwrapped.np_random))
        if source.env.unwrapped.np_random is not rng and streams[0] == streams[1]:
            _refuse(_FRESH, "every reset seeds the environment alike, so its episodes would repeat",
                    "Seed it only with the seed that reset is given")  # fmt: skip
        for _ in range(steps):
            first = observation = source.reset() if time == 0 else observation
            if expected is not None and not expected[len(seen)].startswith(repr(first)):
                return [*seen, repr(first)]
            observation, reward, ended = step(observation, act(time, observation), rng)
            seen.append(f"{first!r} → {observation!r}, reward {reward}")
            if expected is not None and seen[-1] != expected[len(seen) - 1]:
                break
            time = time + 1 if ended is False and time + 1 < steps // 2 else 0
    return seen


def _global_streams() -> tuple[Any, ...]:
    _, key, position, *_ = np.random.get_state()  # noqa: NPY002
    return random.getstate(), np.asarray(key).tobytes(), position


def _refuse_replay(source: Generative, seen: str, *, uses_rng: bool) -> NoReturn:
    if hasattr(source, "env"):
        _refuse(_SETS, f"{seen}, so setting the state has no effect or leaves something out",
                "Pass a set_state= that sets all of it, or use access='episodes'")  # fmt: skip
    if uses_rng:
        _refuse(_FORGETS, f"{seen}, so step keeps hidden state or a generator of its own",
                "Put all that it remembers into the state, and take all randomness from rng")  # fmt: skip
    _refuse(_USES_RNG, f"{seen}, so step ignores rng or keeps hidden state",
            "Take all randomness from its rng argument, and put all that it remembers into the state")  # fmt: skip


def _refuse(check: str, seen: str, remedy: str) -> NoReturn:
    raise AssumptionError(f"The check '{check}' failed: {seen}. {remedy}.")
