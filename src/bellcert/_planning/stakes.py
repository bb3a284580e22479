"""The pooled certificate's side of a batch: the draws that it wants, and its bets on them."""

import math

import numpy as np

from bellcert._certificates.noise import Noise
from bellcert._certificates.pooled import MAX_ENTRIES, Line, Stakes, Targets
from bellcert._tune import T
from bellcert._types import SIGNS, Floats


class Bettor:
    """Plans one batch's bets on `targets`, whose wealth must reach `level`.

    `aim` is the half-width wanted, if there is one, and `progress` is its ratio to the present one.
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
        self.targets, self.lines, self.level = targets, lines, level
        self.aim, self.progress = aim, min(1.0, progress)
        model, pairs = targets.model, targets.pairs
        evidence = model.evidence
        self.n = np.maximum(evidence.n[pairs], 1)
        self.span = np.minimum(noise.span.max(axis=0)[pairs], 1e150)
        self.occupancy = targets.occupancy * (evidence.n[pairs] > 0)[:, np.newaxis]
        if targets.rivals is None:
            self.occupancy = np.maximum(self.occupancy, 0)
        # The variance that will be charged: the estimate, what may be unseen, and the error of V.
        rooms = [
            evidence.top(sign * model.x, side)[0] - sign * model.q
            for side, sign in enumerate(SIGNS)
        ]
        unseen = np.clip(np.maximum(*rooms)[pairs], 0, self.span) ** 2 / self.n
        blur = evidence.table.average(noise.deviation**2)[pairs]
        self.var = (
            model.var[pairs]
            + T.pad * unseen * min(1, 2 * self.progress)
            + T.dev * blur * self.progress**2
        )
        self._spread = self.occupancy**2 * self.var[:, np.newaxis]

    @property
    def fits(self) -> bool:
        """Whether the ledger can take these bets within its limit."""
        cells = np.diff(self.targets.model.evidence.table.pointer)[self.targets.pairs].sum()
        return bool(cells * self.occupancy.shape[1] <= MAX_ENTRIES)

    def wanted_for_widest(self, urgency: Floats) -> Floats:
        """Shares of the draws that bring the worst of the targets to the aim soonest."""
        by_range = (
            (self.occupancy * urgency).max(axis=1) * self.span * self.level / (T.bold * self.aim)
        )
        weights = urgency
        for _ in range(12 if len(urgency) > 1 else 1):
            noise = np.sqrt(self._spread @ weights / max(weights.sum(), 1e-300))
            draws = np.maximum(noise * noise.sum() * 2 * self.level / self.aim**2, by_range)
            variances = urgency * (1 / np.maximum(draws, 1e-100) @ self._spread)
            weights = weights * variances / max(variances.max(), 1e-300) + 1e-9
        return self._shares(draws)

    def wanted_for_sum(self, importance: Floats) -> Floats:
        """Shares of the draws that most narrow the sum of the widths, weighted by `importance`."""
        span = np.where(self.span < 1e150, self.span, 0)
        var = self.var + T.rspan * self.level * span**2 / self.n * self.progress
        squares = self.occupancy**2
        widths = np.sqrt(var / self.n @ squares) + 1e-300
        return self._shares(np.sqrt(var * (squares @ (importance / widths))))

    def _shares(self, draws: Floats) -> Floats:
        shares = np.zeros(self.targets.model.space.n_pairs)
        shares[self.targets.pairs] = draws / max(draws.sum(), 1e-300)
        return shares

    def stakes(self, expected: Floats, counts: Floats) -> Stakes:
        """Bets on `counts` draws, which were rounded from `expected`."""
        pairs = self.targets.pairs
        draws = np.where(expected < 1, expected, counts)[pairs] + 1e-9
        # For a width w, the best stake is w over the variance; w itself falls as the draws add up.
        reachable = np.sqrt(2 * self.level * (1 / (self.n + draws) @ self._spread))
        if self.targets.rivals is not None:
            reachable *= T.rc * self.progress**T.rp
        most = T.bold / np.maximum(self.span, 1e-150)
        with np.errstate(all="ignore"):
            by_noise = np.minimum(self.aim, T.c * reachable) / (1 / draws @ self._spread)
            total = np.fmin(by_noise, self._boldest(most * draws))
        total = np.where(total < 1e100, total, 0)
        even = self.occupancy * total
        owed = np.nan_to_num(
            sum(line.arrears for line in self.lines.values()) / max(1, len(self.lines))
        )
        leeway = (
            np.abs(even)
            if self.targets.rivals is None
            else np.abs(even) + T.lee * np.abs(even).max(axis=0) * (draws / draws.max())[:, None]
        )
        weights = (even + np.clip(owed, -leeway, leeway)) / draws[:, np.newaxis]
        limit = np.where(self.span < 1e150, most, 0)[:, np.newaxis]
        return Stakes(pairs, np.clip(weights, -limit, limit), total)

    def _boldest(self, capacity: Floats) -> Floats:
        """The largest stake of each target at which no pair that matters is past its limit."""
        visits = np.abs(self.occupancy)
        matters = visits > (1e-4 if self.targets.rivals is None else T.matters) * visits.max(axis=0)
        return np.min(capacity[:, np.newaxis] / visits, axis=0, where=matters, initial=math.inf)
