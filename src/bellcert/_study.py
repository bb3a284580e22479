"""One question's analyses, and how their bounds combine into its answer."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bellcert._analysis import Analysis, Budget, Knowledge
from bellcert._jobs import Draws, Harvest, Job
from bellcert._problem import Problem
from bellcert._result import Question
from bellcert._solve.planner import solve_stages, solve_table
from bellcert._space import Space
from bellcert._table import deterministic
from bellcert._tally import Tally
from bellcert._tune import T
from bellcert._types import LOWER, UPPER, Floats, Ints


@dataclass(eq=False)
class Candidate:
    """The `number`-th policy that was frozen, to be evaluated on later draws alone."""

    number: int
    chosen: Ints
    frozen_at: int
    known: Knowledge


class Standing(NamedTuple):
    """Ceilings, shape (2, K), of everything in the target, and the bound on the policy's loss."""

    ceilings: Floats
    policy_gap: float | None

    @property
    def error(self) -> float:
        return max(0.0, float(self.ceilings.sum(axis=0).max(initial=0)) / 2)


class Study:
    """Evaluation has one analysis and a comparison two. Optimisation may add a candidate's.

    `pose` gives the problems, without the candidate's, for any extension of the space.
    `candidate_share` is the logarithm of the chance of error set aside for all candidates.
    """

    def __init__(
        self,
        question: Question,
        pose: Callable[[Space], Sequence[Problem]],
        analyses: list[Analysis],
        candidate_share: float = -math.inf,
    ) -> None:
        self.question, self.analyses, self._pose = question, analyses, pose
        self.main = analyses[0]
        self.candidate_share = candidate_share
        self.candidate: Candidate | None = None

    @property
    def space(self) -> Space:
        return self.main.problem.space

    def widen(self, space: Space) -> None:
        """Take up an extension of the space, or of the declared support."""
        problems = list(self._pose(space))
        if self.candidate is not None:
            problems.append(_following(problems[0], self.candidate.chosen))
        for analysis, problem in zip(self.analyses, problems, strict=True):
            analysis.pose(problem)

    def signed(self, draws: Tally) -> Tally:
        return draws.negated() if self.main.problem.returns.sign < 0 else draws

    def absorb(self, job: Job, harvest: Harvest) -> None:
        """Give the draws of `job` to every analysis, and settle the bets that were placed on them."""
        draws = self.signed(harvest.tally)
        for analysis in self.analyses:
            analysis.add(draws, harvest.resets)
        if isinstance(job, Draws):
            for analysis, stakes in zip(self.analyses, job.stakes, strict=False):
                if stakes is not None:
                    analysis.known.ledger.record(stakes, draws)
            return
        known = self.analyses[job.analysis].known
        known.played = (harvest.steps, int(harvest.scores.count[0]), harvest.cut)
        if job.stake is not None:
            known.wagers.record(job.stake, harvest.scores)

    def check(self) -> None:
        for analysis in self.analyses:
            analysis.check()
        if self.candidate is not None:  # no policy is worth more than the optimum
            best, own = self.main.known, self.candidate.known
            for optimal, followed in ((best.values, own.values), (best.start, own.start)):
                optimal[LOWER] = np.minimum(optimal[LOWER], followed[LOWER])
                followed[UPPER] = np.minimum(optimal[UPPER], followed[UPPER])
            self.main.require_consistent()

    def standing(self) -> Standing:
        ceilings = target_ceilings(self.main)
        if self.question.task == "compare":
            ceilings = ceilings + target_ceilings(self.analyses[1])[::-1]
        return Standing(
            ceilings, self.best_policy()[1] if self.question.task == "optimize" else None
        )

    def best_policy(self) -> tuple[Ints, float]:
        """The pairs to take at each stage and state, and a bound on what they lose."""
        problem, known = self.main.problem, self.main.known
        upper = target_ceilings(self.main, pairs=False)[UPPER]
        floor = problem.returns.limits()[LOWER]
        options = [(min(known.loss, float(upper.max(initial=-math.inf)) + floor), known.chosen)]
        if self.candidate is not None:
            gap = upper + target_ceilings(self.analyses[-1], pairs=False)[LOWER]
            options.append((float(gap.max()), self.candidate.chosen))
        gap, chosen = min(options, key=lambda option: option[0])
        return _completed(problem.space, chosen), max(gap, 0.0)

    def review_candidate(self, gap: float, samples: int) -> None:
        """Freeze the current best policy, if one is needed for `gap` and any earlier one is poor."""
        main, earlier = self.main, self.candidate
        if self.candidate_share == -math.inf or main.evidence is None or not 0 < gap < math.inf:
            return
        width = target_ceilings(main, pairs=False).sum(axis=0).max()
        if earlier is None:
            due = width <= 2 * T.ready * gap and main.known.loss > gap
        else:
            due = samples > 1.3 * earlier.frozen_at and self._shortfall() > T.refreeze * gap
        if due:
            number = 1 if earlier is None else earlier.number + 1
            share = self.candidate_share - math.log(number * (number + 1))
            self.freeze(number, main.known.chosen, samples, candidate_budget(main, share))

    def freeze(self, number: int, chosen: Ints, samples: int, budget: Budget) -> None:
        known = Knowledge.initial(_following(self.main.problem, chosen), budget)
        self.adopt(Candidate(number, chosen.copy(), samples, known))

    def adopt(self, candidate: Candidate) -> None:
        self.candidate = candidate
        problem = _following(self.main.problem, candidate.chosen)
        self.analyses[1:] = [Analysis(problem, candidate.known, pools=self.main.pools)]

    def dismiss_candidate(self) -> None:
        if self.candidate is not None:
            self.candidate = None
            self.analyses.pop()

    def start_estimate(self) -> float:
        """A guess at the start's value, or at the difference of a comparison, signed."""
        compared = self.analyses[: 2 if self.question.task == "compare" else 1]
        return sum(
            sign * analysis.start_estimate()
            for sign, analysis in zip((1, -1), compared, strict=False)
        )

    def _shortfall(self) -> float:
        """The plug-in estimate of what the candidate loses over the target."""
        main, policy = self.main, self.analyses[-1].problem.policy
        assert main.evidence is not None
        assert policy is not None
        table, returns, known = main.evidence.table, main.problem.returns, main.known
        if returns.horizon is None:
            reward = np.where(main.evidence.n > 0, table.mean_reward, known.q_estimate)
            values, _ = solve_table(
                table,
                returns.gamma,
                policy[0],
                reward=reward,
                guess=known.estimate,
                tolerance=1e-9,
                rounds=4,
            )
        else:
            values = solve_stages(table, returns.gamma, policy, returns.horizon)[0]
        loss = known.estimate - values
        if main.problem.start is not None:
            return float(main.problem.start @ loss)
        if main.problem.from_resets:
            return float(known.resets.count @ loss[known.resets.successor] / known.resets.total)
        return float(loss.max())


