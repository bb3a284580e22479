"""The model that a set of sweeps describes, and the variance of the noisy Bellman operator."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bellcert._solve.planner import solve_table
from bellcert._table import Table
from bellcert._tally import Tally
from bellcert._types import Floats
from bellcert.empire._problem import Problem


@dataclass(frozen=True, eq=False)
class Empirical:
    """The average of the noisy operators Ĵ of some sweeps. Every array has one number an entry."""

    problem: Problem
    tally: Tally

    @cached_property
    def table(self) -> Table:
        return Table.of_tally(self.problem.space, self.tally)

    def backup(self, theta: Floats) -> Floats:
        """The mean of Ĵ(θ) over the sweeps."""
        return self.table.average(_targets(self.problem, self.table, theta))

    def solve(self) -> Floats:
        """The fixed point of `backup`: the plug-in estimate."""
        return solve_table(self.table, self.problem.gamma)[1]

    def variance(self, theta: Floats) -> Floats:
        """The unbiased sample variance of Ĵ(θ): (34), and the diagonal of (17).

        A reward may depend on the next state, since the tally keeps its moments cell by cell.
        """
        n = self.tally.draws(self.problem.entries)
        within = np.bincount(self.tally.pair, self.tally.squares, self.problem.entries)
        variance: Floats = (within + n * bellman_noise(self.problem, self.table, theta)) / (n - 1)
        return variance


def bellman_noise(problem: Problem, table: Table, theta: Floats) -> Floats:
    """Var(R + γV(X′)) at each entry of `table`."""
    targets = _targets(problem, table, theta)
    return table.average((targets - table.average(targets)[table.pair]) ** 2)


def _targets(problem: Problem, table: Table, theta: Floats) -> Floats:
    return table.reward + problem.gamma * problem.values(theta)[table.successor]
