"""What a result says, in sentences that the text, the notebook and the figure share."""

import numpy as np

from bellcert._report.labels import text_of
from bellcert._report.rounding import at_most, confidence, exactly, interval_texts, roughly
from bellcert._report.tables import has_open_policy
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
    question, subject = result.question, f"{_quantity(result.question)} from {_target(result)}"
    opening = f"With probability at least {confidence(question.delta)}"
    if result.stop_reason == "data exhausted" and result.tables and not result.certified:
        # The data may have refuted this, and a note then says so.
        opening = f"If the states are Markov, then {opening.lower()}"
    if result.start is None:
        claims = [f"the {subject} is within {at_most(result.error)} of its estimate"]
    else:
        _, lower, upper = interval_texts(result.start)
        comparing = question.task == "compare"
        subject = f"policy A's {subject}, minus policy B's," if comparing else f"the {subject}"
        claims = [f"{subject} lies in [{lower}, {upper}]"]
    if question.target == "q":
        claims.append(f"every action value is within {at_most(result.error)} of its estimate")
    if result.policy_gap == 0:
        claims.append("the returned policy is optimal there")
    elif result.policy_gap is not None:
        claims.append(f"the returned policy is within {at_most(result.policy_gap)} of optimal")
    return f"{opening}, {', and '.join(claims)}."


def _quantity(question: Question) -> str:
    """Which value is certified: one process has a different one for each gamma and horizon."""
    words = "expected total reward"
    if question.gamma < 1:
        words = f"expected discounted reward (gamma = {exactly(question.gamma)})"
    if question.horizon is not None:
        words += f" over {question.horizon:,} step{'' if question.horizon == 1 else 's'}"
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
    if result.question.threshold is not None:
        rows.append(("decision", _decision(result)))
    if result.certified and result.decision is not None and _shortfalls(result):
        rows.append(("stopped", f"at the decision, while {_shortfalls(result)[0]}"))
    if not result.certified:
        rows += [("short", shortfall) for shortfall in _shortfalls(result)]
        if result.samples_needed is not None:
            rows.append(("needs", f"about {roughly(result.samples_needed)} more samples"))
    seconds = f" in {result.history[-1].seconds:,.1f} s" if result.history else ""
    rows.append(("samples", f"{result.samples:,}{seconds}"))
    rows.append(("certificates", ", ".join(result.certificates) or "none"))
    if has_open_policy(result):
        rows.append(("policy", "takes the first action in any state that was not met"))
    rows += [("most useful", _need(need)) for need in result.needs[:_MOST_NEEDS]]
    return rows + [("note", note) for note in result.notes]


def error_goal(result: Result) -> float | None:
    """The error at which `epsilon` and `relative` are both met, if that is known."""
    question = result.question
    goals = [] if question.epsilon is None else [question.epsilon]
    if question.relative is not None and 0 < (reached := _relative_error(result)) < np.inf:
        goals.append(result.error * question.relative / reached)
    return min(goals, default=None)


def _relative_error(result: Result) -> float:
    """The most, over the target, of half an interval divided by its smallest absolute value."""
    bounds = [] if result.start is None else [np.array([result.start[1:]]).T]
    tables, by_action = result.tables, result.question.target == "q"
    if tables is not None and (result.start is None or by_action):
        bounds.append(np.array(tables.values[1:])[:, tables.targeted])
    if tables is not None and by_action:
        bounds.append(np.array(tables.action_values[1:]))
    lower, upper = np.hstack(bounds)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = (upper - lower) / 2 / np.abs(np.clip(0, lower, upper))
    return float(np.fmax.reduce(ratios, initial=0))


def _target(result: Result) -> str:
    tables = result.tables
    if result.start is not None:
        if tables is None or tables.start is None or np.count_nonzero(tables.start) != 1:
            return "the start"
        return f"the start (state {text_of(tables.space.states[int(tables.start.argmax())])})"
    assert tables is not None  # a result has a start or states
    count = int(tables.targeted.sum())
    if count == tables.space.n_states:
        return "every state"
    return f"each of {count:,} target states" if count != 1 else "the target state"


def status(result: Result) -> str:
    if result.certified:
        return "certified"
    if result.stop_reason == "data exhausted" and result.notes and result.samples_needed is None:
        return "not certified: see the notes"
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
    if question.relative is not None and (reached := _relative_error(result)) > question.relative:
        state = f"is {at_most(reached)}" if reached < np.inf else "has no bound yet"
        short.append(f"the relative error {state}, and {exactly(question.relative)} was asked for")
    gap, allowed = result.policy_gap, question.policy_gap
    if gap is not None and allowed is not None and gap > allowed:
        short.append(f"the policy gap is {at_most(gap)}, and {exactly(allowed)} was asked for")
    return short


def _need(need: Need) -> str:
    action = "" if need.action is None else f", action {text_of(need.action)}"
    return f"about {roughly(need.rows)} more at state {text_of(need.state)}{action}"
