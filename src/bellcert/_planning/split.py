"""Splits δ among the certificates, before any draw."""

import math

from bellcert._analysis import Budget
from bellcert._certificates.plug_in import fits_densely
from bellcert._planning.freezing import Nursery
from bellcert._problem import Problem
from bellcert._result import Question
from bellcert._sources.source import Generative, Source
from bellcert._tune import T


def split_delta(question: Question, problem: Problem, source: Source) -> tuple[Budget, Nursery]:
    """Each analysis's budget and the candidates' share, from the shape of the problem alone."""
    generative = isinstance(source, Generative)
    pooled = generative and question.horizon is None
    pooled = pooled and (not problem.by_state or fits_densely(problem.space))

    def part(share: float) -> float:
        return math.log(question.delta * share) if share else -math.inf

    if question.task == "optimize":
        wanted = question.policy_gap not in (0, math.inf)
        later = 1 - T.local_opt if pooled else 1 / 3 if wanted else 0
        resets = (1 - later) / 4 if problem.from_resets else 0
        return Budget(part(1 - later - resets), resets=part(resets)), Nursery(part(later), pooled)
    own = 1 / 2 if question.task == "compare" else 1
    local = 0 if not generative else T.local_eval if pooled or not problem.by_state else 1
    return Budget(part(own * local), part(own * (1 - local))), Nursery(-math.inf, False)
