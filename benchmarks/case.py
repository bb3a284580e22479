"""A question about a known model, and what the baselines may read of that model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

import bellcert as bc


@dataclass(frozen=True, eq=False)
class Case:
    """`evaluate` is of the optimal policy; `identify` asks for an exactly optimal one."""

    task: Literal["evaluate", "optimise", "identify"]
    name: str
    model: bc.Model
    gamma: float
    epsilon: float | None
    target: Literal["start", "all"]
    delta: float = 0.05
    reward_range: tuple[float, float] | None = None
    return_range: tuple[float, float] | None = None

    def __str__(self) -> str:
        accuracy = f"δ={self.delta:g}" if self.epsilon is None else f"ε={self.epsilon:g}"
        return f"{self.task} {self.name}, {self.target}, γ={self.gamma:g}, {accuracy}"

    @cached_property
    def truth(self):
        return self.model.solve(self.gamma)

    @cached_property
    def targets(self) -> np.ndarray:
        """Shape (T, S): the combinations of state values that must be within ε."""
        if self.target == "all":
            return np.eye(len(self.model.states))
        return np.array([[self.model.start.get(state, 0.0) for state in self.model.states]])

    @cached_property
    def optimal_pairs(self) -> np.ndarray:
        """For each state, the table's row for the optimal action."""
        space, policy = self.model.table.space, self.truth.policy
        return np.array([space.pairs_of(s)[policy[label]] for s, label in enumerate(space.states)])

    def source(self, *, known_support: bool = False):
        return self.model.simulator(self.reward_range, known_support=known_support)
