"""Plays blocks of episodes."""

import random
from bisect import bisect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from bellcert._certificates.episode import return_ceilings
from bellcert._errors import AssumptionError, InputError
from bellcert._jobs import Harvest, Play
from bellcert._policy import Policy, distribution, entry_at, is_staged, refuse_idle
from bellcert._problem import Returns
from bellcert._sources.categorical import pick, tail_sums
from bellcert._sources.outcomes import encode_outcomes, require_outcome
from bellcert._sources.recorded import Episodes
from bellcert._sources.source import Episodic, Generative, Novel, Source
from bellcert._space import Space, preview
from bellcert._tally import Tally
from bellcert._types import END, SIGNS, Floats, Ints, Label

_Choose: TypeAlias = Callable[[int, Any], tuple[int, Any]]
_Options: TypeAlias = tuple[list[tuple[int, Label]], list[float]]


@dataclass(eq=False)
class Player:
    """Plays `job`. `policy` is the user's own, and `start` the distribution if it is known."""

    source: Source
    space: Space
    returns: Returns
    job: Play
    policy: Policy
    start: Floats | None
    _known: dict[Any, _Options] = field(default_factory=dict)

    def play(
        self, steps: int, limit: int, rng: np.random.Generator, dice: np.random.Generator
    ) -> Harvest:
        """Begin episodes until `steps` are used. Whatever has begun is scored, never dropped."""
        novel: Novel = {}
        if isinstance(self.source, Generative) and self.source.vectorized:
            tally, firsts, episodes = self._in_lockstep(self.source, steps, limit, rng, dice)
        else:
            tally, firsts, episodes = self._one_by_one(
                steps, limit, rng, random.Random(dice.bytes(16)).random, novel
            )
        ceilings = return_ceilings(self.returns, episodes)
        if self.job.baseline is not None:
            ceilings -= np.outer(SIGNS, self.job.baseline[firsts])
        sides = np.repeat([0, 1], len(episodes.total))
        scores = Tally.of_rows(sides, np.full(len(sides), END), ceilings.ravel())
        resets = Tally.of_rows(np.zeros_like(firsts), firsts, np.zeros(len(firsts)))
        cut = int((~episodes.terminated & (episodes.steps != self.returns.horizon)).sum())
        return Harvest(int(episodes.steps.sum()), tally, list(novel), resets, scores, cut)

    def _one_by_one(
        self,
        steps: int,
        limit: int,
        rng: np.random.Generator,
        dice: Callable[[], float],
        novel: Novel,
    ) -> tuple[Tally, Ints, Episodes]:
        reset = self._resetter(dice)
        choose = self._asker(dice) if self.job.behaviour is None else self._chooser(dice, novel)
        rows: list[Any] = []
        pairs, firsts, ends = [], [], [0]
        with self.source.stepping(rng, self.returns.horizon) as step:
            while len(rows) < steps:
                state = reset()
                firsts.append(state)
                for time in range(min(self.job.length, limit - len(rows))):
                    pair, action = choose(time, state)
                    row = step(state, action, rng)
                    pairs.append(pair)
                    rows.append(row)
                    try:
                        state, reward, ended = row
                        if ended:
                            break
                        if ended is None and isinstance(self.source, Episodic):
                            rows[-1] = (state, reward, False)
                            break
                    except (TypeError, ValueError):
                        require_outcome(row, f"step {time} of an episode")
                        raise
                ends.append(len(rows))
        terminated = np.array([bool(rows[end - 1][2]) for end in ends[1:]])
        tally, numbers, rewards = self._record(np.array(pairs), rows, firsts, novel)
        lengths = np.diff(ends)
        times = np.arange(len(rows)) - np.repeat(ends[:-1], lengths)
        totals = np.add.reduceat(rewards * self.returns.gamma**times, ends[:-1])
        return tally, numbers, Episodes(totals, lengths, terminated)

    def _record(
        self, pairs: Ints, rows: list[Any], firsts: list[Any], novel: Novel
    ) -> tuple[Tally, Ints, Floats]:
        """The transitions, the numbers of the first states, and the rewards, all checked."""
        declared = self.source.declared
        if self.job.behaviour is None:
            rewards = np.array([float(row[1]) for row in rows])
            low, high = declared.reward_range
            outside = ~((rewards >= low) & (rewards <= high))
            if outside.any():
                raise AssumptionError(
                    f"The step to {rows[outside.argmax()][0]!r:.100} gave reward "
                    f"{rewards[outside.argmax()]}, outside reward_range=({low!r}, {high!r}). "
                    "Widen the range."
                )
            return Tally.empty(), np.empty(0, np.int64), rewards
        # The chooser has numbered every state that was left, so only the last of each can be new.
        space = self.space.extended(list(novel))
        last: Novel = {}
        successors, rewards = encode_outcomes(space, pairs, rows, last)
        novel |= last
        tally = Tally.of_rows(pairs, successors, rewards)
        declared.check(space.extended(list(last)), tally)
        return tally, np.array([space.index[state] for state in firsts], np.int64), rewards

    def _resetter(self, dice: Callable[[], float]) -> Callable[[], Any]:
        if isinstance(self.source, Episodic):
            return self.source.reset
        states, marks = self._starts
        return lambda: states[bisect(marks, dice())]

    @cached_property
    def _starts(self) -> tuple[list[Label], list[float]]:
        assert self.start is not None
        numbers = np.flatnonzero(self.start)
        return [self.space.states[s] for s in numbers], np.cumsum(self.start[numbers])[:-1].tolist()

    def _asker(self, dice: Callable[[], float]) -> _Choose:
        """Runs the user's policy at every step, so it may draw its own actions."""
        policy, staged = self.policy, is_staged(self.policy, self.returns.horizon)

        def choose(time: int, state: Any) -> tuple[int, Any]:
            if callable(policy):
                entry = policy(state)
                if not isinstance(entry, Mapping):
                    return 0, entry
                options, marks = self._options(
                    state, dict.fromkeys(entry, 0), distribution(entry, state)
                )
            else:
                key = (time, state) if staged else state
                if key not in self._known:
                    shares = entry_at(policy, state, time, staged)
                    self._known[key] = self._options(state, dict.fromkeys(shares, 0), shares)
                options, marks = self._known[key]
            return options[bisect(marks, dice())]

        return choose

    def _chooser(self, dice: Callable[[], float], novel: Novel) -> _Choose:
        """Follows the job's table, and numbers the pairs of the states that it does not hold."""
        assert self.job.behaviour is not None
        staged = len(self.job.behaviour) > 1
        known, space = self._known, self.space
        strangers: dict[Any, _Options] = {}
        first_pairs = [space.n_pairs]

        def learn(time: int, state: Any, key: Any) -> _Options:
            if state in space.index:
                known[key] = self._tabled(time, state)
                return known[key]
            if space.closed:
                raise AssumptionError(
                    f"An episode reached {state!r}, which is not one of the states "
                    f"{preview(space.states)}. List it, or use states=None."
                )
            if state not in novel:
                novel[state] = space.n_states + len(novel)
                first_pairs.append(first_pairs[-1] + len(space.offered(state)))
            first = first_pairs[novel[state] - space.n_states]
            strangers[key] = self._improvised(time, state, first)
            return strangers[key]

        def choose(time: int, state: Any) -> tuple[int, Any]:
            key = (time, state) if staged else state
            try:
                options, marks = known.get(key) or strangers.get(key) or learn(time, state, key)
            except TypeError:
                require_outcome((state, 0, False), f"step {time} of an episode")
                raise
            return options[bisect(marks, dice())] if marks else options[0]

        return choose

    def _tabled(self, time: int, state: Label) -> _Options:
        assert self.job.behaviour is not None
        weights = self.job.behaviour[time % len(self.job.behaviour)]
        pairs = self.space.pairs_of(self.space.index[state])
        return self._options(state, pairs, {a: weights[z] for a, z in pairs.items() if weights[z]})

    def _improvised(self, time: int, state: Label, first_pair: int) -> _Options:
        pairs = {action: z for z, action in enumerate(self.space.offered(state), first_pair)}
        if self.job.elsewhere == "policy" and self.policy is not None:
            staged = is_staged(self.policy, self.returns.horizon)
            return self._options(state, pairs, entry_at(self.policy, state, time, staged))
        taken = list(pairs)[: None if self.job.elsewhere == "uniform" else 1]
        return self._options(state, pairs, {action: 1 / len(taken) for action in taken})

    def _options(
        self, state: Label, pairs: dict[Label, int], shares: dict[Label, float]
    ) -> _Options:
        if not shares:
            refuse_idle(self.space, state)
        if unknown := [action for action in shares if action not in pairs]:
            raise InputError(
                f"The policy takes action {unknown[0]!r} in state {state!r}, "
                f"whose actions are {preview(list(pairs))}."
            )
        return [(pairs[action], action) for action in shares], list(accumulate(shares.values()))[
            :-1
        ]

    @cached_property
    def _tails(self) -> list[Floats]:
        assert self.job.behaviour is not None
        return [np.append(tail_sums(self.space.first_pair, row), 0) for row in self.job.behaviour]

    def _in_lockstep(
        self,
        source: Generative,
        steps: int,
        limit: int,
        rng: np.random.Generator,
        dice: np.random.Generator,
    ) -> tuple[Tally, Ints, Episodes]:
        """Waves of episodes that step together. The size of a wave is fixed before it begins."""
        waves, used = [], 0
        while used < max(1, 0.8 * steps):
            size = max(1, int(min(steps - used, (limit - used) / 4) / self.job.typical))
            firsts = dice.choice(self.space.n_states, size, p=self.start)
            tally, episodes = self._wave(source, firsts, limit - used, rng, dice)
            waves.append((tally, firsts, *episodes))
            used += tally.total
        tallies, *columns = zip(*waves, strict=True)
        firsts, *parts = (np.concatenate(column) for column in columns)
        return Tally.merge(tallies), firsts, Episodes(*parts)

    def _wave(
        self,
        source: Generative,
        states: Ints,
        limit: int,
        rng: np.random.Generator,
        dice: np.random.Generator,
    ) -> tuple[Tally, Episodes]:
        space, size = self.space, len(states)
        episodes = Episodes(np.zeros(size), np.zeros(size, np.int64), np.ones(size, bool))
        acts = np.diff(space.first_pair) > 0
        acts[acts] = self._tails[0][space.first_pair[:-1][acts]] > 0
        alive, rows = np.arange(size), []
        for time in range(self.job.length):
            if not 0 < len(alive) <= limit:
                break
            if not acts[states].all():
                refuse_idle(space, space.states[states[acts[states].argmin()]])
            tail = self._tails[time % len(self._tails)]
            pairs = pick(space.first_pair, tail, states, dice.random(len(states)))
            successors, rewards = source.sample(space, pairs, rng, {})
            rows.append((alive, pairs, successors, np.array(rewards)))
            limit -= len(alive)
            going = successors != END
            alive, states = alive[going], successors[going]
        owners, *draws = (np.concatenate(column) for column in zip(*rows, strict=True))
        discounts = np.repeat(self.returns.gamma ** np.arange(len(rows)), [len(r[0]) for r in rows])
        tally = Tally.of_rows(*draws)
        source.declared.check(space, tally)
        episodes.total[:] = np.bincount(owners, draws[2] * discounts, size)
        episodes.steps[:] = np.bincount(owners, minlength=size)
        episodes.terminated[alive] = False
        return tally, episodes
