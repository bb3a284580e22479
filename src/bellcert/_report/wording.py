"""What a result says, in sentences that the text, the notebook and the figure share."""

import numpy as np

from bellcert._report.labels import text_of
from bellcert._report.rounding import at_most, confidence, exactly, interval_texts, roughly
from bellcert._result import Need, Question, Result

_MOST_NEEDS = 5
_ENDINGS = {
    "budget": "the budget ran out",
    "interrupted": "the run was interrupted",
    "stalled": "the run stalled",
    "data exhausted": "all the data was used",
}


def guarantee(result: Result) -> str:
    """The guarantee in one sentence."""
    question = result.question
    subject = quantity(question)
    opening = f"With probability at least {confidence(question.delta)}"
    claims = []
    if result.start is not None:
        _, lower, upper = interval_texts(result.start)
        if question.task == "compare":
            claims.append(f"policy A's {subject} from the start, minus policy B's,")
        else:
            claims.append(f"the {subject} from the start")
        claims[0] += f" lies in [{lower}, {upper}]"
    else:
        claims.append(
            f"the {subject} from {_target(result)} is within {at_most(result.error)} "
            "of its estimate"
        )
    if question.target == "q":
        claims.append(f"every action value is within {at_most(result.error)} of its estimate")
    if result.policy_gap == 0:
        claims.append("the returned policy is optimal there")
    elif result.policy_gap is not None:
        claims.append(f"the returned policy is within {at_most(result.policy_gap)} of optimal")
    return f"{opening}, {', and '.join(claims)}."


def quantity(question: Question) -> str:
    """Which value is certified: one process has a different one for each gamma and horizon."""
    words = "expected total reward"
    if question.gamma < 1:
        words = f"expected discounted reward (gamma = {exactly(question.gamma)})"
    if question.horizon is not None:
        words += f" over {_count(question.horizon, 'step')}"
    elif question.gamma == 1:
        words += " until termination"
    if question.task == "optimize":
        words = f"{'minimum' if question.minimize else 'maximum'} {words}"
    return words


def facts(result: Result) -> list[tuple[str, str]]:
    """The rest of what a reader needs, as headings with their text."""
    rows = [("status", status(result))]
    if result.start is not None:
        rows.append(("estimate", interval_texts(result.start)[0]))
    if result.question.threshold is not None or result.question.task == "compare":
        rows.append(("decision", _decision(result)))
    if not result.certified:
        rows += [("short", shortfall) for shortfall in _shortfalls(result)]
        if result.samples_needed is not None:
            rows.append(("needs", f"about {roughly(result.samples_needed)} more samples"))
    seconds = f" in {result.history[-1].seconds:,.1f} s" if result.history else ""
    rows.append(("samples", f"{result.samples:,}{seconds}"))
    rows.append(("certificates", ", ".join(result.certificates) or "none"))
    rows += [("most useful", _need(need)) for need in result.needs[:_MOST_NEEDS]]
    return rows + [("note", note) for note in result.notes]


def error_goal(result: Result) -> float | None:
    """The error at which `epsilon` and `relative` are both met; None if neither was asked."""
    goals = [result.question.epsilon, _relative_goal(result)]
    return min((goal for goal in goals if goal is not None), default=None)


def _relative_goal(result: Result) -> float | None:
    if result.question.relative is None:
        return None
    if result.start is not None:
        lower, upper = np.array([result.start.lower]), np.array([result.start.upper])
    else:
        assert result.tables is not None  # a result has a start or states
        lower, upper = (bound[result.tables.targeted] for bound in result.tables.values[1:])
    smallest = np.maximum(np.maximum(lower, -upper), 0)
    return result.question.relative * float(np.fmin.reduce(smallest, initial=np.inf))


def _target(result: Result) -> str:
    count = 0 if result.tables is None else int(result.tables.targeted.sum())
    if count == len(result.states):
        return "every state"
    return f"each of {count:,} target states" if count != 1 else "the target state"


def status(result: Result) -> str:
    if result.certified:
        return "certified, subject to the notes below" if result.notes else "certified"
    ending = _ENDINGS.get(result.stop_reason)
    return "not certified" if ending is None else f"not certified: {ending}"


def _decision(result: Result) -> str:
    threshold = result.question.threshold or 0
    if result.question.task == "compare" and threshold == 0:
        return {
            "above": "policy A has the higher value",
            "below": "policy B has the higher value",
            None: "cannot tell which policy has the higher value",
        }[result.decision]
    side = result.decision or "cannot tell whether above or below"
    return f"{side} the threshold {exactly(threshold)}"


def _shortfalls(result: Result) -> list[str]:
    question, error, short = result.question, at_most(result.error), []
    if question.epsilon is not None and result.error > question.epsilon:
        short.append(f"the error is {error}, and {exactly(question.epsilon)} was asked for")
    goal = _relative_goal(result)
    if question.relative is not None and goal is not None and result.error > goal:
        means = f"which is {goal:.3g} here" if goal else "but an interval still holds 0"
        short.append(
            f"the error is {error}, and {question.relative * 100:g}% of the value "
            f"was asked for, {means}"
        )
    gap, allowed = result.policy_gap, question.policy_gap
    if gap is not None and allowed is not None and gap > allowed:
        short.append(f"the policy gap is {at_most(gap)}, and {exactly(allowed)} was asked for")
    return short


def _need(need: Need) -> str:
    action = "" if need.action is None else f", action {text_of(need.action)}"
    return f"about {roughly(need.rows)} more at state {text_of(need.state)}{action}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
