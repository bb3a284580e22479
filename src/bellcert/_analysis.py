"""Everything certified about one value function, and the check that narrows it."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bellcert._certificates import local
from bellcert._certificates.bonus import mean_ceiling
from bellcert._certificates.episode import Wagers
from bellcert._certificates.evidence import Backup, Evidence
from bellcert._certificates.noise import Noise, bound_noise
from bellcert._certificates.plug_in import PlugIn
from bellcert._certificates.policy_gap import loss_from_regrets, rivalry
from bellcert._certificates.pooled import Ledger, Line, wealth_line
from bellcert._errors import AssumptionError
from bellcert._planning import estimate
from bellcert._planning.search import search
from bellcert._problem import Problem
from bellcert._table import aggregate
from bellcert._tally import Tally
from bellcert._types import LOWER, UPPER, Floats, Ints

_NOISE_ROUNDS = 5


@dataclass(frozen=True)
class Budget:
    """The logarithms of the chances of error that an analysis may spend, fixed before its draws.

    `bets` is shared by the pooled and episode certificates, on the `sides` named.
    """

    local: float = -math.inf
    bets: float = -math.inf
    resets: float = -math.inf
    sides: tuple[int, ...] = (UPPER, LOWER)


@dataclass(eq=False)
class Knowledge:
    """What an analysis carries from check to check.

    Attributes
    ----------
    values, q, start
        Ceilings, of shapes (2, S), (2, D) and (2,).
    estimate, q_estimate, doubt
        The plug-in values, and how uncertain each action's lead over the others is.
    chosen, loss
        When optimising: the pair to take at each stage and state, and a bound on what that loses.
    played
        The steps, episodes and cut episodes of the latest batch of episodes.
    """

    budget: Budget
    start: Floats
    ledger: Ledger
    wagers: Wagers = field(default_factory=Wagers.empty)
    tally: Tally = field(default_factory=Tally.empty)
    resets: Tally = field(default_factory=Tally.empty)
    values: Floats = field(default_factory=lambda: np.empty((2, 0)))
    q: Floats = field(default_factory=lambda: np.empty((2, 0)))
    estimate: Floats = field(default_factory=lambda: np.empty(0))
    q_estimate: Floats = field(default_factory=lambda: np.empty(0))
    doubt: Floats = field(default_factory=lambda: np.empty(0))
    chosen: Ints = field(default_factory=lambda: np.empty((1, 0), np.int64))
    loss: float = math.inf
    played: tuple[int, int, int] = (0, 0, 0)

    @staticmethod
    def initial(problem: Problem, budget: Budget) -> "Knowledge":
        targets = problem.space.n_states if problem.by_state else 1
        return Knowledge(budget, problem.returns.limits(), Ledger.empty(targets))


class Pooling(NamedTuple):
    """The working of the latest pooled check, from which the next batch is planned."""

    model: PlugIn
    noise: Noise
    lines: dict[int, Line]


class Analysis:
    """Narrows the bounds of `problem` as draws arrive.

    `cautious` picks the policy by its lower bounds, for data that cannot be added to. `pools`
    says that batches are planned, so the pooled certificate applies.
    """

    def __init__(
        self, problem: Problem, known: Knowledge, *, pools: bool = False, cautious: bool = False
    ) -> None:
        self.known, self.cautious = known, cautious
        self.pools = pools and problem.returns.horizon is None and known.budget.bets > -math.inf
        self.evidence: Evidence | None = None
        self.views: list[list[tuple[Floats, Backup]]] = []
        self.pooling: Pooling | None = None
        self.pose(problem)

    def pose(self, problem: Problem) -> None:
        """Take up `problem`, which may have more states than before."""
        self.problem, known = problem, self.known
        states, pairs = problem.space.n_states, problem.space.n_pairs
        known.values = np.minimum(_padded(known.values, states, np.inf), problem.prior)
        known.q = np.minimum(_padded(known.q, pairs, np.inf), problem.returns.limits()[:, None])
        known.estimate = _padded(known.estimate, states, 0.0)
        known.q_estimate = _padded(known.q_estimate, pairs, 0.0)
        known.doubt = _padded(known.doubt, pairs, np.inf)

    def add(self, draws: Tally, resets: Tally | None = None) -> None:
        """Take in transitions, whose rewards are already multiplied by the sign, and resets."""
        if self.known.budget.local == -math.inf:
            return
        if resets is not None and self.problem.from_resets:
            self.known.resets = Tally.merge([self.known.resets, resets])
        draws = draws.select(self.problem.covered[draws.pair])
        self.problem.require_live(draws.successor)
        self.known.tally = Tally.merge([self.known.tally, draws])

    @property
    def bet_level(self) -> float:
        """The log-wealth that one target and side reaches only with its share of δ."""
        budget = self.known.budget
        return math.log(len(budget.sides) * len(self.known.ledger.total)) - budget.bets

    @property
    def targets(self) -> Floats:
        """Shape (S, T): the distributions that the pooled certificate bets on."""
        problem = self.problem
        if problem.start is None or problem.by_state:
            return np.diag(problem.live.astype(float))
        return problem.start[:, np.newaxis]

    def start_estimate(self) -> float:
        """The mean return of the episodes or else the plug-in value, within the start's interval."""
        known, start = self.known, self.problem.start
        episodes = known.wagers.count[UPPER]
        guess = estimate.midpoints(known.start)
        if episodes.sum() and not known.ledger.total.any():
            guess = episodes @ estimate.midpoints(known.wagers.mean) / episodes.sum()
        elif start is not None and len(known.tally):
            guess = start @ known.estimate
        return float(np.clip(guess, -known.start[LOWER], known.start[UPPER]))

    def check(self) -> None:
        """Intersect the bounds with all that the certificates now give."""
        problem, known = self.problem, self.known
        if known.budget.local > -math.inf and problem.live.any():
            self.evidence = evidence = Evidence(problem, known.tally, known.budget.local)
            if problem.returns.horizon is None:
                self._check_states(evidence)
            else:
                self._check_stages(evidence)
        self._check_start()
        self.require_consistent()

    def _check_states(self, evidence: Evidence) -> None:
        known = self.known
        known.estimate, known.q_estimate = estimate.plug_in(
            evidence, known.values, known.q, known.estimate
        )
        self.views = []
        for side in (UPPER, LOWER):
            guess = search(evidence, side, known.estimate, known.values)
            known.values[side], q, backup = local.certify(evidence, side, guess, known.values[side])
            known.q[side] = np.fmin(known.q[side], q)
            self.views.append([(guess, backup)])
        self.require_consistent()
        if self.problem.policy is None:
            floor = known.q[LOWER] if self.cautious else None
            known.chosen = estimate.choose(evidence, known.q_estimate, floor)[np.newaxis]
        self.pooling = self._pool(evidence) if self.pools or self.problem.policy is None else None
        if self.problem.policy is None:
            regret = self._regret(evidence, known.q, known.chosen[0])
            known.loss = loss_from_regrets(evidence, [regret], known.chosen[0])

    def _check_stages(self, evidence: Evidence) -> None:
        known = self.known
        known.estimate, known.q_estimate, known.chosen = estimate.plug_in_stages(evidence)
        self.views = []
        for side in (UPPER, LOWER):
            ceiling, stages = local.certify_stages(evidence, side)
            known.values[side] = np.minimum(known.values[side], ceiling)
            known.q[side] = np.minimum(known.q[side], stages[0][1].ceiling)
            self.views.append(stages)
        if self.problem.policy is None:
            q = [
                np.array([up.ceiling, down.ceiling])
                for (_, up), (_, down) in zip(*self.views, strict=True)
            ]
            if self.cautious:
                known.chosen = np.array([estimate.choose(evidence, -stage[LOWER]) for stage in q])
            regrets = [
                self._regret(evidence, *stage) for stage in zip(q, known.chosen, strict=True)
            ]
            known.loss = loss_from_regrets(evidence, regrets, known.chosen[0])

    def _regret(self, evidence: Evidence, q: Floats, chosen: Ints) -> float:
        """A bound on V(s) − Q(s, chosen) in every state."""
        regret = aggregate(self.problem.space, None, rivalry(evidence, q, chosen))
        if self.pooling is not None:
            share = self.pooling.model.policy[chosen]
            mixed = (share > 0) & (chosen >= 0)
            regret[mixed] = np.minimum(regret[mixed], self.pooling.noise.loss[mixed] / share[mixed])
        return float(regret.max())

    def _pool(self, evidence: Evidence) -> Pooling | None:
        known, problem = self.known, self.problem
        if not (np.isfinite(known.values).all() and np.isfinite(known.q[:, problem.covered]).all()):
            return None
        policy = problem.policy_at(0)
        if policy is None:
            policy = estimate.mixture(
                evidence, known.ledger, known.q_estimate, known.doubt, known.chosen[0]
            )
        model = PlugIn(evidence, policy, estimate.midpoints(known.q), dense=True)
        if not model.terminates:
            return None
        noise, lines = self._settle(model, None), {}
        if len(known.ledger.key) and (model.is_dense or not problem.by_state):
            lines = self._bet(model, noise)
            if problem.by_state:  # narrower values shrink the noise, which narrows them again
                noise = self._settle(model, noise, rounds=1)
                lines = self._bet(model, noise)
        for side in (UPPER, LOWER):
            known.q[side] = np.fmin(
                known.q[side], evidence.backup(known.values[side], side).ceiling
            )
        if problem.policy is None:
            known.doubt = estimate.doubt(model, noise)
        return Pooling(model, noise, lines)

    def _settle(self, model: PlugIn, noise: Noise | None, rounds: int = _NOISE_ROUNDS) -> Noise:
        for _ in range(rounds):
            previous, noise = noise, bound_noise(model, self.known.values, self.known.q, noise)
            self.known.values = noise.values
            change = (
                0.0
                if previous is None
                else np.mean((noise.zeta + 1e-300) / (previous.zeta + 1e-300))
            )
            if change > 0.97 or not model.is_dense:
                break
        assert noise is not None
        return noise

    def _bet(self, model: PlugIn, noise: Noise) -> dict[int, Line]:
        known, targets = self.known, self.targets
        with np.errstate(invalid="ignore", divide="ignore"):  # a bet too bold to bound gives NaN
            lines = {
                s: wealth_line(known.ledger, model, noise, targets, s) for s in known.budget.sides
            }
            if self.problem.by_state:
                for side, line in lines.items():
                    ceiling = (line.offset + self.bet_level) / line.stake
                    known.values[side] = np.fmin(known.values[side], ceiling)
        return lines

    def _check_start(self) -> None:
        problem, known = self.problem, self.known
        if problem.start is not None:
            support = problem.start > 0
            known.start = np.minimum(known.start, known.values[:, support] @ problem.start[support])
        elif problem.from_resets and known.budget.resets > -math.inf:
            known.start = np.minimum(known.start, [self._reset_ceiling(s) for s in (UPPER, LOWER)])
        if problem.by_state or known.budget.bets == -math.inf:
            return
        lines = {} if self.pooling is None else self.pooling.lines
        for side in known.budget.sides:
            line = (lines[side].stake[0], lines[side].offset[0]) if side in lines else (0.0, 0.0)
            known.start[side] = known.wagers.ceiling(side, self.bet_level, known.start, *line)
        if problem.start is not None and problem.start.max() == 1:
            known.values[:, problem.start.argmax()] = known.start

    def _reset_ceiling(self, side: int) -> float:
        """The lemma once more, with the reset as a pair that pays nothing and is not discounted."""
        problem, known = self.problem, self.known
        unseen = -math.inf if problem.space.closed else problem.returns.limits()[side]
        top = known.values[side].max(initial=unseen)
        values, counts = (
            known.values[side, known.resets.successor],
            known.resets.count.astype(float),
        )
        level = math.log(2) - known.budget.resets
        return mean_ceiling(values, counts, top, level, problem.returns.scale)

    def require_consistent(self) -> None:
        """An empty interval means that an assumption is false, or that the δ-chance happened."""
        for ceilings in (self.known.values, self.known.q, self.known.start):
            size = np.abs(ceilings).min(axis=0) + self.problem.returns.scale
            if (ceilings.sum(axis=0) < -1e-9 * size).any():
                raise AssumptionError(
                    "The bounds contradict each other. Either an assumption is false (check "
                    "return_range, and that the process is Markov and does not change over time), "
                    "or the chance delta came about; another seed tells which."
                )


def _padded(array: Floats, size: int, fill: float) -> Floats:
    extra = np.full((*array.shape[:-1], size - array.shape[-1]), fill)
    return np.concatenate([array, extra], axis=-1)
