"""Plays blocks of episodes, and scores their returns."""

import random
from array import array
from bisect import bisect
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bellcert._certificates.episode import return_ceilings
from bellcert._jobs import Harvest, Play
from bellcert._policy import Policy, is_staged
from bellcert._problem import Returns
from bellcert._run.actors import Actor, Asker, Dice, Follower, Played, Rules
from bellcert._run.lockstep import Lockstep
from bellcert._sources.outcomes import refuse_outcome
from bellcert._sources.recorded import Episodes
from bellcert._sources.source import Episodic, Generative, Source, Stepper
from bellcert._space import Space
from bellcert._tally import Tally
from bellcert._types import END, SIGNS, Floats, Ints, Label


class Player:
    """Plays `job`. `policy` is the user's own, and `start` the distribution if it is known."""

    def __init__(
        self,
        source: Source,
        space: Space,
        returns: Returns,
        start: Floats | None,
        policy: Policy,
        job: Play,
    ) -> None:
        self.source, self.returns, self.start, self.job = source, returns, start, job
        self._rules = Rules(space, source.declared, policy, is_staged(policy, returns.horizon), {})
        self._lockstep = None
        if isinstance(source, Generative) and source.vectorized:
            self._lockstep = Lockstep(source, space, returns.gamma, start, job)

    def play(
        self, steps: int, limit: int, rng: np.random.Generator, dice: np.random.Generator
    ) -> Harvest:
        """Begin episodes until `steps` are used. Whatever has begun is scored, never dropped.

        `rng` goes to the source, and `dice` picks the starts and the actions.
        """
        if self._lockstep is not None:
            return self._score(*self._lockstep.play(steps, limit, rng, dice), [])
        job, roll = self.job, random.Random(dice.bytes(16)).random
        actor: Actor = Asker(self._rules, roll)
        if job.behaviour is not None:
            actor = Follower(self._rules, roll, job.behaviour, job.elsewhere)
        with self.source.stepping(rng, self.returns.horizon) as step:
            played = self._one_by_one(self._resetter(roll), actor, step, rng, steps, limit)
        tally, firsts = actor.record(played)
        harvest = self._score(tally, firsts, self._discounted(played), list(actor.novel))
        return replace(harvest, truncated=min(played.truncated, harvest.cut))  # not at the horizon

    def _one_by_one(
        self,
        reset: Callable[[], Any],
        actor: Actor,
        step: Stepper,
        rng: np.random.Generator,
        steps: int,
        limit: int,
    ) -> Played:
        rewards, lasts, flags, ends = array("d"), [], [], []
        act, length = actor.act, self.job.length
        allowed = (False, True, None) if isinstance(self.source, Episodic) else (False, True)
        while len(rewards) < steps:
            state = reset()
            for time in range(min(length, limit - len(rewards))):
                row = step(state, act(time, state), rng)
                try:
                    state, reward, ended = row
                    rewards.append(reward)
                    if ended or ended is None:
                        break
                except (TypeError, ValueError):
                    refuse_outcome(row, actor.describe(-1))
            if ended not in allowed:
                refuse_outcome(row, actor.describe(-1))
            lasts.append(state)
            flags.append(ended)
            ends.append(len(rewards))
        terminated, truncated = np.array(flags, bool), flags.count(None)
        return Played(np.array(rewards), lasts, terminated, np.array(ends), truncated)

    def _resetter(self, dice: Dice) -> Callable[[], Any]:
        if isinstance(self.source, Episodic):
            return self.source.reset
        states, marks = self._starts
        return lambda: states[bisect(marks, dice())]

    @cached_property
    def _starts(self) -> tuple[list[Label], list[float]]:
        assert self.start is not None
        numbers = np.flatnonzero(self.start)
        states = [self._rules.space.states[number] for number in numbers.tolist()]
        return states, np.cumsum(self.start[numbers])[:-1].tolist()

    def _discounted(self, played: Played) -> Episodes:
        begins = np.append(0, played.ends[:-1])
        lengths = played.ends - begins
        times = np.arange(len(played.rewards)) - np.repeat(begins, lengths)
        discounts = self.returns.gamma ** np.arange(lengths.max())
        totals = np.add.reduceat(played.rewards * discounts[times], begins)
        return Episodes(totals, lengths, played.terminated)

    def _score(self, tally: Tally, firsts: Ints, episodes: Episodes, novel: list[Label]) -> Harvest:
        ceilings = return_ceilings(self.returns, episodes)
        if self.job.baseline is not None:
            ceilings -= np.outer(SIGNS, self.job.baseline[firsts])
        sides = np.repeat([0, 1], len(episodes.total))
        scores = Tally.of_rows(sides, np.full(len(sides), END), ceilings.ravel())
        resets = Tally.of_rows(np.zeros_like(firsts), firsts, np.zeros(len(firsts)))
        cut = int((~episodes.terminated & (episodes.steps != self.returns.horizon)).sum())
        return Harvest(int(episodes.steps.sum()), tally, novel, resets, scores, cut)
