"""Splits δ before any draw, from the shape of the problem alone."""

import math

from bellcert._analysis import Budget
from bellcert._certificates.plug_in import fits_densely
from bellcert._planning.freezing import Nursery
from bellcert._problem import Problem
from bellcert._result import Question
from bellcert._sources.source import Generative, Source

# A share costs only its logarithm, so the certificate that sets the rate gets most of δ.
_LOCAL_BESIDE_BETS = 0.1
_LOCAL_BESIDE_CONTEST = 0.35
_LOCAL_BESIDE_CANDIDATE = 0.6
_CONTESTED_PAIRS = 500_000  # past this, a contest would take a run beyond 2 GB


def split_delta(question: Question, problem: Problem, source: Source) -> tuple[Budget, Nursery]:
    """The budget of each analysis asked for, and the share of all candidate policies."""
    generative, dense = isinstance(source, Generative), fits_densely(problem.space)
    pooled = generative and question.horizon is None and (dense or not problem.by_state)

    def part(share: float) -> float:
        return math.log(question.delta * share) if share else -math.inf

    if question.task != "optimize":
        own = 1 / 2 if question.task == "compare" else 1
        local = _LOCAL_BESIDE_BETS if pooled or not problem.by_state else 1
        local *= generative
        return Budget(part(own * local), part(own * (1 - local))), Nursery(-math.inf, False)
    contested = pooled and (dense or problem.space.n_pairs <= _CONTESTED_PAIRS)
    useful = question.policy_gap != 0 and not (problem.by_state and question.policy_gap == math.inf)
    own = _LOCAL_BESIDE_CONTEST if contested else _LOCAL_BESIDE_CANDIDATE if useful else 1
    resets = own / 4 if problem.from_resets else 0
    return Budget(part(own - resets), resets=part(resets)), Nursery(
        part(1 - own), contested, not generative
    )
