"""From an epoch's estimate θ ± E to a `Result`."""

import math
from typing import NamedTuple

import numpy as np

from bellcert._policy import as_mapping
from bellcert._result import Bands, Check, Question, Result, StopReason, Tables
from bellcert._table import best_pairs
from bellcert._tally import Tally
from bellcert._types import Floats
from bellcert.empire._problem import Problem


class Epoch(NamedTuple):
    """An estimate from n sweeps, and its error bound with what went into that."""

    theta: Floats
    error: float
    noise: float = 0.0
    b: float = 0.0
    n: int = 0
    certificate: str = "reward range"


def before_any_epoch(problem: Problem) -> Epoch:
    """What the declarations alone say, widened for rounding."""
    low, high = problem.value_range
    error = (high - low) / 2 + 1e-14 * problem.H * max(-low, high)
    return Epoch(np.full(problem.entries, (low + high) / 2), error)


def to_check(problem: Problem, epoch: Epoch, samples: int, seconds: float) -> Check:
    """Every interval is as wide as any other, so the first state's stands for them all."""
    value, error = float(problem.values(epoch.theta)[problem.space.pair_state[0]]), epoch.error
    return Check(samples, value - error, value + error, error, _policy_gap(problem, epoch), seconds)


def to_result(
    problem: Problem,
    question: Question,
    epoch: Epoch,
    seen: Tally,
    reason: StopReason,
    history: tuple[Check, ...],
    notes: tuple[str, ...],
    samples_needed: int | None,
) -> Result:
    space = problem.source.space
    values = np.where(problem.acting, problem.values(epoch.theta)[:-1], np.nan)
    tables = Tables(
        space,
        _bands(values, epoch.error),
        _action_values(problem, epoch),
        seen.draws(space.n_pairs),
        problem.acting,
    )
    return Result(
        question=question,
        tables=tables,
        error=epoch.error,
        policy=as_mapping(space, best_pairs(space, epoch.theta)) if problem.optimizing else None,
        policy_gap=_policy_gap(problem, epoch),
        standard_error=epoch.noise / math.sqrt(epoch.n) if epoch.n else None,
        samples=seen.total,
        certified=reason == "certified",
        stop_reason=reason,
        history=history,
        certificates=(epoch.certificate,),
        notes=notes,
        samples_needed=samples_needed,
    )


def _bands(value: Floats, error: float | Floats) -> Bands:
    return Bands(value, value - error, value + error)


def _action_values(problem: Problem, epoch: Epoch) -> Bands:
    """An entry bounds a pair that has all its draws; any other pair keeps the sure bounds."""
    sure, alone = before_any_epoch(problem), problem.weight == 1
    value = np.full(len(alone), sure.theta[0])
    value[alone] = epoch.theta[problem.entry[alone]]
    return _bands(value, np.where(alone, epoch.error, sure.error))


def _policy_gap(problem: Problem, epoch: Epoch) -> float | None:
    """The greedy policy loses at most H times the most by which a rival action can be better."""
    if not problem.optimizing:
        return None
    space = problem.space
    chosen = best_pairs(space, epoch.theta)[space.pair_state]
    lead = (epoch.theta[chosen] - epoch.theta)[chosen != np.arange(space.n_pairs)]
    low, high = problem.value_range
    return min(problem.H * float((2 * epoch.error - lead).max(initial=0)), high - low)
