"""Whether the bounds meet the request."""

import math
from typing import Literal

import numpy as np

from bellcert._result import Question
from bellcert._study import Standing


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