def candidate_budget(main: Analysis, share: float) -> Budget:
    """How one candidate spends the chance e^share. Only its lower bound is wanted."""
    problem = main.problem
    if not main.pools and not problem.by_state:
        return Budget(bets=share, sides=(LOWER,))
    if not main.pools:
        return Budget(local=share, sides=(LOWER,))
    return Budget(share + math.log(T.local_eval), share + math.log1p(-T.local_eval), sides=(LOWER,))


def target_ceilings(analysis: Analysis, *, pairs: bool = True) -> Floats:
    """Shape (2, K): the ceilings of the start or of the states, and of the pairs if asked for."""
    problem, known = analysis.problem, analysis.known
    parts = [known.start[:, np.newaxis] if problem.has_start else known.values[:, problem.targeted]]
    if problem.all_pairs and pairs:
        parts.append(known.q[:, problem.covered & problem.targeted[problem.space.pair_state]])
    return np.concatenate(parts, axis=1)


def _completed(space: Space, chosen: Ints) -> Ints:
    """`chosen`, with the first action in the states that were discovered after it."""
    firsts = np.where(np.diff(space.first_pair) > 0, space.first_pair[:-1], -1)
    return np.hstack([chosen, np.tile(firsts[chosen.shape[1] :], (len(chosen), 1))])


def _following(problem: Problem, chosen: Ints) -> Problem:
    stages = [deterministic(problem.space, stage) for stage in _completed(problem.space, chosen)]
    return replace(problem, policy=np.array(stages), all_pairs=False)
