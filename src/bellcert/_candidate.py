"""A frozen policy, judged on later draws alone: its own value, and what it loses."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from bellcert._analysis import Analysis, Knowledge, padded
from bellcert._certificates import local
from bellcert._certificates.evidence import Backup, Evidence
from bellcert._certificates.ledger import Ledger
from bellcert._certificates.loss import LossEvidence, advantage_ceilings
from bellcert._certificates.policy_gap import is_seen_to_end
from bellcert._certificates.pooled import Line, Targets, wealth_line
from bellcert._planning.search import search
from bellcert._problem import Problem
from bellcert._space import Space
from bellcert._table import deterministic
from bellcert._types import LOWER, UPPER, Floats, Ints


@dataclass(eq=False)
class Contest:
    """What is known of the actions that a candidate does not take.

    Attributes
    ----------
    log_delta, bet_level
        The chance spent on the loss, and the log-wealth that refutes one rival's advantage.
    rivals, ledger
        The pairs whose advantages are bet on, and those bets.
    advantage, loss
        Ceilings of Q^π − V^π for each pair, and of V* − V^π for each state.
    """

    log_delta: float
    bet_level: float
    rivals: Ints
    ledger: Ledger
    advantage: Floats = field(default_factory=lambda: np.empty(0))
    loss: Floats = field(default_factory=lambda: np.empty(0))


@dataclass(eq=False)
class Candidate:
    """The `number`-th policy that was frozen, after `frozen_at` samples."""

    number: int
    chosen: Ints
    frozen_at: int
    known: Knowledge
    contest: Contest | None = None


def completed(space: Space, chosen: Ints) -> Ints:
    """`chosen`, with the first action in the states that were discovered after it."""
    firsts = np.where(np.diff(space.first_pair) > 0, space.first_pair[:-1], -1)
    return np.hstack([chosen, np.tile(firsts[chosen.shape[1] :], (len(chosen), 1))])


def following(problem: Problem, chosen: Ints, *, contested: bool) -> Problem:
    """The evaluation of `chosen`, for the target of the optimisation `problem`."""
    stages = [deterministic(problem.space, stage) for stage in completed(problem.space, chosen)]
    every_state = problem.all_pairs and contested
    return replace(problem, policy=np.array(stages), all_pairs=every_state, contested=contested)


def has_finite_value(trial: Problem, optimum: Evidence | None) -> bool:
    """Whether a candidate's value is surely finite, which its certificates take for granted."""
    if np.isfinite(trial.returns.limits()).all():
        return True
    assert trial.policy is not None
    return optimum is not None and is_seen_to_end(optimum, trial.policy[0] > 0)


class Judge:
    """Checks the `contest` of the candidate whose own value `analysis` bounds.

    After a check, the attributes below hold its working, from which the next batch is planned.
    """

    def __init__(self, contest: Contest, analysis: Analysis) -> None:
        self.contest, self.analysis = contest, analysis
        self.targets: Targets | None = None
        self.lines: dict[int, Line] = {}
        self.view: tuple[LossEvidence, Floats, Backup] | None = None

    def check(self, optimum: Knowledge) -> None:
        contest, problem, own = self.contest, self.analysis.problem, self.analysis.known
        space, evidence = problem.space, self.analysis.evidence
        assert problem.policy is not None
        taken = problem.policy[0] > 0
        contest.advantage = np.where(taken, 0.0, self._advantages())
        contest.loss = np.minimum(
            padded(contest.loss, space.n_states, np.inf), optimum.values[UPPER] + own.values[LOWER]
        )
        # An action that is surely not optimal plays no part in the loss.
        open_to_doubt = ~taken & (optimum.q[UPPER] >= -optimum.values[LOWER, space.pair_state])
        self.view = None
        assert evidence is not None
        settles = is_seen_to_end(evidence, taken) if evidence.gamma == 1 else space.closed
        if (contest.advantage[open_to_doubt] < 0).all() and settles:
            contest.loss = np.zeros(space.n_states)
        elif (
            np.isfinite(contest.loss).all() and np.isfinite(contest.advantage[open_to_doubt]).all()
        ):
            hopeless = -2 * contest.loss.max() - problem.returns.scale
            # A rival must not look like a declared free move, which pays exactly 0.
            rival = np.nextafter(np.maximum(contest.advantage, hopeless), np.inf)
            self._bound_loss(np.where(taken, 0.0, np.where(open_to_doubt, rival, hopeless)))

    def _advantages(self) -> Floats:
        contest, own, pooling = self.contest, self.analysis.known, self.analysis.pooling
        space = self.analysis.problem.space
        advantage = own.q[UPPER] + own.values[LOWER, space.pair_state]
        advantage = np.minimum(advantage, padded(contest.advantage, space.n_pairs, np.inf))
        self.targets, self.lines = None, {}
        if pooling is None:
            return np.asarray(advantage)
        advantage = np.minimum(advantage, advantage_ceilings(pooling.model, pooling.noise))
        if len(contest.rivals) and pooling.model.is_dense:
            self.targets = Targets(pooling.model, None, contest.rivals)
            if len(contest.ledger.key):
                line = wealth_line(contest.ledger, self.targets, pooling.noise, UPPER)
                pooled = line.ceiling(contest.bet_level)
                advantage[contest.rivals] = np.minimum(advantage[contest.rivals], pooled)
                self.lines = {UPPER: line}
        return np.asarray(advantage)

    def _bound_loss(self, advantage: Floats) -> None:
        contest, analysis = self.contest, self.analysis
        if contest.log_delta == -math.inf:
            return
        evidence = LossEvidence(
            analysis.problem, analysis.known.tally, advantage, contest.log_delta
        )
        nothing = np.zeros(len(contest.loss))
        guess = search(evidence, UPPER, nothing, np.array([contest.loss, nothing]))
        ceiling, _, backup = local.certify(evidence, UPPER, guess, contest.loss)
        contest.loss, self.view = np.maximum(ceiling, 0), (evidence, guess, backup)
