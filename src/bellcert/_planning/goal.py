"""Turns the request into one half-width for the next batch to aim at."""

import math
from dataclasses import dataclass

import numpy as np

from bellcert._planning.estimate import midpoints
from bellcert._stopping import distance
from bellcert._study import Standing, Study
from bellcert._types import TINY, UPPER


@dataclass(frozen=True)
class Goal:
    """What the next batch works towards.

    Attributes
    ----------
    aim, gap
        The half-width and the policy gap that would probably end the run. A gap of 0 asks to
        tell the best actions from their rivals.
    value_wanted
        False if only the exact policy was asked for.
    distance
        How many times too wide the bounds still are.
    samples, allowance
        The steps taken so far, and those that the budget still allows.
    """

    aim: float
    gap: float
    value_wanted: bool
    distance: float
    samples: int
    allowance: int


def next_goal(study: Study, samples: int, allowance: int) -> Goal:
    question, standing = study.question, study.standing()
    scale = study.main.problem.returns.scale
    error = min(standing.error, 1e6 * scale)
    asked = _asked_width(study, standing, error)
    # Bets on a width that the budget cannot buy would be too timid for the width that it can.
    affordable = error * max(samples, 1) / (samples + allowance) / 2
    aim = max(asked or error / 4, affordable, 1e-12 * scale)
    gap = 2 * aim if question.policy_gap is None else question.policy_gap
    if gap == 0 and standing.policy_gap:
        far = _rivalry_distance(study)
    elif question.threshold is None and question.relative is None:
        far = distance(question, standing) or 4.0
    else:
        far = max(error / aim, (standing.policy_gap or 0) / gap if 0 < gap < math.inf else 0, 1.1)
    gap = math.inf if gap == 0 and not standing.policy_gap else gap
    return Goal(aim, gap, bool(asked) or question.policy_gap != 0, far, samples, allowance)


def _asked_width(study: Study, standing: Standing, error: float) -> float:
    """The half-width at which the request would probably be met; 0 if it names none."""
    question, problem = study.question, study.main.problem
    sizes = midpoints(standing.ceilings)
    if problem.has_start:
        sizes[0] = study.start_estimate()
    widths = [] if question.epsilon is None else [question.epsilon]
    if question.relative is not None:
        size = max(float(np.abs(sizes).min()), error / 20)
        widths.append(size * question.relative / (1 + question.relative))
    if question.policy_gap is not None and 0 < question.policy_gap < math.inf:
        widths.append(question.policy_gap / 2)
    width = min(widths, default=0.0)
    if question.threshold is None:
        return width
    margin = abs(problem.returns.sign * float(sizes[0]) - question.threshold)
    return max(width, min(max(margin, error / 20), error))


def _rivalry_distance(study: Study) -> float:
    """How many times too large the doubt about the closest rival action is."""
    known, owner = study.main.known, study.space.pair_state
    if study.judge is None or len(study.judge.contest.advantage) < len(owner):
        return 4.0
    gap = np.maximum(known.estimate[owner] - known.q_estimate, TINY)
    ceiling = study.judge.contest.advantage
    unresolved = (ceiling > 0) & (known.q[UPPER] >= known.estimate[owner])
    return float(np.max(1 + np.minimum(ceiling, 1e6 * gap) / gap, where=unresolved, initial=1.1))
