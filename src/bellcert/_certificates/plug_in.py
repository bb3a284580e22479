"""The plug-in model under one policy Π, and Ĝ = (I − γΠP̂)⁻¹ with its numerical error bounded."""

from functools import cached_property

import numpy as np
from scipy import sparse

from bellcert._certificates.evidence import Evidence
from bellcert._solve.graph import trapped
from bellcert._solve.linear import Resolvent
from bellcert._space import Space
from bellcert._table import expect
from bellcert._types import SIGNS, UPPER, Floats

_DENSE_STATES = 3200
_DENSE_ENTRIES = 60_000_000
_ROUNDING = 1e-13


def fits_densely(space: Space) -> bool:
    """Whether matrices with a column for every state are affordable."""
    return space.n_states <= _DENSE_STATES and space.n_states * space.n_pairs <= _DENSE_ENTRIES


class PlugIn:
    """Values `x` and action values `q` with Πq = x, so that V − x = ĜΠζ exactly.

    A pair with no draws terminates and pays `undrawn`. What the solver leaves of the Bellman
    equation is taken out of `q` and recorded in `residual`, to be counted as noise. With `dense`,
    Ĝ is formed as a matrix if it fits. `var` is each pair's variance of R + γx(S′), and a cell's
    reward plus its `centred_future` is that draw minus the pair's mean.
    """

    def __init__(self, evidence: Evidence, policy: Floats, undrawn: Floats, dense: bool) -> None:
        self.evidence, self.policy = evidence, policy
        self.space, table = evidence.problem.space, evidence.table
        self.is_dense = dense and fits_densely(self.space)
        rows = table.chain(policy, evidence.gamma)
        self._chain, self._resolvent = rows.to_sparse(), Resolvent(rows)
        self._reach = self._bound_reach()
        if not self.terminates:
            return
        reward = np.where(evidence.n > 0, table.mean_reward, undrawn)
        self.x = self._apply(self.average(reward))
        q = reward + evidence.gamma * (table.transition @ self.x)
        miss = (self.average(q) - self.x)[self.space.pair_state]
        self.q = q - miss
        self.residual = np.abs(miss) + evidence.rounding(self.x)
        mean, self.var, _ = evidence.moments(self.x, UPPER)
        self.centred_future = evidence.gamma * table.after(self.x) - mean[table.pair]

    @property
    def terminates(self) -> bool:
        """Whether Ĝ was shown to exist. If not, nothing else here may be used."""
        return bool(self._reach < np.inf)

    def average(self, per_pair: Floats) -> Floats:
        return expect(self.space, self.policy, per_pair)

    def accumulate(self, per_pair: Floats) -> Floats:
        """An upper bound on ĜΠ·per_pair."""
        right = self.average(per_pair)
        total = self._apply(right)
        shortfall = (right + self._chain @ total - total).max() + _ROUNDING * np.abs(total).max()
        bound: Floats = total + max(shortfall, 0) * self._reach
        return bound

    def pull_back(self, columns: Floats) -> tuple[Floats, Floats]:
        """Ĝᵀ·columns, shape (S, T), and a bound on each column's error in the 1-norm."""
        if self.is_dense:
            pulled = self.inverse.T @ columns
        else:
            pulled = np.column_stack([self._resolvent.solve(c, transposed=True) for c in columns.T])
        miss = np.abs(columns + self._chain.T @ pulled - pulled) + _ROUNDING * np.abs(pulled)
        return pulled, miss.sum(axis=0) * self._reach

    @cached_property
    def room(self) -> Floats:
        """How far a draw could be from q, were x exact. For planning: it is not a bound."""
        rooms = [
            self.evidence.top(s * self.x, side)[0] - s * self.q for side, s in enumerate(SIGNS)
        ]
        return np.asarray(np.max(rooms, axis=0, initial=0))

    @cached_property
    def inverse(self) -> Floats:
        return self._resolvent.inverse()

    @cached_property
    def inverse_error(self) -> float:
        """A bound on the error of each row of `inverse`, in the 1-norm."""
        miss = self._chain @ self.inverse - self.inverse
        miss[np.diag_indices_from(miss)] += 1
        return float((np.abs(miss).sum(axis=1).max() + _ROUNDING * self._reach) * self._reach)

    @cached_property
    def onward(self) -> Floats:
        """P̂Ĝ, shape (D, S)."""
        return np.asarray(self.evidence.table.transition @ self.inverse)

    @cached_property
    def routes(self) -> Floats:
        """(γP̂ − 1_s)Ĝ, shape (D, S): how the visits change if a pair is taken once."""
        return self.evidence.gamma * self.onward - self.inverse[self.space.pair_state]

    @cached_property
    def detour(self) -> sparse.csr_array:
        """|γ(p̂_z − Πp̂(s))| for each pair z = (s, a), shape (D, S)."""
        moves = self.evidence.gamma * self.evidence.table.transition
        return sparse.csr_array(abs(moves - self._chain[self.space.pair_state]))

    def _apply(self, right: Floats) -> Floats:
        return self.inverse @ right if self.is_dense else self._resolvent.solve(right)

    def _bound_reach(self) -> float:
        """A bound on the largest row sum of Ĝ: if (I − γΠP̂)t ≥ c > 0 and t ≥ 0, then Ĝ1 ≤ t/c."""
        if self.evidence.gamma < 1:
            return 1 / (1 - self.evidence.gamma)
        if trapped(self.evidence.table, self.policy > 0).any():
            return np.inf
        with np.errstate(all="ignore"):
            steps = self._resolvent.solve(np.ones(self.space.n_states))
            least = (steps - self._chain @ steps).min() - _ROUNDING * steps.max()
        return float(steps.max() / least) if least > 0.5 and steps.min() > 0 else np.inf
