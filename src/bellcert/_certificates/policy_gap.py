"""What a chosen policy can lose, from the gaps between actions: Theorem 7 of docs/guarantees.md."""

import math

import numpy as np

from bellcert._certificates.evidence import Evidence
from bellcert._solve.graph import trapped
from bellcert._table import deterministic
from bellcert._types import LOWER, UPPER, Bools, Floats, Ints


def rivalry(evidence: Evidence, q: Floats, chosen: Ints) -> Floats:
    """For each pair, by how much it may beat the chosen one, from the ceilings `q` (2, D)."""
    incumbent = chosen[evidence.problem.space.pair_state]
    lead = np.maximum(q[UPPER] + q[LOWER, incumbent], 0)
    return np.where(incumbent == np.arange(len(incumbent)), 0.0, lead)


def regret(evidence: Evidence, q: Floats, chosen: Ints) -> float:
    """A bound on V(s) − Q(s, chosen) in every state."""
    return float(rivalry(evidence, q, chosen).max())


def loss_from_regrets(evidence: Evidence, regrets: list[float], chosen: Ints) -> float:
    """The loss in any state, if at each stage no action beats the chosen one by more than that."""
    problem, gamma = evidence.problem, evidence.gamma
    if not problem.space.closed:
        return math.inf  # an undiscovered state has an unknown regret
    if problem.returns.horizon is not None:
        return sum(gamma**step * regret for step, regret in enumerate(regrets))
    if gamma < 1:
        return regrets[0] / (1 - gamma)
    taken = deterministic(problem.space, chosen) > 0
    return 0.0 if regrets[0] == 0 and is_seen_to_end(evidence, taken) else math.inf


def is_seen_to_end(evidence: Evidence, taken: Bools) -> bool:
    """Whether the draws show that the policy of the pairs `taken` ends, from every state."""
    listed = evidence.problem.space.closed and evidence.n[taken].all()
    return bool(listed and not trapped(evidence.table, taken).any())
