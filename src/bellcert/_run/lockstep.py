"""Episodes of a vectorised source, played in waves that step together."""

import numpy as np

from bellcert._jobs import Play
from bellcert._policy import refuse_idle
from bellcert._sources.categorical import pick, tail_sums
from bellcert._sources.recorded import Episodes
from bellcert._sources.source import Generative
from bellcert._space import Space
from bellcert._tally import Tally
from bellcert._types import END, Floats, Ints


class Lockstep:
    """Plays `job` from the distribution `start`."""

    def __init__(
        self, source: Generative, space: Space, gamma: float, start: Floats | None, job: Play
    ) -> None:
        assert job.behaviour is not None
        self.source, self.space, self.gamma, self.start, self.job = source, space, gamma, start, job
        self._tails = [tail_sums(space.first_pair, stage) for stage in job.behaviour]
        self._idle = np.bincount(space.pair_state, job.behaviour[0], space.n_states) == 0

    def play(
        self, steps: int, limit: int, rng: np.random.Generator, dice: np.random.Generator
    ) -> tuple[Tally, Ints, Episodes]:
        """The transitions, first states and returns. A wave's size is fixed before it begins."""
        waves, used = [], 0
        while used < max(1, 0.8 * steps):
            size = max(1, int(min(steps - used, (limit - used) / 4) / self.job.typical))
            firsts = dice.choice(self.space.n_states, size, p=self.start)
            tally, episodes = self._wave(firsts, limit - used, rng, dice)
            waves.append((tally, firsts, *episodes))
            used += tally.total
        tallies, *columns = zip(*waves, strict=True)
        firsts, *parts = (np.concatenate(column) for column in columns)
        return Tally.merge(tallies), firsts, Episodes(*parts)

    def _wave(
        self, states: Ints, limit: int, rng: np.random.Generator, dice: np.random.Generator
    ) -> tuple[Tally, Episodes]:
        space, size = self.space, len(states)
        alive, rows = np.arange(size), []
        for time in range(self.job.length):
            if not 0 < len(alive) <= limit:
                break
            if (idle := self._idle[states]).any():
                refuse_idle(space, space.states[states[idle.argmax()]])
            tail = self._tails[time % len(self._tails)]
            pairs = pick(space.first_pair, tail, states, dice.random(len(states)))
            states, rewards = self.source.sample(space, pairs, rng, {})
            rows.append((alive, pairs, states, np.array(rewards)))  # step may reuse its buffer
            limit -= len(alive)
            if not (going := states != END).all():
                alive, states = alive[going], states[going]
        owners, *draws = (np.concatenate(column) for column in zip(*rows, strict=True))
        tally = Tally.of_rows(*draws)
        self.source.declared.check(space, tally)
        discounts = np.repeat(self.gamma ** np.arange(len(rows)), [len(row[0]) for row in rows])
        totals = np.bincount(owners, draws[2] * discounts, size).astype(float, copy=False)
        terminated = np.ones(size, bool)
        terminated[alive] = False
        return tally, Episodes(totals, np.bincount(owners, minlength=size), terminated)
