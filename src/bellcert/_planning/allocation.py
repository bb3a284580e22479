"""Shares one batch of draws among the pairs."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from bellcert._analysis import Analysis
from bellcert._planning.demand import Term, fill, focus, local_terms, loss_terms
from bellcert._planning.stakes import Bettor
from bellcert._table import Table, aggregate
from bellcert._tune import T
from bellcert._types import END, UPPER, Bools, Floats


def allocate(analysis: Analysis, bettor: Bettor | None, size: float, exact: bool) -> Floats:
    """The expected draws at each pair. `exact` asks to tell the best actions from their rivals."""
    evidence, pooling = analysis.evidence, analysis.pooling
    assert evidence is not None
    terms = _summing_to(1.0, analysis, local_terms(analysis))
    counts = np.zeros(len(evidence.n))
    if exact and pooling is not None and (rivalry := _rivalry_terms(analysis)):
        terms = [term.scaled(0.1) for term in terms] + rivalry
    elif bettor is not None:
        share, terms = _pooled_parts(analysis, bettor, terms)
        wanted = bettor.wanted()
        counts += share * size * wanted / max(wanted.sum(), 1e-300)
    uncertain = analysis.problem.covered & ~_settled(analysis)
    even = (T.even if terms else 1) * size / max(1, uncertain.sum())
    counts += even * uncertain
    return counts + fill(evidence, terms, evidence.n + counts, max(0, size - counts.sum()))


def _settled(analysis: Analysis) -> Bools:
    """The pairs that a declared support leaves with one outcome, once they have been drawn."""
    problem = analysis.problem
    if problem.support is None or problem.support_table is None or analysis.evidence is None:
        return np.zeros(problem.space.n_pairs, bool)
    varied = problem.support_table.largest(problem.support.high - problem.support.low) > 0
    return (np.diff(problem.support_table.pointer) == 1) & ~varied & (analysis.evidence.n > 0)


def _summing_to(total: float, analysis: Analysis, terms: list[Term]) -> list[Term]:
    width = sum(term.blame(analysis.problem.space).sum() for term in terms)
    return [term.scaled(total / width) for term in terms] if 1e-250 < width < np.inf else []


def _rivalry_terms(analysis: Analysis) -> list[Term]:
    assert analysis.pooling is not None
    advantage = analysis.pooling.noise.advantage
    unresolved = aggregate(analysis.problem.space, None, advantage) > 0
    return _summing_to(1.0, analysis, loss_terms(analysis, analysis.pooling, 1.0 * unresolved))


def _pooled_parts(
    analysis: Analysis, bettor: Bettor, terms: list[Term]
) -> tuple[float, list[Term]]:
    """The leading term's share of the batch, and the terms that share the rest."""
    pooling, known = analysis.pooling, analysis.known
    assert pooling is not None
    inflow = focus(analysis)[0]
    weights = inflow if analysis.problem.by_state else np.ones(1)
    stake = known.ledger.total
    if not pooling.lines or not stake[weights > 1e-6].all():
        return T.early if analysis.problem.policy is not None else T.first_min, terms
    per_stake = weights / np.maximum(stake, 1e-300)
    lines = pooling.lines
    leading = sum((analysis.bet_level + line.leading) @ per_stake for line in lines.values())
    loss = sum(line.loss @ per_stake for line in lines.values())
    whole = sum((analysis.bet_level + line.offset) @ per_stake for line in lines.values())
    if UPPER not in lines:
        whole += pooling.model.x @ inflow
    rest = T.second * max(whole - leading - loss, 0)
    if not np.isfinite(whole):
        return T.first_min, terms
    parts = [term.scaled(rest) for term in terms]
    if loss > 0:
        parts += _summing_to(loss, analysis, loss_terms(analysis, pooling, inflow))
    # The leading term falls as 1/√n, and the others about as 1/n.
    share = leading / (leading + 2 * (rest + loss))
    return float(np.clip(share, T.first_min, T.first_max)), parts


def unexplored(analysis: Analysis, aim: float) -> Bools:
    """The undrawn pairs that are worth a first look.

    In a listed space that is all of them. Otherwise it is those whose likeliest path from the
    start, discounted, carries enough weight to move the answer.
    """
    problem, known = analysis.problem, analysis.known
    space = problem.space
    undrawn = problem.covered & (known.tally.draws(space.n_pairs) == 0)
    if space.closed or not undrawn.any():
        return undrawn
    assert problem.start is not None
    table = Table.of_tally(space, known.tally)
    hopeful = known.q[UPPER] >= -known.values[1, space.pair_state]
    used = (table.successor != END) & (hopeful[table.pair] | (problem.policy is not None))
    cost = -np.log(np.maximum(problem.returns.gamma * table.probability[used], 1e-300)) + 1e-9
    first = np.searchsorted(space.pair_state[table.pair[used]], np.arange(space.n_states + 1))
    graph = sparse.csr_array((cost, table.successor[used], first), shape=(space.n_states,) * 2)
    distance = csgraph.dijkstra(graph, indices=np.flatnonzero(problem.start), min_only=True)
    at_stake = np.exp(-distance) * min(problem.returns.limits().sum(), 1e300)
    return undrawn & ((at_stake > aim / 4) | (distance == 0))[space.pair_state]
