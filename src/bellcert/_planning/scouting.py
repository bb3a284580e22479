"""Finds the pairs that have no draws yet and deserve some."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from bellcert._analysis import Analysis
from bellcert._table import Table
from bellcert._types import END, LOWER, UPPER, Bools


def unexplored(analysis: Analysis, aim: float) -> Bools:
    """The undrawn pairs that are worth a first look.

    In a listed space that is all of them. Otherwise it is those whose likeliest path from the
    start, discounted, carries enough weight to move the answer.
    """
    problem, known = analysis.problem, analysis.known
    space = problem.space
    undrawn = problem.covered & (known.tally.draws(space.n_pairs) == 0)
    if space.closed or not undrawn.any():
        return np.asarray(undrawn)
    assert problem.start is not None
    table = Table.of_tally(space, known.tally)
    hopeful = known.q[UPPER] >= -known.values[LOWER, space.pair_state]
    used = (table.successor != END) & (hopeful[table.pair] | (problem.policy is not None))
    cost = -np.log(np.maximum(problem.returns.gamma * table.probability[used], 1e-300)) + 1e-9
    first = np.searchsorted(space.pair_state[table.pair[used]], np.arange(space.n_states + 1))
    graph = sparse.csr_array((cost, table.successor[used], first), shape=(space.n_states,) * 2)
    distance = csgraph.dijkstra(graph, indices=np.flatnonzero(problem.start), min_only=True)
    at_stake = np.exp(-distance) * min(problem.returns.limits().sum(), 1e300)
    return np.asarray(undrawn & ((at_stake > aim / 4) | (distance == 0))[space.pair_state])
