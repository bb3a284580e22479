"""A finite Markov decision process as sparse rows, whether known or estimated from a tally."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bellcert._compiled import kernel
from bellcert._solve.linear import Rows
from bellcert._space import Space, pointer
from bellcert._tally import Tally
from bellcert._types import END, Floats, Ints


@dataclass(frozen=True, eq=False)
class Table:
    """Outcomes in order of their pair. A pair with no outcome terminates and pays nothing."""

    space: Space
    pair: Ints
    successor: Ints
    probability: Floats
    reward: Floats

    @staticmethod
    def of_tally(space: Space, tally: Tally) -> "Table":
        """The plug-in model: its outcomes are the tally's cells."""
        share = tally.count / tally.draws(space.n_pairs)[tally.pair]
        return Table(space, tally.pair, tally.successor, share, tally.mean)

    @cached_property
    def pointer(self) -> Ints:
        return pointer(self.pair, self.space.n_pairs)

    @cached_property
    def mean_reward(self) -> Floats:
        return self.average(self.reward)

    @cached_property
    def transition(self) -> sparse.csr_array:
        """Shape (D, S). A row falls short of 1 by the probability of terminating."""
        going = np.where(self.successor == END, 0.0, self.probability)
        entries = (going, np.maximum(self.successor, 0), self.pointer)
        return sparse.csr_array(entries, shape=(self.space.n_pairs, self.space.n_states))

    def average(self, per_outcome: Floats) -> Floats:
        """The mean of `per_outcome` at each pair."""
        weighted = self.probability * per_outcome
        return np.bincount(self.pair, weighted, self.space.n_pairs).astype(float, copy=False)

    def largest(self, per_outcome: Floats) -> Floats:
        """The largest of 0 and `per_outcome` at each pair."""
        largest = np.zeros(self.space.n_pairs)
        np.maximum.at(largest, self.pair, per_outcome)
        return largest

    def after(self, values: Floats) -> Floats:
        """values(next state) for each outcome, with 0 after termination."""
        return np.append(values, 0.0)[self.successor]

    def chain(self, policy: Floats, gamma: float) -> Rows:
        """γΠP, for a policy that gives each pair a probability."""
        first = self.space.first_pair
        return Rows(
            *_mix_rows(first, self.pointer, self.successor, self.probability, gamma * policy)
        )


def expect(space: Space, policy: Floats, per_pair: Floats) -> Floats:
    """Πx: the policy's average of `per_pair` in each state."""
    return _expect(space.first_pair, policy, per_pair)


def best_pairs(space: Space, per_pair: Floats) -> Ints:
    """Each state's first pair with the largest entry; −1 for a state with no action."""
    return _best_pairs(space.first_pair, per_pair)


def greedy(space: Space, per_pair: Floats) -> Floats:
    """The policy that takes `best_pairs`."""
    return deterministic(space, best_pairs(space, per_pair))


def deterministic(space: Space, chosen: Ints) -> Floats:
    """The policy that takes pair chosen[s] in state s."""
    policy = np.zeros(space.n_pairs)
    policy[chosen[chosen >= 0]] = 1.0
    return policy


def aggregate(space: Space, policy: Floats | None, per_pair: Floats) -> Floats:
    """From pairs to states: the policy's average, or the maximum if there is no policy."""
    return expect(space, greedy(space, per_pair) if policy is None else policy, per_pair)


def normalised(space: Space, per_pair: Floats) -> Floats:
    """The policy that takes each state's pairs in proportion to `per_pair`."""
    totals = np.bincount(space.pair_state, per_pair, space.n_states)
    shares: Floats = per_pair / np.where(totals > 0, totals, 1)[space.pair_state]
    return shares


@kernel
def _expect(first_pair: Ints, policy: Floats, per_pair: Floats) -> Floats:
    out = np.zeros(len(first_pair) - 1)
    for state in range(len(out)):
        for pair in range(first_pair[state], first_pair[state + 1]):
            if policy[pair] > 0:  # an unused pair may hold an infinite bound
                out[state] += policy[pair] * per_pair[pair]
    return out


@kernel
def _best_pairs(first_pair: Ints, per_pair: Floats) -> Ints:
    best = np.full(len(first_pair) - 1, -1)
    for state in range(len(best)):
        for pair in range(first_pair[state], first_pair[state + 1]):
            if best[state] < 0 or per_pair[pair] > per_pair[best[state]]:
                best[state] = pair
    return best


@kernel
def _mix_rows(
    first_pair: Ints, first_outcome: Ints, successor: Ints, probability: Floats, weight: Floats
) -> tuple[Floats, Ints, Ints]:
    data, column = np.empty(len(successor)), np.empty(len(successor), np.int64)
    starts = np.zeros(len(first_pair), np.int64)
    size = 0
    for state in range(len(first_pair) - 1):
        for pair in range(first_pair[state], first_pair[state + 1]):
            if weight[pair] > 0:
                for outcome in range(first_outcome[pair], first_outcome[pair + 1]):
                    if successor[outcome] != END:
                        data[size] = weight[pair] * probability[outcome]
                        column[size] = successor[outcome]
                        size += 1
        starts[state + 1] = size
    return data[:size], column[:size], starts
