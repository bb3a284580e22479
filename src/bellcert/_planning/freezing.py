"""When to freeze a candidate policy, and how it spends its share of δ.

All of this is settled before the candidate's first draw, so any choice is valid.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from bellcert._analysis import Analysis, Budget, Knowledge
from bellcert._candidate import Candidate, Contest, completed, following
from bellcert._certificates.plug_in import PlugIn, fits_densely
from bellcert._certificates.pooled import Ledger
from bellcert._planning.demand import focus
from bellcert._planning.episodes import episodes_are_affordable
from bellcert._planning.goal import Goal
from bellcert._solve.planner import solve_stages, solve_table
from bellcert._study import Study
from bellcert._table import deterministic
from bellcert._tune import T
from bellcert._types import LOWER, UPPER, Ints

_RIVAL_ENTRIES = 1_500_000


@dataclass(eq=False)
class Nursery:
    """`share` is the logarithm of the chance set aside for all candidates.

    `shadows` are the best policies of earlier checks, with the samples at the time. That an old
    one still looks good is the sign that the present one is worth freezing.
    """

    share: float
    contested: bool
    reset_only: bool = False
    shadows: list[tuple[int, Ints]] = field(default_factory=list)

    def review(self, study: Study, goal: Goal) -> None:
        """Freeze the present best policy if the time has come, or if the candidate has proved poor."""
        main, earlier = study.main, study.candidate
        if self.share == -math.inf or main.evidence is None:
            return
        tolerance = 2 * goal.aim if goal.gap else (study.standing().policy_gap or 0) * T.xtol
        if earlier is None:
            due = self._is_mature(study, goal, tolerance)
        else:
            due = goal.samples >= T.again * earlier.frozen_at
            due = due and shortfall(main, earlier.chosen) > T.refreeze * tolerance
        if due:
            number = 1 if earlier is None else earlier.number + 1
            share = self.share + math.log(number**-2.5 - (number + 1) ** -2.5)
            study.adopt(self._freeze(main, number, share, goal))
            self.shadows = []

    def _is_mature(self, study: Study, goal: Goal, tolerance: float) -> bool:
        main, error = study.main, study.standing().error
        older = [shadow for shadow in self.shadows if shadow[0] <= goal.samples / 2]
        self.shadows = [*older[-1:], *self.shadows[len(older) :], (goal.samples, main.known.chosen)]
        informed = error <= min(T.informed * main.problem.returns.limits().sum(), T.far * tolerance)
        if goal.gap == 0:
            informed = error <= T.xinformed * main.problem.returns.limits().sum()
        if not self.contested:  # episodes are wasted on a candidate that is later dropped
            informed = error <= T.ready * tolerance
        if error <= tolerance and goal.gap:
            return True
        return informed and bool(older) and shortfall(main, older[-1][1]) <= T.mature * tolerance

    def _freeze(self, main: Analysis, number: int, share: float, goal: Goal) -> Candidate:
        chosen = main.known.chosen.copy()
        problem = following(main.problem, chosen, contested=self.contested)
        if not self.contested:  # only the lower bound is wanted: by episodes, or else locally
            by_episodes = self.reset_only or (
                not problem.by_state and episodes_are_affordable(main, goal)
            )
            budget = Budget(bets=share) if by_episodes else Budget(local=share)
            known = Knowledge.initial(problem, Budget(budget.local, budget.bets, sides=(LOWER,)))
            return Candidate(number, chosen, goal.samples, known)
        rivals = _rivals(main, chosen[0])
        # Shares for the local certificate, the value, the rivals and the loss.
        parts = np.array(
            [T.p_local, 1.0, T.p_rivals, T.p_loss] if len(rivals) else [0.1, 1.0, 0, 0.03]
        )
        if goal.gap == 0 and not goal.value_wanted:
            parts[[1, 3]] = 0
        with np.errstate(divide="ignore"):
            local, bets, on_rivals, on_loss = (share + np.log(parts / parts.sum())).tolist()
        level = math.log(max(1, len(rivals))) - on_rivals
        contest = Contest(on_loss, level, rivals, Ledger.empty(len(rivals)))
        known = Knowledge.initial(problem, Budget(local, bets))
        return Candidate(number, chosen, goal.samples, known, contest)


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
        start = {"reward": reward, "guess": known.estimate}
        values, _ = solve_table(table, returns.gamma, policy[0], **start, tolerance=1e-9, rounds=4)
    loss = known.estimate - values
    return float(loss.max() if problem.by_state else focus(main)[0] @ loss)


def _rivals(main: Analysis, chosen: Ints) -> Ints:
    """The actions whose advantages are worth betting on: close to the best, in states that matter."""
    known, space, evidence = main.known, main.problem.space, main.evidence
    assert evidence is not None
    policy, owner = deterministic(space, chosen), space.pair_state
    model = PlugIn(evidence, policy, known.q_estimate, dense=False)
    if not fits_densely(space) or not model.terminates or not T.rivals:
        return np.empty(0, np.int64)
    visits = model.pull_back(focus(main)[0][:, np.newaxis])[0][:, 0]
    gap = known.q_estimate[chosen][owner] - known.q_estimate
    doubt = sum(np.abs(stages[0][1].bonus) for stages in main.views)
    close = (policy == 0) & (gap < T.close * (doubt + doubt[chosen][owner]))
    close &= known.q[UPPER] >= -known.values[LOWER, owner]
    merit = (visits + visits.mean() / 10)[owner] / (gap + 1e-3 * doubt + 1e-300)
    ranked = np.flatnonzero(close)[np.argsort(-merit[close], kind="stable")]
    cells = np.diff(evidence.table.pointer)
    entries = (cells[policy > 0].sum() + np.cumsum(cells[ranked])) * np.arange(1, len(ranked) + 1)
    return np.sort(ranked[entries <= _RIVAL_ENTRIES])
