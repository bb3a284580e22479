"""One question's analyses, and how their bounds combine into its answer."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bellcert._analysis import Analysis
from bellcert._candidate import Candidate, Judge, completed, following, has_finite_value
from bellcert._certificates.ledger import Ledger
from bellcert._jobs import Draws, Harvest, Job
from bellcert._problem import Problem
from bellcert._result import Question
from bellcert._space import Space
from bellcert._tally import Tally
from bellcert._types import LOWER, UPPER, Floats, Ints


class Standing(NamedTuple):
    """Ceilings, shape (2, K), of everything in the target, and the bound on the policy's loss."""

    ceilings: Floats
    policy_gap: float | None

    @property
    def error(self) -> float:
        return max(0.0, float(self.ceilings.sum(axis=0).max(initial=0)) / 2)


class Study:
    """The analyses that were `asked` for: two in a comparison, and otherwise one.

    An optimisation may add a `candidate` policy, with its own analysis `trial`, and a `judge` if
    it is contested. `pose` gives the asked problems in any extension of the space.
    """

    def __init__(
        self, question: Question, pose: Callable[[Space], Sequence[Problem]], asked: list[Analysis]
    ) -> None:
        self.question, self.asked, self.main, self._pose = question, asked, asked[0], pose
        self.candidate: Candidate | None = None
        self.trial: Analysis | None = None
        self.judge: Judge | None = None

    @property
    def space(self) -> Space:
        return self.main.problem.space

    @property
    def analyses(self) -> list[Analysis]:
        return self.asked if self.trial is None else [*self.asked, self.trial]

    @property
    def ledgers(self) -> list[Ledger]:
        """One for each analysis, and then the one for the candidate's rivals."""
        rivals = [] if self.judge is None else [self.judge.contest.ledger]
        return [analysis.known.ledger for analysis in self.analyses] + rivals

    def adopt(self, candidate: Candidate | None) -> None:
        """Put `candidate` on trial, in place of any earlier one."""
        self.candidate, self.trial, self.judge = candidate, None, None
        if candidate is not None:
            contested = candidate.contest is not None
            problem = following(self.main.problem, candidate.chosen, contested=contested)
            self.trial = Analysis(problem, candidate.known, pools=contested)
            if candidate.contest is not None:
                self.judge = Judge(candidate.contest, self.trial)

    def widen(self, space: Space) -> None:
        """Take up an extension of the space, or of the declared support."""
        for analysis, problem in zip(self.asked, self._pose(space), strict=True):
            analysis.pose(problem)
        self.adopt(self.candidate)

    def signed(self, draws: Tally) -> Tally:
        return draws.negated() if self.main.problem.returns.sign < 0 else draws

    def absorb(self, job: Job, harvest: Harvest) -> None:
        """Give the draws of `job` to every analysis, and enter the bets placed on them."""
        draws = self.signed(harvest.tally)
        for analysis in self.analyses:
            analysis.add(draws, harvest.resets)
        if isinstance(job, Draws):
            for ledger, stakes in zip(self.ledgers, job.stakes, strict=False):
                if stakes is not None:
                    ledger.record(stakes, draws)
            return
        known = self.analyses[job.analysis].known
        known.played = (harvest.steps, int(harvest.scores.count[0]), harvest.cut)
        known.truncated = harvest.truncated
        if job.stake is not None:
            known.wagers.record(job.stake, harvest.scores)
            self.analyses[job.analysis].just_played = harvest.steps

    def check(self) -> None:
        for analysis in self.asked:
            analysis.check()
        self.check_candidate()

    def check_candidate(self) -> None:
        """V^π ≤ V* ≤ V^π + loss, so the candidate and the optimum narrow each other."""
        if self.trial is None or not has_finite_value(self.trial.problem, self.main.evidence):
            return
        best, own, start = self.main.known, self.trial.known, self.main.problem.start
        for optimal, followed in (
            (best.values, own.values),
            (best.q, own.q),
            (best.start, own.start),
        ):
            followed[UPPER] = np.minimum(optimal[UPPER], followed[UPPER])
        self.trial.check()
        values, at_start = own.values.copy(), own.start.copy()
        values[UPPER], at_start[UPPER] = np.inf, np.inf
        if self.judge is not None:
            self.judge.check(best)
            values[UPPER] = own.values[UPPER] + self.judge.contest.loss
            if start is not None:
                at_start[UPPER] = own.start[UPPER] + self._judged_loss()
        self.main.narrow(values, at_start)

    def standing(self) -> Standing:
        ceilings = target_ceilings(self.main)
        if self.question.task == "compare":
            ceilings = ceilings + target_ceilings(self.asked[1])[::-1]
        gap = self.best_policy()[1] if self.question.task == "optimize" else None
        # Whatever is not a number is not a bound, and must never pass for a narrow one.
        return Standing(np.fmin(ceilings, np.inf), None if gap is None else min(math.inf, gap))

    def start_estimate(self) -> float:
        """A guess at the start's value, or at the difference of a comparison, signed."""
        first, *others = (analysis.start_estimate() for analysis in self.asked)
        return first - sum(others)

    def best_policy(self) -> tuple[Ints, float]:
        """The pairs to take at each stage and state, and a bound on what they lose."""
        problem, known = self.main.problem, self.main.known
        upper = _value_ceilings(problem, known.values, known.start)[UPPER]
        at_worst = float(upper.max(initial=-math.inf)) + problem.returns.limits()[LOWER]
        gap, chosen = min(known.loss, at_worst), known.chosen
        if problem.space.is_chain:
            gap = 0.0
        if self.candidate is not None:
            own = self.candidate.known
            floors = _value_ceilings(problem, own.values, own.start)[LOWER]
            judged = min(float((upper + floors).max(initial=0)), self._judged_loss())
            if judged < gap:
                gap, chosen = judged, self.candidate.chosen
        return completed(problem.space, chosen), max(float(gap), 0.0)

    def _judged_loss(self) -> float:
        problem = self.main.problem
        if self.judge is None or len(self.judge.contest.loss) < problem.space.n_states:
            return math.inf
        loss = self.judge.contest.loss
        if problem.start is None:
            return float(loss[problem.targeted].max())
        return float(loss[problem.start > 0] @ problem.start[problem.start > 0])


def target_ceilings(analysis: Analysis) -> Floats:
    """Shape (2, K): ceilings of the start or of the states, and with target="q" of everything."""
    problem, known = analysis.problem, analysis.known
    values = _value_ceilings(problem, known.values, known.start)
    if not problem.all_pairs:
        return values
    pairs = problem.covered & problem.targeted[problem.space.pair_state]
    return np.hstack([values, known.values[:, problem.targeted], known.q[:, pairs]])


def _value_ceilings(problem: Problem, values: Floats, start: Floats) -> Floats:
    return start[:, np.newaxis] if problem.has_start else values[:, problem.targeted]
