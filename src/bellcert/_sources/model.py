"""A known table: ground truth for experiments, and a very fast simulator."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from bellcert._arguments import number, whole_number
from bellcert._errors import InputError
from bellcert._policy import Policy, as_mapping, tabulate
from bellcert._solve.exact import solve_exactly
from bellcert._sources import model_formats
from bellcert._sources.categorical import pick, tail_sums
from bellcert._sources.declared import Declared
from bellcert._sources.source import Generative, Novel, Stepper
from bellcert._space import Space
from bellcert._start import start_distribution, start_vector
from bellcert._table import Table
from bellcert._tally import Tally
from bellcert._types import END, Floats, Ints, Label

if TYPE_CHECKING:
    import gymnasium


@dataclass(frozen=True, eq=False)
class Solution:
    """Exact values: `value` has shape (S,), and `q` (S, A) with NaN for unavailable actions.

    `policy` is an optimal policy (one mapping per step with a horizon), or the one evaluated.
    `start` is the value of the model's start distribution, if it has one.
    """

    value: Floats
    q: Floats
    policy: Any
    start: float | None


class Model:
    """A Markov decision process whose probabilities are known.

    Build one with `from_outcomes`, `from_arrays`, `from_gymnasium` or `load`.
    """

    def __init__(self, table: Table, start: Any = None) -> None:
        self.table = table
        self.states, self.actions = table.space.states, table.space.actions
        self.start = start_distribution(start)
        self._start_vector = None if self.start is None else start_vector(table.space, self.start)

    def __repr__(self) -> str:
        sizes = f"{len(self.states):,} states, {len(self.actions):,} actions"
        return f"<Model: {sizes}, {len(self.table.pair):,} outcomes>"

    @staticmethod
    def from_outcomes(
        state: Any,
        action: Any,
        next_state: Any,
        probability: ArrayLike,
        reward: ArrayLike,
        terminated: ArrayLike | None = None,
        *,
        start: Label | Mapping[Any, float] = None,
    ) -> "Model":
        """From columns with one row for each outcome. `action=None` makes a chain."""
        columns = (state, action, next_state, probability, reward, terminated)
        return Model(model_formats.table_of_outcomes(*columns), start)

    @staticmethod
    def from_arrays(
        P: Any,
        R: Any,
        *,
        layout: Literal["sas", "ass"],
        start: Label | Mapping[Any, float] = None,
    ) -> "Model":
        """From transition probabilities `P` and rewards `R`, dense or sparse.

        `layout` is "sas" for P[state, action, next] or a sparse (S·A, S) matrix, and "ass" for
        P[action, state, next] or a list of A matrices. `R` has shape (S, A), (S,) or that of
        `P`. A reward of −inf marks an action as unavailable.
        """
        return Model(model_formats.table_of_arrays(P, R, layout), start)

    @staticmethod
    def from_gymnasium(env: "str | gymnasium.Env[Any, Any]", **make_kwargs: Any) -> "Model":
        """From the table `env.unwrapped.P` that the toy-text environments publish."""
        return Model(*model_formats.table_of_environment(env, make_kwargs))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Model":
        """From an .npz file, as `save` writes it."""
        return Model(*model_formats.read_table(path))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .npz file with one row for each outcome."""
        model_formats.write_table(path, self.table, self._start_vector)

    def solve(
        self,
        gamma: float,
        policy: Policy = None,
        *,
        horizon: int | None = None,
        minimize: bool = False,
    ) -> Solution:
        """The exact values of `policy`, or the optimal ones if it is None."""
        space, sign = self.table.space, -1.0 if minimize else 1.0
        gamma = number(gamma, "gamma", 0, 1)
        horizon = None if horizon is None else whole_number(horizon, "horizon")
        weights = None if policy is None else tabulate(policy, space, horizon)
        table = replace(self.table, reward=sign * self.table.reward)
        values, q, chosen = solve_exactly(table, gamma, weights, horizon)
        if policy is None:
            stages = [as_mapping(space, stage) for stage in chosen]
            policy = stages if horizon else stages[0]
        start = None if self._start_vector is None else float(sign * self._start_vector @ values)
        return Solution(sign * values, space.to_grid(sign * q), policy, start)

    def simulator(
        self,
        reward_range: tuple[float, float] | None = None,
        deterministic_rewards: bool = False,
        known_support: bool = False,
    ) -> Generative:
        """This model as a source that reveals nothing but draws and what is declared here.

        It always declares whether the process can terminate, and by default the range of the
        table's rewards.
        """
        if reward_range is None:
            reward_range = (self.table.reward.min(), self.table.reward.max())
        terminates = bool((self.table.successor == END).any())
        declared = Declared.of(reward_range, terminates, deterministic_rewards)
        return ModelSimulator(self.table, declared, self.start, known_support)


class ModelSimulator(Generative):
    """Multinomial draws from a table, at a cost that does not depend on their number."""

    vectorized = True
    trusted = True

    def __init__(
        self,
        table: Table,
        declared: Declared,
        start: Mapping[Label, float] | None,
        known_support: bool,
    ) -> None:
        self.table = table
        self.space, self.declared, self.start = table.space, declared, start
        self._known_support = known_support

    @cached_property
    def _tail(self) -> Floats:
        return tail_sums(self.table.pointer, self.table.probability)

    @contextmanager
    def stepping(self, rng: np.random.Generator, horizon: int | None = None) -> Iterator[Stepper]:
        yield self.step

    def step(
        self, state: Label, action: Label, rng: np.random.Generator
    ) -> tuple[Label, float, bool]:
        """One draw in labels, as a `Simulator` makes it. A terminating one stays in `state`."""
        pair = self.space.pairs_of(self.space.locate(state))[action]
        (successor,), (reward,) = self.sample(self.space, np.array([pair]), rng, {})
        return (
            state if successor == END else self.space.states[successor],
            float(reward),
            bool(successor == END),
        )

    def sample(
        self, space: Space, pairs: Ints, rng: np.random.Generator, novel: Novel
    ) -> tuple[Ints, Floats]:
        outcomes = pick(self.table.pointer, self._tail, pairs, rng.random(len(pairs)))
        return self.table.successor[outcomes], self.table.reward[outcomes]

    def draw(
        self, space: Space, pairs: Ints, counts: Ints, rng: np.random.Generator, novel: Novel
    ) -> Tally:
        # A multinomial is a sequence of binomials; all pairs take their k-th outcome together.
        table = self.table
        landed = np.zeros(len(table.pair), np.int64)
        outcomes, left = table.pointer[pairs], counts
        while len(outcomes):
            taken = rng.binomial(left, table.probability[outcomes] / self._tail[outcomes])
            landed[outcomes] += taken
            going = taken < left
            outcomes, left = outcomes[going] + 1, (left - taken)[going]
        hit = np.flatnonzero(landed)
        return Tally.of_cells(table.pair[hit], table.successor[hit], landed[hit], table.reward[hit])

    def support(self, space: Space, pairs: Ints, novel: Novel) -> Tally | None:
        if not self._known_support:
            return None
        table, listed = self.table, np.isin(self.table.pair, pairs)
        return Tally.of_rows(table.pair[listed], table.successor[listed], table.reward[listed])


def as_generative(source: Any) -> Generative:
    """`source` as something that can be put in any state."""
    source = source.simulator() if isinstance(source, Model) else source
    if not isinstance(source, Generative):
        raise InputError(
            "This needs a source that can be put in any state: a Simulator, a Model or "
            f"from_gymnasium(..., access='generative'), not {source!r:.100}."
        )
    return source
