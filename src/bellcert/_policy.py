"""Policies in the forms that users give, turned into one probability for each pair."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bellcert._arguments import PROBABILITY_TOLERANCE
from bellcert._errors import AssumptionError, InputError
from bellcert._space import Space, is_positional, preview
from bellcert._types import Floats, Ints, Label

Policy: TypeAlias = Mapping[Any, Any] | Callable[[Any], Any] | Sequence[Any] | NDArray[Any] | None

_PROBE_CALLS = 2000
_ABSENT = object()


def tabulate(policy: Policy, space: Space, horizon: int | None = None, known: int = 0) -> Floats:
    """Shape (1, D), or (horizon, D) for a policy that changes with the step.

    A state for which the policy has no action gets zeros: that is an error only once a draw
    enters it. Only the states from number `known` on are filled in.
    """
    if is_staged(policy, horizon):
        assert isinstance(policy, Sequence)
        stages = np.stack([_tabulate_stage(stage, space, known) for stage in policy])
        _require_same_states(stages, space)
        return stages
    return _tabulate_stage(policy, space, known)[np.newaxis]


def is_staged(policy: Policy, horizon: int | None) -> bool:
    """Whether `policy` is one mapping for each step of `horizon`."""
    if horizon is None or not isinstance(policy, Sequence) or not policy:
        return False
    if callable(policy[0]):
        raise InputError("Give one mapping for each step of the horizon, not one function.")
    if not all(isinstance(stage, Mapping) for stage in policy):
        return False
    if len(policy) != horizon:
        raise InputError(
            f"The policy has {len(policy)} mappings but horizon={horizon}; give one for each step."
        )
    return True


def distribution(entry: Any, state: Any) -> dict[Label, float]:
    """What a policy says at `state`, as probabilities of actions."""
    if not isinstance(entry, Mapping):
        action = entry.item() if isinstance(entry, np.ndarray) and entry.ndim == 0 else entry
        try:
            return {action: 1.0}
        except TypeError:
            raise InputError(
                f"The policy gives {entry!r} at state {state!r}; "
                "give one action or {action: probability}."
            ) from None
    valid = all(isinstance(p, Real | np.bool_) and float(p) >= 0 for p in entry.values())
    if not valid or not _is_one_or_zero(total := sum(entry.values())):
        raise InputError(
            f"The policy's probabilities at state {state!r} are {dict(entry)!r}; "
            "they must be at least 0 and sum to 1."
        )
    return {action: p / total for action, p in entry.items() if p > 0}


def pairs_taken(actions: Iterable[Label], pairs: Mapping[Label, int], state: Label) -> list[int]:
    """The pair of each of the `actions` that a policy takes, given the `pairs` of `state`."""
    try:
        return [pairs[action] for action in actions]
    except KeyError as missing:
        raise InputError(
            f"The policy takes action {missing.args[0]!r} in state {state!r}, "
            f"whose actions are {preview(list(pairs))}."
        ) from None


def require_repeatable(policy: Policy, space: Space, weights: Floats, states: Ints) -> None:
    """Refuse a function that, asked again at `states`, no longer agrees with its `weights`."""
    if not callable(policy):
        return
    numbers, repeats = np.unique(states, return_counts=True)
    for number, calls in zip(numbers.tolist(), repeats.tolist(), strict=True):
        state = space.states[number]
        table = {a: weights[z] for a, z in space.pairs_of(number).items() if weights[z]}
        if table and any(distribution(policy(state), state) != table for _ in range(calls)):
            raise AssumptionError(
                f"The policy gave different answers at state {state!r}, so it draws its "
                "action at random. Return {action: probability} instead of drawing."
            )


def refuse_idle(space: Space, state: Label) -> NoReturn:
    """Raise the error for a process that goes on in a state where it has no action.

    The bounds on a listed space took such a state to be worth 0, so they fall with it.
    """
    error = AssumptionError if space.closed else InputError
    state = state.item() if isinstance(state, np.generic) else state
    if space.pairs_of(space.locate(state)) if space.closed else space.offered(state):
        raise error(f"The policy has no action for state {state!r}, which is reached. Add one.")
    raise error(
        f"State {state!r} is reached but has no actions. Give it one, or enter it only with "
        "terminated=True."
    )


def entry_at(policy: Policy, state: Any, step: int, staged: bool) -> dict[Label, float]:
    """The probabilities that a mapping or a function gives at one state; empty if it has none."""
    if staged:
        assert isinstance(policy, Sequence)
        policy = policy[step]
    if policy is None:
        return {None: 1.0}
    entry = policy(state) if callable(policy) else _look_up(policy, state)
    return {} if entry is _ABSENT else distribution(entry, state)


def by_label(policy: Policy, space: Space, horizon: int | None) -> Policy:
    """`policy` as something that is asked with a label: arrays become mappings."""
    if isinstance(policy, Mapping) or callable(policy) or is_staged(policy, horizon):
        return policy
    if policy is None and not space.closed:
        raise InputError("An environment needs a policy. Pass one, or call optimize.")
    weights = tabulate(policy, space)[0]
    return {
        state: {action: float(weights[z]) for action, z in space.pairs_of(number).items()}
        for number, state in enumerate(space.states)
    }


def probe_states(states: Ints, visits: Ints) -> Ints:
    """Where to ask a function again: some of `states`, in proportion to their `visits`."""
    total = int(visits.sum())
    calls = min(total, _PROBE_CALLS)
    marks = (np.arange(calls) + 0.5) * (total / max(calls, 1))
    return states[np.searchsorted(np.cumsum(visits), marks)]


class OpenPolicy(dict[Label, Label]):
    """A policy on the states met so far. In any other state it takes the first action."""

    space: Space

    def __missing__(self, state: Label) -> Label:
        return next(iter(self.space.offered(state)), None)


def as_mapping(space: Space, chosen: Ints) -> dict[Label, Label]:
    """The policy that takes pair chosen[s] in state s; −1 marks a state with no action."""
    states, actions = space.pair_labels
    pairs = chosen[chosen >= 0]
    entries = zip(states[pairs].tolist(), actions[pairs].tolist(), strict=True)
    if space.closed:
        return dict(entries)
    policy = OpenPolicy(entries)
    policy.space = space
    return policy


def _require_same_states(stages: Floats, space: Space) -> None:
    acts = np.array([np.bincount(space.pair_state, stage, space.n_states) > 0 for stage in stages])
    steps, states = np.nonzero(acts.any(axis=0) & ~acts)
    if len(steps):
        raise InputError(
            f"The policy has no action for state {space.states[states[0]]!r} at step {steps[0]}, "
            "though it has at other steps. List the same states at every step."
        )


def _is_one_or_zero(total: Any) -> Any:
    return (abs(total - 1) <= PROBABILITY_TOLERANCE) | (total == 0)


def _tabulate_stage(policy: Policy, space: Space, known: int) -> Floats:
    if policy is None:
        if np.diff(space.first_pair).max(initial=0) > 1:
            raise InputError(
                f"This source has the actions {preview(space.actions)}, so it needs a policy. "
                "Pass one, or call optimize."
            )
        return np.ones(space.n_pairs)
    if isinstance(policy, Mapping):
        entries = (_look_up(policy, state) for state in space.states[known:])
        return _from_entries(entries, space, known)
    if callable(policy):
        idle = np.diff(space.first_pair) == 0
        numbers = range(known, space.n_states)
        entries = (_ABSENT if idle[s] else policy(space.states[s]) for s in numbers)
        weights = _from_entries(entries, space, known)
        calls = max(2 * len(numbers), min(_PROBE_CALLS, 200 * len(numbers)))
        require_repeatable(policy, space, weights, np.resize(np.array(numbers), calls))
        return weights
    return _from_array(policy, space)


def _look_up(policy: Any, state: Label) -> Any:
    try:
        return policy[state]  # not `get`, which a defaultdict would not answer
    except KeyError:
        return _ABSENT
    except TypeError:
        raise InputError(
            f"The observation {state!r:.100} cannot be looked up in a mapping. "
            "Give the policy as a function."
        ) from None


def _from_entries(entries: Iterable[Any], space: Space, known: int) -> Floats:
    weights = np.zeros(space.n_pairs)
    for number, entry in enumerate(entries, known):
        state, pairs = space.states[number], space.pairs_of(number)
        if entry is _ABSENT or not pairs or (entry is None and None not in pairs):
            continue
        shares = distribution(entry, state)
        weights[pairs_taken(shares, pairs, state)] = list(shares.values())
    return weights


def _from_array(policy: Any, space: Space) -> Floats:
    if hasattr(policy, "columns") or hasattr(policy, "keys"):  # whose rows may be in any order
        raise InputError(
            "A frame is not a policy. Pass a result's own .policy, or a mapping from state to "
            "action, such as dict(zip(states, actions))."
        )
    if hasattr(policy, "__array__"):
        policy = np.asarray(policy)
    if isinstance(policy, str) or not (isinstance(policy, Sequence) or _is_table(policy)):
        raise InputError(
            "A policy is a sequence, an (S, A) array, a mapping or a function, "
            f"not {policy!r:.100}."
        )
    if not (space.closed and is_positional(space.states)):
        raise InputError(
            "A policy given as an array needs the states 0…n−1, listed in advance. "
            "Give a mapping from state to action instead."
        )
    if len(policy) != space.n_states:
        raise InputError(
            f"The policy has {len(policy)} entries but there are {space.n_states} states; "
            "give one for each state."
        )
    if isinstance(policy[0], list | np.ndarray) or (
        isinstance(policy[0], tuple) and policy[0] not in space.action_index
    ):
        return _from_probabilities(policy, space)
    if isinstance(policy, np.ndarray) and policy.dtype.kind in "iu":
        taken = np.equal(space.pair_labels[1], policy[space.pair_state])
        if taken.sum() == space.n_states:
            return np.asarray(taken, float)
    return _from_entries(policy.tolist() if isinstance(policy, np.ndarray) else policy, space, 0)


def _is_table(policy: Any) -> bool:
    return isinstance(policy, np.ndarray) and policy.ndim > 0


def _from_probabilities(policy: Any, space: Space) -> Floats:
    shape = (space.n_states, len(space.actions))
    if any(np.shape(row) != shape[1:] for row in policy) or not is_positional(space.actions):
        raise InputError(
            f"A table of probabilities must have shape {shape} and needs the actions 0…n−1; "
            f"this one has rows of shape {np.shape(policy[0])} and the actions are "
            f"{preview(space.actions)}. Otherwise give a mapping."
        )
    table = np.asarray(policy, float)
    weights = table[space.pair_state, space.pair_action]
    totals = np.bincount(space.pair_state, weights, space.n_states)
    idle = np.diff(space.first_pair) == 0
    valid = _is_one_or_zero(totals) & (table >= 0).all(axis=1) & np.isclose(totals, table.sum(1))
    if not (valid | idle).all():
        state = int(np.argmin(valid | idle))
        raise InputError(
            f"The policy's probabilities at state {state} are {table[state].tolist()}; they must "
            "be at least 0 and sum to 1 over the actions available there. For a table of action "
            "values, pass its argmax(axis=1)."
        )
    scaled: Floats = weights / np.where(totals > 0, totals, 1)[space.pair_state]
    return scaled
