"""Which states can reach which, in a table."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from bellcert._table import Table
from bellcert._types import END, Bools, Ints


def reachable(table: Table, pairs: Bools, origins: Bools, *, backwards: bool = False) -> Bools:
    """The states that `origins` lead to through `pairs`, or that lead to `origins`."""
    graph = _graph(table, pairs)
    distance = csgraph.dijkstra(
        graph.T if backwards else graph, indices=np.flatnonzero(origins), min_only=True
    )
    return np.isfinite(distance)


def loops(table: Table, pairs: Bools) -> tuple[Ints, Bools]:
    """The largest sets of states within which some of `pairs` can stay for ever.

    Returns each state's loop number (−1 if it is in none), and the pairs that stay inside.
    """
    owner = table.space.pair_state
    inside = pairs & (np.diff(table.pointer) > 0)
    while True:
        _, component = csgraph.connected_components(_graph(table, inside), connection="strong")
        leaves = (table.successor == END) | (
            component[table.successor] != component[owner[table.pair]]
        )
        if not inside[table.pair[leaves]].any():
            member = np.bincount(owner, inside, table.space.n_states) > 0
            return np.where(member, component, -1).astype(np.int64), inside
        inside[table.pair[leaves]] = False


def trapped(table: Table, pairs: Bools) -> Bools:
    """The states from which `pairs` lead neither to termination nor to an untried pair."""
    space = table.space
    ends = np.diff(table.pointer) == 0
    ends[table.pair[table.successor == END]] = True
    exits = np.bincount(space.pair_state, pairs & ends, space.n_states) > 0
    exits |= np.bincount(space.pair_state, pairs, space.n_states) == 0
    return ~reachable(table, pairs, exits, backwards=True)


def _graph(table: Table, pairs: Bools) -> sparse.csr_array:
    used = pairs[table.pair] & (table.successor != END)
    edges = (table.space.pair_state[table.pair[used]], table.successor[used])
    size = table.space.n_states
    return sparse.csr_array((np.ones(used.sum()), edges), shape=(size, size))
