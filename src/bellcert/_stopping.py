"""Whether the bounds meet the request, and what to aim for while they do not."""

import math
from typing import Literal

import numpy as np

from bellcert._planning.batch import Goal
from bellcert._result import Question
from bellcert._study import Standing, Study
from bellcert._types import LOWER, UPPER


def decision(question: Question, standing: Standing) -> Literal["above", "below"] | None:
    """The side of the threshold on which the start's interval lies."""
    if question.threshold is None:
        return None
    upper, negated_lower = standing.ceilings[:: -1 if question.minimize else 1, 0]
    if -negated_lower > question.threshold:
        return "above"
    return "below" if upper < question.threshold else None


def distance(question: Question, standing: Standing) -> float | None:
    """How many times too wide the bounds are for the accuracy asked; None if none was asked."""
    ratios = []
    if question.epsilon is not None:
        ratios.append(standing.error / question.epsilon)
    if question.relative is not None:
        widths = standing.ceilings.sum(axis=0) / 2
        least = np.maximum(-standing.ceilings.min(axis=0), 0) * question.relative
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios.append(float(np.where(widths <= 0, 0, widths / least).max(initial=0)))
    if question.policy_gap is not None and question.policy_gap < math.inf:
        gap = standing.policy_gap or 0.0
        ratios.append(gap / question.policy_gap if question.policy_gap else math.inf if gap else 0)
    return max(ratios, default=None)


def is_met(question: Question, standing: Standing) -> bool:
    ratio = distance(question, standing)
    return decision(question, standing) is not None or (ratio is not None and ratio <= 1)


def has_request(question: Question) -> bool:
    asked = (question.epsilon, question.relative, question.policy_gap, question.threshold)
    return any(value is not None and value < math.inf for value in asked)


def next_goal(study: Study, samples: int, allowance: int) -> Goal:
    """Turn the request into one half-width to aim for."""
    question, standing = study.question, study.standing()
    error = min(standing.error, 1e6 * study.main.problem.returns.scale)
    estimate = study.start_estimate() if study.main.problem.has_start else None
    aims = [] if question.epsilon is None else [question.epsilon]
    if question.relative is not None:
        sizes = (
            np.abs(standing.ceilings[UPPER] - standing.ceilings[LOWER]) / 2
            if estimate is None and math.isfinite(standing.error)
            else abs(estimate or 0)
        )
        aims.append(
            max(float(np.min(sizes)), error / 20) * question.relative / (1 + question.relative)
        )
    gap = question.policy_gap
    if gap is not None and 0 < gap < math.inf:
        aims.append(gap / 2)
    aim = min(aims, default=0.0)
    if question.threshold is not None and estimate is not None:
        margin = abs(study.main.problem.returns.sign * estimate - question.threshold)
        aim = max(aim, min(max(margin, error / 20), error))
    # Bets on a width that the budget cannot buy would be too timid for the width that it can.
    affordable = error * (max(samples, 1) / (samples + allowance)) / 2
    aim = max(aim or error / 4, affordable, 1e-12 * study.main.problem.returns.scale)
    far = distance(question, standing) if question.threshold is None else error / aim
    if gap == 0:
        far = _rivalry_distance(study)
    elif far is None or question.relative is not None:
        far = max(error / aim, min(far or 2.0, 2.0))
    return Goal(aim, 2 * aim if gap is None else gap, far, samples, allowance)


def _rivalry_distance(study: Study) -> float:
    """How many times too large the doubt about the closest rival action is."""
    known, pooling = study.main.known, study.main.pooling
    if pooling is None:
        return 2.0
    rivals = pooling.model.policy < 1
    gaps = (pooling.model.x[study.space.pair_state] - pooling.model.q)[rivals]
    return float(np.max(known.doubt[rivals] / np.maximum(gaps, 1e-300), initial=1.0))
