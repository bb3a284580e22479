"""Turns a user's keywords into a checked question and the problems that answer it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bellcert._arguments import accepts, number, number_range, whole_number
from bellcert._errors import MAX_HORIZON, MAX_STAGE_PAIRS, InputError, require_within
from bellcert._policy import Policy, tabulate
from bellcert._problem import Problem, Returns
from bellcert._result import Question
from bellcert._sources.declared import Declared
from bellcert._space import Space
from bellcert._start import start_vector
from bellcert._tally import Tally
from bellcert._types import Bools, Floats, Label, Range


def checked(question: Question) -> Question:
    """`question` with its numbers checked and its implied requests filled in."""
    if question.target not in ("value", "q"):
        raise InputError(f"target must be 'value' or 'q', not {question.target!r}.")

    def optional(name: str, low: float, *, strict: bool = True) -> float | None:
        value = getattr(question, name)
        return None if value is None else number(value, name, low, strict=strict)

    epsilon, gap = optional("epsilon", 0), optional("policy_gap", 0, strict=False)
    if gap is None and epsilon is not None and question.task == "optimize":
        gap = 2 * epsilon
    return replace(
        question,
        gamma=number(question.gamma, "gamma", 0, 1),
        delta=number(question.delta, "delta", 0, 1, strict=True),
        horizon=None if question.horizon is None else whole_number(question.horizon, "horizon"),
        minimize=bool(question.minimize),
        epsilon=epsilon,
        relative=optional("relative", 0),
        policy_gap=gap,
        threshold=optional("threshold", -math.inf),
    )


def returns_of(
    question: Question, declared: Declared, given: Any, built_in: Range | None = None
) -> Returns:
    """How the question adds up rewards, within the return ranges `given` and `built_in`."""
    low, high = built_in or (-math.inf, math.inf)
    if given is not None:
        stated = number_range(given, "return_range", finite=False)
        low, high = max(low, stated[0]), min(high, stated[1])
    if question.gamma == 1 and question.horizon is None and not declared.terminates:
        raise InputError(
            "gamma=1 adds rewards until termination, but this process never terminates. "
            "Use gamma < 1 or a horizon."
        )
    sign = -1.0 if question.minimize else 1.0
    returns = Returns(question.gamma, question.horizon, declared, (low, high), sign)
    if not returns.limits().sum() >= 0:
        raise InputError(
            f"No return in return_range={given} can come from rewards in "
            f"reward_range={declared.reward_range}. Correct one of them."
        )
    return returns


@dataclass(eq=False)
class Setting:
    """Poses the question's problems in any extension of its space.

    `policies` is empty when optimising. With `by_episodes` they are run but never tabulated.
    The other attributes are as in `Problem`, with `support` in the user's own sign.
    """

    question: Question
    returns: Returns
    policies: Sequence[Policy]
    start: Mapping[Label, float] | None
    from_resets: bool = False
    by_episodes: bool = False
    support: Tally | None = None
    visited: Bools | None = None
    _tables: dict[int, Floats] = field(default_factory=dict)
    _tabulated: int = 0

    def __post_init__(self) -> None:
        if any(callable(policy) and not accepts(policy, 1) for policy in self.policies):
            raise InputError(
                "A policy function takes the state alone. For a policy that changes with the "
                "step, give a list of one mapping for each step of the horizon."
            )
        compares = self.question.task == "compare"
        has_start = self.start is not None or self.from_resets
        if (compares or self.question.threshold is not None) and not has_start:
            asked = "compare" if compares else "threshold"
            raise InputError(f"{asked} is about one number; give start= a state or a distribution.")

    def problems(self, space: Space) -> list[Problem]:
        if self.by_episodes:
            return [Problem(self.returns, space, from_resets=True) for _ in self.policies]
        horizon, remedy = self.returns.horizon or 0, "use gamma < 1, not a horizon"
        require_within(horizon * space.n_pairs, MAX_STAGE_PAIRS, "steps × pairs", remedy)
        require_within(horizon, MAX_HORIZON, "steps", remedy)
        start = None if self.start is None else start_vector(space, self.start)
        support = self.support
        if support is not None and self.returns.sign < 0:
            support = support.negated()
        all_pairs = self.question.target == "q"
        common = (start, self.from_resets, all_pairs, support, self.visited)
        tables: list[Floats | None] = [self._table(i, space) for i in range(len(self.policies))]
        self._tabulated = space.n_states
        problems = [Problem(self.returns, space, table, *common) for table in tables or [None]]
        for problem in problems:
            if start is not None:
                problem.require_live(np.flatnonzero(start))
            elif space.n_states and not problem.live.any():
                raise InputError(
                    "The policy has no action for any state; its keys must be the states' labels."
                )
        return problems

    def _table(self, index: int, space: Space) -> Floats:
        """Only the new states are looked up, so a function is asked about each state once."""
        table = self._tables.get(index)
        if table is None or self._tabulated < space.n_states:
            earlier = table
            table = tabulate(self.policies[index], space, self.returns.horizon, self._tabulated)
            if earlier is not None:
                table[:, : earlier.shape[1]] = earlier
        self._tables[index] = table
        return table
