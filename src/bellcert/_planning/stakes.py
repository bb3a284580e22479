"""The pooled certificate's side of a batch: the draws that it wants, and its bets on them."""

import math

import numpy as np

from bellcert._certificates.ledger import MAX_ENTRIES, Stakes
from bellcert._certificates.noise import Noise
from bellcert._certificates.pooled import Line, Targets, largest_weights, place
from bellcert._types import TINY, Floats

_MINIMAX_ROUNDS = 12


class Bettor:
    """Plans one batch's bets on `targets`, whose log-wealth must reach `level`.

    `aim` is the half-width wanted, if there is one. `progress` runs from 0 to 1 as the run nears
    its end.
    """

    def __init__(
        self,
        targets: Targets,
        noise: Noise,
        lines: dict[int, Line],
        level: float,
        aim: float,
        progress: float,
    ) -> None:
        self.targets, self.noise, self.lines, self.level = targets, noise, lines, level
        self.aim, self.progress = aim, min(1.0, progress)
        drawn = targets.model.evidence.n[targets.pairs]
        self._n = np.maximum(drawn, 1)
        self._most = largest_weights(targets, noise)
        self._span = np.where(drawn > 0, noise.span.max(axis=0)[targets.pairs], 0)
        self._occupancy = targets.occupancy * (drawn > 0)[:, np.newaxis]
        if targets.rivals is None:
            self._occupancy = np.maximum(self._occupancy, 0)
        self._var = self._charged_variance()
        self._spread = self._occupancy**2 * self._var[:, np.newaxis]

    def _charged_variance(self) -> Floats:
        """The estimate, plus what may be unseen and what the error of V will add in the end."""
        model, pairs = self.targets.model, self.targets.pairs
        unseen = np.minimum(model.room[pairs], self._span) ** 2 / self._n
        blur = model.evidence.table.average(self.noise.deviation**2)[pairs]
        var: Floats = (
            model.var[pairs] + unseen * min(1, 2 * self.progress) + blur * self.progress**2 / 2
        )
        return var

    @property
    def fits(self) -> bool:
        """Whether the ledger can take these bets within its limit."""
        cells = np.diff(self.targets.model.evidence.table.pointer)[self.targets.pairs].sum()
        return bool(cells * self._occupancy.shape[1] <= MAX_ENTRIES)

    def wanted_for_widest(self, urgency: Floats) -> Floats:
        """Shares of the draws that bring the worst of the targets to the aim soonest."""
        by_range = (self._occupancy * urgency).max(axis=1) * self._span * self.level / self.aim
        weights = urgency
        for _ in range(_MINIMAX_ROUNDS if len(urgency) > 1 else 1):
            noise = np.sqrt(self._spread @ weights / (weights.sum() + TINY))
            draws = np.maximum(noise * noise.sum() * 2 * self.level / self.aim**2, by_range)
            variances = urgency * (1 / (draws + TINY) @ self._spread)
            weights = weights * variances / (variances.max() + TINY) + 1e-9
        return self._shares(draws)

    def wanted_for_sum(self, importance: Floats) -> Floats:
        """Shares of the draws that most narrow the sum of the widths, weighted by `importance`."""
        var = self._var + self.level * self._span**2 / (2 * self._n) * self.progress
        squares = self._occupancy**2
        widths = np.sqrt(var / self._n @ squares) + TINY
        return self._shares(np.sqrt(var * (squares @ (importance / widths))))

    def _shares(self, draws: Floats) -> Floats:
        shares = np.zeros(self.targets.model.space.n_pairs)
        shares[self.targets.pairs] = draws / (draws.sum() + TINY)
        return shares

    def stakes(self, expected: Floats, counts: Floats) -> Stakes:
        """Bets on `counts` draws, which were rounded from `expected`."""
        draws = np.where(expected < 1, expected, counts)[self.targets.pairs] + 1e-9
        total = self._total(draws)
        even = self._occupancy * total
        # Earlier draws strayed from the model; this batch makes up for that, within reason.
        owed = np.nan_to_num(sum(line.arrears / len(self.lines) for line in self.lines.values()))
        leeway = np.abs(even)
        if self.targets.rivals is not None:  # an advantage's occupancy can change sign
            leeway = leeway + np.outer(draws / draws.max(), leeway.max(axis=0)) / 20
        weights = (even + np.clip(owed, -leeway, leeway)) / draws[:, np.newaxis]
        return place(self.targets, self.noise, weights, total)

    def _total(self, draws: Floats) -> Floats:
        """Each target's stake: its final width over the batch's variance, if the range allows."""
        width = np.sqrt(2 * self.level * (1 / (self._n + draws) @ self._spread))
        width = np.minimum(width, self.aim) if self.aim < math.inf else width * self.progress**0.5
        visits = np.abs(self._occupancy)
        negligible = 1e-4 if self.targets.rivals is None else 0.02
        with np.errstate(all="ignore"):
            capacity = (self._most * draws)[:, np.newaxis] / visits
            boldest = capacity.min(0, where=visits > negligible * visits.max(0), initial=math.inf)
            total = np.fmin(width / (1 / draws @ self._spread), boldest)
        return np.where(total < 1 / TINY**0.5, total, 0)
