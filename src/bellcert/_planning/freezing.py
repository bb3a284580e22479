"""When to freeze a candidate policy, and how it spends its share of δ.

All of this is settled before the candidate's first draw, so any choice is valid.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from bellcert._analysis import Analysis, Budget, Knowledge
from bellcert._candidate import Candidate, Contest, completed, following
from bellcert._certificates.ledger import Ledger
from bellcert._certificates.plug_in import PlugIn, fits_densely
from bellcert._planning.demand import focus
from bellcert._planning.episodes import episodes_are_affordable
from bellcert._planning.goal import Goal
from bellcert._solve.planner import solve_stages, solve_table
from bellcert._study import Study
from bellcert._table import deterministic
from bellcert._types import LOWER, TINY, UPPER, Ints

_RIVAL_ENTRIES = 1_500_000
# A candidate's δ, in parts: the local certificate, its value, its rivals and its loss.
_WITH_RIVALS = (0.3, 1.0, 0.3, 0.1)
_WITHOUT_RIVALS = (0.1, 1.0, 0.0, 0.03)


@dataclass(eq=False)
class Nursery:
    """`share` is the logarithm of the chance set aside for all candidates.

    A `contested` candidate also bounds the optimum from above. `shadows` are the best policies
    of earlier checks, with the samples at the time: that an old one still looks good is the sign
    that the present one is worth freezing.
    """

    share: float
    contested: bool
    reset_only: bool = False
    shadows: list[tuple[int, Ints]] = field(default_factory=list)

    def review(self, study: Study, goal: Goal) -> None:
        """Freeze the best policy if the time has come, or if the candidate has proved poor."""
        main, earlier = study.main, study.candidate
        if self.share == -math.inf or main.evidence is None:
            return
        # A policy is good enough if it loses a small part of the width that is to be shown.
        width = 2 * goal.aim if goal.gap else (study.standing().policy_gap or 0) / 3
        if earlier is None:
            due = self._is_mature(study, goal, width)
        else:
            due = (
                goal.samples >= 2 * earlier.frozen_at
                and shortfall(main, earlier.chosen) > width / 4
            )
        if due:
            number = 1 if earlier is None else earlier.number + 1
            study.adopt(self._freeze(main, number, goal))
            self.shadows = []

    def _is_mature(self, study: Study, goal: Goal, width: float) -> bool:
        main, error = study.main, study.standing().error
        older = [shadow for shadow in self.shadows if shadow[0] <= goal.samples / 2]
        self.shadows = [*older[-1:], *self.shadows[len(older) :], (goal.samples, main.known.chosen)]
        if goal.gap and error <= width:
            return True
        # A contest needs most of the run's draws. Episodes need few, so they can wait.
        informed = error <= main.problem.returns.limits().sum() / 4
        near = not goal.gap or error <= (30 if self.contested else 3) * width
        return informed and near and bool(older) and shortfall(main, older[-1][1]) <= width / 5

    def _freeze(self, main: Analysis, number: int, goal: Goal) -> Candidate:
        chosen, share = main.known.chosen.copy(), candidate_share(self.share, number)
        problem = following(main.problem, chosen, contested=self.contested)
        if not self.contested:  # only the lower bound is wanted: by episodes, or else locally
            affordable = not main.problem.by_state and episodes_are_affordable(main, goal)
            budget = Budget(bets=share) if self.reset_only or affordable else Budget(local=share)
            known = Knowledge.initial(problem, replace(budget, sides=(LOWER,)))
            return Candidate(number, chosen, goal.samples, known)
        rivals = _rivals(main, chosen[0])
        parts = np.array(_WITH_RIVALS if len(rivals) else _WITHOUT_RIVALS)
        if not goal.value_wanted:
            parts *= [1, 0, 1, 0]
        with np.errstate(divide="ignore"):
            local, on_value, on_rivals, on_loss = (share + np.log(parts / parts.sum())).tolist()
        level = math.log(max(1, len(rivals))) - on_rivals
        contest = Contest(on_loss, level, rivals, Ledger.empty(len(rivals)))
        known = Knowledge.initial(problem, Budget(local, on_value))
        return Candidate(number, chosen, goal.samples, known, contest)


def candidate_share(share: float, number: int) -> float:
    """The logarithm of candidate `number`'s part of the chance e^share. The parts sum to it."""
    return share + math.log(number**-2.5 - (number + 1) ** -2.5)


def shortfall(main: Analysis, chosen: Ints) -> float:
    """The plug-in estimate of what `chosen` loses over the target."""
    problem, known, evidence = main.problem, main.known, main.evidence
    assert evidence is not None
    table, returns = evidence.table, problem.returns
    policy = np.array([deterministic(problem.space, s) for s in completed(problem.space, chosen)])
    if returns.horizon is not None:
        values = solve_stages(table, returns.gamma, policy, returns.horizon)[0]
    else:
        reward = np.where(evidence.n > 0, table.mean_reward, known.q_estimate)
        values, _ = solve_table(
            table,
            returns.gamma,
            policy[0],
            reward=reward,
            guess=known.estimate,
            rounds=4,
        )
    loss = known.estimate - values
    return float(loss.max() if problem.by_state else focus(main)[0] @ loss)


def _rivals(main: Analysis, chosen: Ints) -> Ints:
    """The actions whose advantages are worth a bet: close to the best, in states that matter."""
    known, space, evidence = main.known, main.problem.space, main.evidence
    assert evidence is not None
    policy, owner = deterministic(space, chosen), space.pair_state
    model = PlugIn(evidence, policy, known.q_estimate, dense=False)
    if not fits_densely(space) or not model.terminates:
        return np.empty(0, np.int64)
    visits = model.pull_back(focus(main)[0][:, np.newaxis])[0][:, 0]
    gap = known.q_estimate[chosen][owner] - known.q_estimate
    doubt = np.sum([np.abs(stages[0][1].bonus) for stages in main.views], axis=0)
    close = (policy == 0) & (gap < 2 * (doubt + doubt[chosen][owner]))
    close &= known.q[UPPER] >= -known.values[LOWER, owner]
    merit = (visits + visits.mean() / 10)[owner] / (gap + 1e-3 * doubt + TINY)
    ranked = np.flatnonzero(close)[np.argsort(-merit[close], kind="stable")]
    cells = np.diff(evidence.table.pointer)
    entries = (cells[policy > 0].sum() + np.cumsum(cells[ranked])) * np.arange(1, len(ranked) + 1)
    return np.sort(ranked[entries <= _RIVAL_ENTRIES])
