"""A sequential interval MDP, the usual method of statistical model checking.

It is given each pair's possible next states and rewards. It draws equally at every pair that
matters, puts a Clopper–Pearson interval on each probability, and solves for the best and the worst
model within the intervals. δ is spread over the intervals and over a fixed ladder of sample
sizes, so the bounds hold at all checks together.
"""

import math
from collections.abc import Iterator
from itertools import count

import numpy as np
from case import Case
from scipy import sparse, special
from scipy.sparse.linalg import spsolve
from trials import Trial, excludes

from bellcert._types import END

# Draws per pair at each check. A finer ladder loses more to the union than it saves in overshoot.
LADDER = np.ceil(16 * 1.2 ** np.arange(100)).astype(np.int64)
NEWTON_STEPS = 20
TOLERANCE = 1e-9


def clopper_pearson(hits, draws: int, delta: float) -> tuple[np.ndarray, np.ndarray]:
    """Two-sided intervals, each of which fails with probability at most `delta`."""

    def floor(k):
        return np.where(k > 0, special.betaincinv(np.maximum(k, 1), draws - k + 1, delta / 2), 0.0)

    return floor(hits), 1 - floor(draws - hits)


class IntervalMdp:
    """The pairs that a case allows, as arrays of shape (S, A, parts, cells) padded with zeros.

    A part is one distribution that gets intervals, and a pair's action value is the sum of its
    parts' means.
    """

    def __init__(self, case: Case) -> None:
        self.case, self.table = case, case.model.table
        self.n_states = n = len(case.model.states)
        everything = np.arange(self.table.space.n_pairs).reshape(n, len(case.model.actions))
        self.pairs = case.optimal_pairs[:, None] if case.task == "evaluate" else everything
        parts = _parts(self.table)
        self.slots = [_slots(self.table.pair, *part) for part in parts]
        successors, rewards = zip(*parts, strict=True)
        self.possible = self._gathered([1] * len(parts)) > 0
        self.reward = self._gathered(rewards, summed=False)
        self.successor = self._gathered(successors, summed=False).astype(int) % (n + 1)  # END is n
        cells = self.possible.sum(axis=3)
        self.certain = self.possible & (cells == 1)[..., None]
        self.random = (cells > 1) & self._reachable()[:, None, None]
        self.drawn = self.pairs[self.random.any(axis=2)]
        # Of two cells, the interval of one is the interval of the other.
        intervals = np.where(cells == 2, 1, cells)[self.random].sum()
        self.delta = case.delta / (max(intervals, 1) * len(LADDER))

    def tallies(self, rng: np.random.Generator) -> Iterator[tuple[int, np.ndarray]]:
        """The draws per pair and the count of each of the table's outcomes, along the ladder."""
        table = self.table
        cells = table.pair, np.arange(len(table.pair)) - table.pointer[table.pair]
        chances = sparse.coo_array((table.probability, cells)).toarray()
        hits = np.zeros(chances.shape, np.int64)
        for draws, more in zip(LADDER, np.diff(LADDER, prepend=0), strict=True):
            hits[self.drawn] += rng.multinomial(more, chances[self.drawn])
            yield int(draws), hits[cells]

    def bounds(self, draws: int, hits: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """Lower and upper action values, of shape (2, S, A). `guess` only speeds up the solver."""
        low, high = self.certain.astype(float), self.possible.astype(float)
        counts = self._gathered([hits] * len(self.slots))[self.random]
        low[self.random], high[self.random] = clopper_pearson(counts, draws, self.delta)
        high *= self.possible
        return np.array([self._solve(low, high, -1, guess[0]), self._solve(low, high, 1, guess[1])])

    def _gathered(self, columns, *, summed: bool = True) -> np.ndarray:
        """From a column over the outcomes for each part: each cell's sum, or its one value."""
        grid = np.zeros((self.table.space.n_pairs, len(self.slots), np.max(self.slots) + 1))
        for part, (slots, column) in enumerate(zip(self.slots, columns, strict=True)):
            if summed:
                np.add.at(grid, (self.table.pair, part, slots), column)
            else:
                grid[self.table.pair, part, slots] = column
        return grid[self.pairs]

    def _solve(self, low, high, side: int, values: np.ndarray) -> np.ndarray:
        """Interval value iteration. Newton steps reach its fixed point sooner, but may cycle."""
        gamma = self.case.gamma
        for step in count():
            returns = self.reward + gamma * np.append(values, 0.0)[self.successor]
            shares = _extreme_shares(low, high, side * returns)
            q = (shares * returns).sum(axis=(2, 3))
            residual = np.abs(q.max(axis=1) - values).max()
            if residual < TOLERANCE:
                break
            values = self._value(shares, q.argmax(axis=1)) if step < NEWTON_STEPS else q.max(axis=1)
        return q + side * gamma * residual / (1 - gamma)

    def _value(self, shares: np.ndarray, actions: np.ndarray) -> np.ndarray:
        n = self.n_states
        taken = np.arange(n), actions
        cells = np.repeat(np.arange(n), shares[0, 0].size), self.successor[taken].ravel()
        chain = sparse.csc_array((shares[taken].ravel(), cells), shape=(n, n + 1))[:, :n]
        reward = (shares[taken] * self.reward[taken]).sum(axis=(1, 2))
        return spsolve(sparse.eye_array(n, format="csc") - self.case.gamma * chain, reward)

    def _reachable(self) -> np.ndarray:
        reached, size = np.append(self.case.targets.any(axis=0), False), 0
        while reached.sum() > size:
            size = reached.sum()
            reached[self.successor[self.possible & reached[:-1, None, None, None]]] = True
        return reached[:-1]


def _parts(table) -> list[tuple[np.ndarray, np.ndarray]]:
    """The next state and the reward that each part credits to each of the table's outcomes.

    Where any reward can go with any next state, intervals on the two margins are far narrower
    than intervals on their combinations.
    """
    successor, reward = table.successor, table.reward
    margins = [(successor, np.zeros_like(reward)), (np.full_like(successor, END), reward)]
    cells = [table.largest(_slots(table.pair, *margin)) + 1 for margin in margins]
    crossed = (cells[0] * cells[1] == np.diff(table.pointer)).all()
    return margins if crossed else [(successor, reward)]


def _slots(pair, successor, reward) -> np.ndarray:
    """Numbers the distinct (next state, reward) of each pair from 0."""
    distinct, cell = np.unique(np.c_[pair, successor, reward], axis=0, return_inverse=True)
    return cell - np.searchsorted(distinct[:, 0], pair)


def _extreme_shares(low, high, worth) -> np.ndarray:
    """The distribution within the intervals that has the largest mean of `worth`."""
    order = np.argsort(-worth, axis=-1)
    room = np.take_along_axis(high - low, order, axis=-1)
    left = 1 - low.sum(axis=-1, keepdims=True) - (room.cumsum(axis=-1) - room)
    extra = np.empty_like(low)
    np.put_along_axis(extra, order, np.clip(left, 0, room), axis=-1)
    return low + extra


def _separated(lower: np.ndarray, upper: np.ndarray) -> bool:
    """Whether one action is surely best in every state."""
    rivals = np.arange(lower.shape[1]) != lower.argmax(axis=1)[:, None]
    return bool(np.all(~rivals | (upper <= lower.max(axis=1, keepdims=True))))


def interval_mdp(case: Case, seed: int) -> Trial:
    """Draws until the case's request is met."""
    mdp = IntervalMdp(case)
    values, hopeful, certified, wrong = np.zeros((2, mdp.n_states)), 0.0, False, False
    for draws, hits in mdp.tallies(np.random.default_rng(seed)):
        if draws < hopeful:
            continue
        q = mdp.bounds(draws, hits, values)
        values = q.max(axis=2)
        wrong |= excludes(values[0], case.truth.value, values[1])
        if case.task == "identify":
            certified = _separated(*q)
        else:
            excess = (case.targets @ (values[1] - values[0])).max() / (2 * case.epsilon)
            # Widths shrink no faster than 1/draws, so the checks that this skips would fail.
            certified, hopeful = excess <= 1, draws * math.sqrt(excess)
        if certified:
            break
    return Trial(draws * len(mdp.drawn), bool(certified), wrong)
