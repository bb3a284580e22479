"""Everything certified about one value function, and the check that narrows it."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bellcert._certificates import local
from bellcert._certificates.bonus import mean_ceiling
from bellcert._certificates.episode import Wagers
from bellcert._certificates.evidence import Backup, Evidence
from bellcert._certificates.ledger import Ledger
from bellcert._certificates.noise import Noise, bound_noise
from bellcert._certificates.plug_in import PlugIn
from bellcert._certificates.policy_gap import loss_from_regrets, regret
from bellcert._certificates.pooled import Line, Targets, wealth_line
from bellcert._errors import AssumptionError
from bellcert._planning import estimate
from bellcert._planning.search import search
from bellcert._problem import Problem
from bellcert._tally import Tally
from bellcert._types import LOWER, TINY, UPPER, Floats, Ints

_NOISE_ROUNDS = 8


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
    estimate, q_estimate
        The plug-in values.
    chosen, loss
        When optimising: the pair to take at each stage and state, and a bound on what that loses.
    played, truncated
        The steps, episodes and cut episodes of the latest batch of episodes, and how many of
        those the environment cut.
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
    chosen: Ints = field(default_factory=lambda: np.empty((1, 0), np.int64))
    loss: float = math.inf
    played: tuple[int, int, int] = (0, 0, 0)
    truncated: int = 0

    @staticmethod
    def initial(problem: Problem, budget: Budget) -> "Knowledge":
        targets = problem.space.n_states if problem.by_state else 1
        return Knowledge(budget, problem.returns.limits(), Ledger.empty(targets))


class Pooling(NamedTuple):
    """The working of the latest pooled check, from which the next batch is planned."""

    model: PlugIn
    noise: Noise
    targets: Targets
    lines: dict[int, Line]


class Analysis:
    """Narrows the bounds of `problem` as draws arrive.

    `cautious` picks the policy by its lower bounds, for data that cannot be added to. `pools`
    says that batches are planned, so the pooled certificate applies. `just_played` counts the
    steps of episodes that were bet on since the last check.
    """

    def __init__(
        self, problem: Problem, known: Knowledge, *, pools: bool = False, cautious: bool = False
    ) -> None:
        self.known, self.cautious = known, cautious
        self.pools = pools and problem.returns.horizon is None and problem.policy is not None
        self.pools &= known.budget.bets > -math.inf or problem.contested
        self.evidence: Evidence | None = None
        self.views: list[list[tuple[Floats, Backup]]] = []
        self.pooling: Pooling | None = None
        self.just_played = 0
        self.pose(problem)

    def pose(self, problem: Problem) -> None:
        """Take up `problem`, which may have more states than before."""
        self.problem, known = problem, self.known
        states, pairs = problem.space.n_states, problem.space.n_pairs
        known.values = np.minimum(padded(known.values, states, np.inf), problem.prior)
        known.q = np.minimum(padded(known.q, pairs, np.inf), problem.returns.limits()[:, None])
        known.estimate = padded(known.estimate, states, 0.0)
        known.q_estimate = padded(known.q_estimate, pairs, 0.0)

    def add(self, draws: Tally, resets: Tally | None = None) -> None:
        """Take in transitions, whose rewards are already multiplied by the sign, and resets."""
        if self.known.budget.local == -math.inf:
            return
        if resets is not None and self.problem.from_resets:
            # A first state with no pairs at all is declared terminal, and so is worth 0.
            acting = np.diff(self.problem.space.first_pair) > 0
            self.problem.require_live(resets.successor[acting[resets.successor]])
            self.known.resets = Tally.merge([self.known.resets, resets])
        draws = draws.select(self.problem.covered[draws.pair])
        self.problem.require_live(draws.successor)
        self.known.tally = Tally.merge([self.known.tally, draws])

    def release(self) -> None:
        """Free the working of the last check, once the next batch has been planned from it."""
        self.evidence, self.views, self.pooling = None, [], None

    @property
    def bet_level(self) -> float:
        """The log-wealth that one target and side reaches only with its share of δ."""
        budget = self.known.budget
        return math.log(len(budget.sides) * len(self.known.ledger.total)) - budget.bets

    def start_estimate(self) -> float:
        """The mean return of the episodes or else the plug-in value, within the interval."""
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
        if self._states_can_wait():
            self.release()
        elif known.budget.local > -math.inf and problem.live.any():
            self.evidence = evidence = Evidence(problem, known.tally, known.budget.local)
            if problem.returns.horizon is None:
                self._check_states(evidence)
            else:
                self._check_stages(evidence)
        self._check_start()
        self.require_consistent()

    def _states_can_wait(self) -> bool:
        """While episodes bound the start, the states are checked only as the draws double."""
        total, steps, self.just_played = self.known.tally.total, self.just_played, 0
        return steps > 0 and total.bit_length() == (total - steps).bit_length()

    def narrow(self, values: Floats, start: Floats) -> None:
        """Take in ceilings from another certificate, and carry them over to the action values."""
        known, evidence = self.known, self.evidence
        known.values, known.start = np.minimum(known.values, values), np.minimum(known.start, start)
        stationary = self.problem.returns.horizon is None
        for side in (UPPER, LOWER):
            if evidence is not None and stationary and np.isfinite(known.values[side]).all():
                known.q[side] = np.fmin(
                    known.q[side], evidence.backup(known.values[side], side).ceiling
                )
        self._tie_start_to_states()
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
            chosen = estimate.choose(evidence, known.q_estimate, floor)
            known.chosen = chosen[np.newaxis]
            known.loss = loss_from_regrets(evidence, [regret(evidence, known.q, chosen)], chosen)
        self.pooling = self._pool(evidence) if self.pools else None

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
            regrets = [regret(evidence, *stage) for stage in zip(q, known.chosen, strict=True)]
            known.loss = loss_from_regrets(evidence, regrets, known.chosen[0])

    def _pool(self, evidence: Evidence) -> Pooling | None:
        known, problem = self.known, self.problem
        if not (np.isfinite(known.values).all() and np.isfinite(known.q[:, problem.covered]).all()):
            return None
        assert problem.policy is not None
        # Until the start is bet on, this only serves to plan, and Ĝ is not worth forming.
        dense = problem.by_state or problem.contested or len(known.ledger.key) > 0
        model = PlugIn(evidence, problem.policy[0], estimate.midpoints(known.q), dense)
        if not model.terminates:
            return None
        noise = self._settle(model, _NOISE_ROUNDS if model.is_dense else 1)
        if problem.start is not None and not problem.by_state:
            targets = Targets(model, problem.start[:, np.newaxis])
            return Pooling(model, noise, targets, self._lines(targets, noise))
        targets = Targets(model, np.diag(1.0 * problem.live))
        lines = self._lines(targets, noise)
        if lines:
            self.narrow(
                np.array([line.ceiling(self.bet_level) for line in lines.values()]), known.start
            )
        return Pooling(model, noise, targets, lines)

    def _settle(self, model: PlugIn, rounds: int) -> Noise:
        """Bound the noise again and again, until that stops helping."""
        known, noise, size = self.known, None, math.inf
        for _ in range(rounds):
            noise = bound_noise(model, known.values, known.q, noise)
            known.values = noise.values
            before, size = size, np.log(model.average(noise.zeta.sum(axis=0)) + TINY).mean()
            if size > before - 0.02:
                break
        assert noise is not None
        return noise

    def _lines(self, targets: Targets, noise: Noise) -> dict[int, Line]:
        ledger, sides = self.known.ledger, self.known.budget.sides
        return {
            side: wealth_line(ledger, targets, noise, side) for side in sides if len(ledger.key)
        }

    def _check_start(self) -> None:
        problem, known = self.problem, self.known
        self._tie_start_to_states()
        if problem.from_resets and known.budget.resets > -math.inf:
            known.start = np.minimum(known.start, [self._reset_ceiling(s) for s in (UPPER, LOWER)])
        if problem.by_state or known.budget.bets == -math.inf:
            return
        lines = {} if self.pooling is None else self.pooling.lines
        if len(known.ledger.key) and not lines:
            return  # the two kinds of bet share one wealth, so neither may be left out
        for side in known.budget.sides:
            line = (lines[side].stake[0], lines[side].offset[0]) if side in lines else (0.0, 0.0)
            known.start[side] = known.wagers.ceiling(side, self.bet_level, known.start, *line)
        self._tie_start_to_states()

    def _tie_start_to_states(self) -> None:
        start, known = self.problem.start, self.known
        if start is not None:
            known.start = np.minimum(known.start, known.values[:, start > 0] @ start[start > 0])
            known.values[:, start == 1] = known.start[:, np.newaxis]

    def _reset_ceiling(self, side: int) -> float:
        """The lemma once more, with the reset as a pair that pays nothing and is not discounted."""
        problem, known = self.problem, self.known
        unseen = -math.inf if problem.space.closed else problem.returns.limits()[side]
        top = known.values[side].max(initial=unseen)
        values, counts = known.values[side, known.resets.successor], 1.0 * known.resets.count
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


def padded(array: Floats, size: int, fill: float) -> Floats:
    extra = np.full((*array.shape[:-1], size - array.shape[-1]), fill)
    return np.concatenate([array, extra], axis=-1)
