"""Turns a study into the user's result: their sign, their labels and a point estimate."""

import math
from collections.abc import Sequence

import numpy as np

from bellcert._analysis import Analysis
from bellcert._planning.estimate import midpoints
from bellcert._planning.standard_error import standard_error
from bellcert._policy import as_mapping
from bellcert._result import Bands, Check, Interval, Result, StopReason, Tables
from bellcert._stopping import decision, distance
from bellcert._study import Study
from bellcert._types import LOWER, TINY, UPPER, Bools, Floats


def record_check(study: Study, samples: int, seconds: float) -> Check:
    """The study's present standing, as an entry of the history."""
    standing = study.standing()
    widths = standing.ceilings.sum(axis=0)
    widest = standing.ceilings[:, widths.argmax()] if len(widths) else np.zeros(2)
    _, lower, upper = _interval(widest, study.main.problem.returns.sign)
    return Check(samples, lower, upper, standing.error, standing.policy_gap, seconds)


def conclude(
    study: Study,
    history: Sequence[Check],
    reason: StopReason,
    notes: Sequence[str],
    *,
    certified: bool,
) -> Result:
    question, standing, problem = study.question, study.standing(), study.main.problem
    policy = None
    if question.task == "optimize":
        stages = [as_mapping(problem.space, stage) for stage in study.best_policy()[0]]
        policy = (
            stages[0]
            if question.horizon is None
            else (stages * question.horizon)[: question.horizon]
        )
    errors = [standard_error(analysis) for analysis in study.asked]
    start = None
    if problem.has_start:
        start = _interval(standing.ceilings[:, 0], problem.returns.sign)
    tabled = question.task != "compare" and study.main.known.budget.local > -math.inf
    return Result(
        question=question,
        tables=_tables(study.main, standing.error) if tabled else None,
        start=start,
        error=standing.error,
        policy=policy,
        policy_gap=standing.policy_gap,
        standard_error=None if None in errors else math.hypot(*filter(None, errors)),
        samples=history[-1].samples,
        certified=certified,
        stop_reason=reason,
        decision=decision(question, standing),
        history=tuple(history),
        certificates=_certificates(study),
        notes=tuple(notes),
        samples_needed=None if certified or reason == "stalled" else _needed(study, history),
    )


def _interval(ceilings: Floats, sign: float) -> Interval:
    bands = _bands(midpoints(ceilings), ceilings, math.inf, sign)
    return Interval(*(float(band) for band in bands))


def _bands(estimate: Floats, ceilings: Floats, error: Floats | float, sign: float) -> Bands:
    """The estimate, moved into its interval and to within `error` of both ends."""
    lower, upper = -ceilings[LOWER], np.maximum(ceilings[UPPER], -ceilings[LOWER])
    with np.errstate(invalid="ignore"):
        value = np.clip(estimate, np.fmax(lower, upper - error), np.fmin(upper, lower + error))
    value = np.clip(value, lower, upper)
    # Adding 0 turns the −0.0 that negation leaves into 0.0.
    if sign > 0:
        return Bands(value + 0.0, lower + 0.0, upper + 0.0)
    return Bands(0.0 - value, 0.0 - upper, 0.0 - lower)


def _tables(analysis: Analysis, error: float) -> Tables:
    problem, known = analysis.problem, analysis.known
    space, sign = problem.space, problem.returns.sign
    targeted = problem.targeted
    if problem.start is not None:
        targeted = problem.start > 0
    elif problem.from_resets:
        targeted = np.isin(np.arange(space.n_states), known.resets.successor)
    # `error` is about a start's average, not its single states.
    within = problem.targeted & problem.by_state
    if problem.start is not None and not problem.all_pairs:
        within = problem.start == 1
    values = _bands(known.estimate, known.values, np.where(within, error, np.inf), sign)
    pairs_within = problem.all_pairs & problem.targeted[space.pair_state]
    q = _bands(known.q_estimate, known.q, np.where(pairs_within, error, np.inf), sign)
    undefined = ~problem.live & (np.diff(space.first_pair) > 0)
    return Tables(
        space,
        _blanked(values, undefined),
        _blanked(q, undefined[space.pair_state]),
        known.tally.draws(space.n_pairs),
        targeted,
        problem.start,
    )


def _blanked(bands: Bands, undefined: Bools) -> Bands:
    return Bands(*(np.where(undefined, np.nan, band) for band in bands))


def _certificates(study: Study) -> tuple[str, ...]:
    known = [analysis.known for analysis in study.analyses]
    used = {
        "local": any(k.budget.local > -math.inf for k in known),
        "pooled": any(ledger.total.any() for ledger in study.ledgers),
        "episode": any(k.wagers.stake.any() or k.budget.local == -math.inf for k in known),
    }
    return tuple(name for name, is_used in used.items() if is_used)


def quarter_way(history: Sequence[Check]) -> Check | None:
    """The last check with at most a quarter of the latest one's samples."""
    earlier = [check for check in history if 0 < check.samples <= history[-1].samples / 4]
    return earlier[-1] if earlier else None


def _needed(study: Study, history: Sequence[Check]) -> int | None:
    """A rough estimate of the further samples that would meet the request."""
    question, standing, samples = study.question, study.standing(), history[-1].samples
    earlier = quarter_way(history)
    fall = earlier.error / standing.error if earlier and 0 < standing.error < math.inf else 1.0
    if fall < 1.1 and study.main.problem.returns.is_total and earlier:
        return None  # it may never close
    if standing.policy_gap is not None:  # the gap is crude until a policy is frozen
        standing = standing._replace(policy_gap=min(standing.policy_gap, 2 * standing.error))
    ratios = [distance(question, standing)]
    if question.threshold is not None:
        centre = study.main.problem.returns.sign * midpoints(standing.ceilings)[0]
        ratios.append(standing.error / (abs(centre - question.threshold) + TINY))
    ratio = min((r for r in ratios if r is not None), default=math.inf)
    # In the end the width falls as 1/√n. While unseen outcomes rule it, it falls faster.
    early = standing.error > study.main.problem.returns.limits().sum() / 4
    power = 0.5 if fall > 16 else 1 if early or fall > 4 else 2
    return math.ceil(samples * (max(ratio, 1.1) ** power - 1)) if samples and ratio < 1e9 else None
