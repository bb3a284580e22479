"""The pooled certificate's side of a batch: the draws that it wants, and its bets on them."""

import math

import numpy as np

from bellcert._analysis import Analysis, Pooling
from bellcert._certificates.plug_in import PlugIn
from bellcert._certificates.pooled import MAX_ENTRIES, Stakes
from bellcert._table import aggregate, deterministic, normalised
from bellcert._tally import pair_of, successor_of
from bellcert._tune import T
from bellcert._types import UPPER, Floats


class Bettor:
    """Plans one batch's bets towards a half-width of `aim`, from a present one of `error`."""

    def __init__(self, analysis: Analysis, pooling: Pooling, aim: float, error: float) -> None:
        self.analysis, self.aim = analysis, aim
        self.progress = min(1.0, aim / max(error, 1e-300))
        model, noise, self.lines = pooling
        evidence = model.evidence
        policy = self._backed_policy(model)
        if not np.array_equal(policy, model.policy):
            other = PlugIn(evidence, policy, model.q, dense=analysis.problem.by_state)
            model = other if other.terminates else model
        self.model = model
        self.pairs = pairs = np.flatnonzero((model.policy > 0) & (evidence.n > 0))
        self.occupancy = np.maximum(self._occupancy(analysis.targets), 0)
        self.n = evidence.n[pairs]
        self.span = noise.span.max(axis=0)[pairs]
        # The variance that will be charged: the estimate, what may be unseen, and the error of V.
        var = evidence.moments(model.x, UPPER)[1][pairs]
        room = np.maximum(
            *(evidence.top(s * model.x, side)[0] - s * model.q for side, s in enumerate((1, -1)))
        )[pairs]
        blur = evidence.table.average(noise.deviation**2)[pairs]
        self.room = np.clip(room, 0, self.span)
        self.var = (
            var
            + T.pad * self.room**2 / self.n * min(1, 2 * self.progress)
            + T.dev * blur * self.progress**2
        )

    def _backed_policy(self, model: PlugIn) -> Floats:
        known, space = self.analysis.known, model.space
        if self.analysis.problem.policy is not None:
            return model.policy
        chosen = deterministic(space, known.chosen[0])
        gap = aggregate(space, None, known.q_estimate)[space.pair_state] - known.q_estimate
        doubt = T.hedge * self.progress * np.where(np.isfinite(known.doubt), np.abs(known.doubt), 0)
        return normalised(space, np.maximum(chosen, (doubt - gap) / (doubt + gap + 1e-300)))

    def _occupancy(self, inflow: Floats) -> Floats:
        """Shape (P, T): the discounted visits to each pair that follow from `inflow` (S, T)."""
        visits = self.model.pull_back(inflow)[0]
        owners = self.model.space.pair_state[self.pairs]
        return visits[owners] * self.model.policy[self.pairs, np.newaxis]

    @property
    def fits(self) -> bool:
        """Whether the ledger can take these bets within its limit."""
        ledger, table = self.analysis.known.ledger, self.model.evidence.table
        cells = np.diff(table.pointer)[np.union1d(self.pairs, pair_of(ledger.key))].sum()
        return bool(len(self.pairs) and cells * len(ledger.total) <= MAX_ENTRIES)

    def wanted(self) -> Floats:
        """For each pair, the draws with which the leading term alone would reach the aim."""
        level, aim = self.analysis.bet_level, self.aim
        spread = self.occupancy**2 * self.var[:, np.newaxis]
        urgency = np.ones(spread.shape[1])
        if self.lines and len(urgency) > 1:
            widths = self.analysis.known.values.sum(axis=0)
            urgency = (widths / max(widths.max(), 1e-300)) ** 2
        by_range = (self.occupancy * urgency).max(axis=1) * self.span * level / (T.bold * aim)
        weights = urgency
        for _ in range(12 if len(urgency) > 1 else 1):
            noise = np.sqrt(spread @ weights / max(weights.sum(), 1e-300))
            draws = np.maximum(noise * noise.sum() * 2 * level / aim**2, by_range)
            variances = urgency * (1 / np.maximum(draws, 1e-300) @ spread)
            weights = weights * variances / max(variances.max(), 1e-300) + 1e-9
        wanted = np.zeros(self.model.space.n_pairs)
        wanted[self.pairs] = draws
        return wanted

    def stakes(self, expected: Floats, counts: Floats) -> Stakes:
        """Bets on `counts` draws, which were rounded from `expected`."""
        draws = np.where(expected < 1, expected, counts)[self.pairs, np.newaxis] + 1e-9
        spread = self.occupancy**2 * self.var[:, np.newaxis]
        so_far = (spread / (self.n[:, np.newaxis] + draws)).sum(axis=0)
        width = np.minimum(self.aim, T.c * np.sqrt(2 * self.analysis.bet_level * so_far))
        most = T.bold / np.maximum(self.span, 1e-300)[:, np.newaxis]
        with np.errstate(divide="ignore", invalid="ignore"):
            by_noise = width / (spread / draws).sum(axis=0)
            total = np.fmin(by_noise, self._boldest(most * draws))
        total = np.where(np.isfinite(total) & (total < 1e100), total, 0)
        even = self.occupancy * total
        weights = np.clip(even + self._arrears(), (1 - T.clip) * even, (1 + T.clip) * even)
        return Stakes(self.pairs, np.minimum(weights / draws, most), total)

    def _boldest(self, capacity: Floats) -> Floats:
        """The largest stake of each target at which no pair that matters is past its limit."""
        visits = self.occupancy
        matters = visits > 1e-4 * visits.max(axis=0)
        return np.min(capacity / visits, axis=0, where=matters, initial=math.inf)

    def _arrears(self) -> Floats:
        """The weight still owed to each pair, because earlier draws strayed from the model."""
        ledger, space = self.analysis.known.ledger, self.model.space
        size = space.n_states
        flows = np.zeros((size + 1, len(ledger.total)))
        _add_flows(
            flows,
            space.pair_state[pair_of(ledger.key)],
            successor_of(ledger.key),
            ledger.weight,
            self.model.evidence.gamma,
        )
        return self._occupancy(self.analysis.targets * ledger.total + flows[:size])


from bellcert._compiled import kernel
from bellcert._types import Ints


@kernel
def _add_flows(flows: Floats, origin: Ints, successor: Ints, weight: Floats, gamma: float) -> None:
    """Each cell's weight leaves its state and, discounted, enters the next (or the last row)."""
    for cell in range(len(origin)):
        for target in range(weight.shape[1]):
            flows[origin[cell], target] -= weight[cell, target]
            flows[successor[cell], target] += gamma * weight[cell, target]
