"""Rewards that the user gives as a rule, in place of a column."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from bellcert._arguments import number
from bellcert._errors import InputError
from bellcert._logs.labels import text_of
from bellcert._types import Floats, Label, Range

Rule: TypeAlias = Mapping[Any, float] | Callable[[Any, Any, Any], float]


def implied_range(rule: Rule | None) -> Range | None:
    """All that a mapping can pay, including the 0 of a state that it leaves out."""
    if rule is None or callable(rule):
        return None
    if not isinstance(rule, Mapping):
        raise InputError(
            "rewards= must map the state entered to a reward, or be a function "
            f"rewards(state, action, next_state), not {rule!r:.100}."
        )
    paid = [number(r, f"The reward for {state!r}", strict=True) for state, r in rule.items()]
    return min([0.0, *paid]), max([0.0, *paid])


def pay(rule: Rule, transitions: Iterable[tuple[Label, Label, Label]]) -> Floats:
    """The reward of each (state, action, next_state). The last is None if it was not recorded."""
    if isinstance(rule, Mapping):
        table = {text_of(state): reward for state, reward in rule.items()}
        look_up = cache(lambda state: 0 if state is None else table.get(text_of(state), 0))
        return np.array([look_up(entered) for _, _, entered in transitions], float)
    return np.array([_call(rule, transition) for transition in transitions], float)


def _call(rule: Callable[[Any, Any, Any], float], transition: tuple[Label, Label, Label]) -> Any:
    reward: Any = rule(*transition)
    if not isinstance(reward, Real | np.bool_):
        raise InputError(f"rewards{transition!r} gave {reward!r:.100}; return one number.")
    return reward
