"""States, actions and their pairs: the one place where labels become integers."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bellcert._errors import MAX_PAIRS, MAX_STATES, InputError, require_within
from bellcert._types import END, Ints, Label

Labels: TypeAlias = int | Iterable[Label]
Actions: TypeAlias = Labels | Callable[[Any], Labels] | None


@dataclass(frozen=True, eq=False)
class Space:
    """The pairs (state, action), numbered so that those of one state are consecutive.

    A space that is not `closed` holds the states met so far; `extended` appends more, and
    leaves every existing number as it is.
    """

    states: Sequence[Label]
    actions: Sequence[Label]
    pair_state: Ints
    pair_action: Ints
    closed: bool = True
    actions_at: Callable[[Any], Labels] | None = None

    @staticmethod
    def of(states: Labels | None, actions: Actions) -> "Space":
        """The space that a user describes. A chain has the one action None."""
        none = np.empty(0, np.int64)
        closed = states is not None
        if isinstance(actions, Mapping):
            actions = partial(_actions_in, actions)
        if callable(actions) and not isinstance(actions, Iterable):
            empty = Space((), (), none, none, closed, actions)
        else:
            shared = [None] if actions is None else _listed(actions, "actions")
            empty = Space((), shared, none, none, closed)
        return empty if states is None else empty.extended(_listed(states, "states"))

    def extended(self, labels: Sequence[Label]) -> "Space":
        """This space with the new states `labels` after its own."""
        if not labels:
            return self
        states = [*self.states, *labels] if self.states else labels
        require_within(len(states), MAX_STATES, "states", "merge states that behave alike")
        if self.actions_at is None:
            actions = self.actions
            remedy = "use states=None to discover only the states that matter"
            require_within(len(states) * len(actions), MAX_PAIRS, "pairs", remedy)
            sizes = np.full(len(labels), len(actions))
            chosen: Ints = np.tile(np.arange(len(actions)), len(labels))
        else:
            actions, sizes, chosen = self._ask_actions(labels)
        owners = np.repeat(np.arange(len(self.states), len(states)), sizes)
        pair_state = np.concatenate([self.pair_state, owners])
        pair_action = np.concatenate([self.pair_action, chosen])
        return Space(states, actions, pair_state, pair_action, self.closed, self.actions_at)

    def including(self, start: Mapping[Label, float] | None) -> "Space":
        """Where discovery begins: a space that is not closed gains the states of `start`."""
        return self if self.closed else self.extended(list(start or ()))

    def offered(self, state: Label) -> Sequence[Label]:
        """The actions of any state, met or not."""
        if self.actions_at is None:
            return self.actions
        return _listed(self.actions_at(state), f"actions({state!r})", allow_empty=True)

    def __reduce__(self) -> tuple[Any, ...]:
        # Workers rebuild the cached indexes faster than they could receive them.
        return Space, tuple(getattr(self, field.name) for field in fields(self))

    def _ask_actions(self, labels: Sequence[Label]) -> tuple[Sequence[Label], Ints, Ints]:
        numbers = dict(self.action_index)
        sizes, chosen = [], []
        for state in labels:
            offered = self.offered(state)
            sizes.append(len(offered))
            chosen += [numbers.setdefault(action, len(numbers)) for action in offered]
            require_within(len(chosen), MAX_PAIRS, "pairs", "offer fewer actions")
        actions: Sequence[Label] = list(numbers)
        pair_action = np.array(chosen, np.int64)
        if self.closed and set(actions) == set(range(len(actions))):
            # Column a of a (S, A) array must be action a, whichever action was met first.
            actions, pair_action = range(len(actions)), np.array(actions, np.int64)[pair_action]
        return actions, np.array(sizes), pair_action

    @property
    def n_states(self) -> int:
        return len(self.states)

    @property
    def n_pairs(self) -> int:
        return len(self.pair_state)

    @property
    def is_chain(self) -> bool:
        """Whether no state offers a choice."""
        return self.actions_at is None and len(self.actions) == 1

    @cached_property
    def first_pair(self) -> Ints:
        """Shape (S + 1,): state s owns the pairs from first_pair[s] to first_pair[s + 1]."""
        return pointer(self.pair_state, self.n_states)

    @cached_property
    def index(self) -> dict[Label, int]:
        return {state: number for number, state in enumerate(self.states)}

    @cached_property
    def action_index(self) -> dict[Label, int]:
        return {action: number for number, action in enumerate(self.actions)}

    @cached_property
    def pair_labels(self) -> tuple[NDArray[np.object_], NDArray[np.object_]]:
        """The state and the action of every pair."""
        states = np.fromiter(self.states, object, self.n_states)
        actions = np.fromiter(self.actions, object, len(self.actions))
        return states[self.pair_state], actions[self.pair_action]

    def pairs_of(self, state: int) -> dict[Label, int]:
        """The pair for each action of state number `state`."""
        pairs = range(self.first_pair[state], self.first_pair[state + 1])
        return {self.actions[self.pair_action[pair]]: pair for pair in pairs}

    def locate(self, state: Label, role: str = "state") -> int:
        """The number of the label `state`."""
        try:
            if isinstance(self.states, range) and isinstance(state, Integral):
                return self.states.index(int(state))
            return self.index[state]
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"The {role} {state!r} is not one of the states {preview(self.states)}."
            ) from None

    def describe(self, pair: int) -> str:
        state, action = self.states[self.pair_state[pair]], self.actions[self.pair_action[pair]]
        return f"state {state!r}" if action is None else f"state {state!r}, action {action!r}"

    def describe_outcome(self, successor: int) -> str:
        return "termination" if successor == END else f"next state {self.states[successor]!r}"

    def to_grid(self, per_pair: NDArray[Any], missing: float = np.nan) -> NDArray[Any]:
        """Shape (S, A), with `missing` where an action is not available."""
        grid = np.full((self.n_states, len(self.actions)), missing)
        grid[self.pair_state, self.pair_action] = per_pair
        return grid


def pointer(owners: Ints, size: int) -> Ints:
    """Where the run of each of `size` owners starts in the sorted array `owners`."""
    return np.concatenate([[0], np.cumsum(np.bincount(owners, minlength=size))])


def is_positional(labels: Sequence[Label]) -> bool:
    """Whether the labels are 0…n−1 in order, so that an array can be indexed by them."""
    positions = range(len(labels))
    return labels == positions or list(labels) == list(positions)


def preview(labels: Sequence[Label], most: int = 8) -> str:
    """The first few labels, for a message."""
    shown = ", ".join(repr(label) for label in labels[:most])
    return f"[{shown}]" if len(labels) <= most else f"[{shown}, … {len(labels):,} in all]"


def _actions_in(table: Mapping[Any, Labels], state: Label) -> Labels:
    try:
        return table[state]
    except KeyError:
        raise InputError(f"actions has no entry for state {state!r}; add one, or [].") from None


def _listed(labels: Any, name: str, *, allow_empty: bool = False) -> Sequence[Label]:
    if isinstance(labels, Integral):
        labels = range(int(labels))
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise InputError(f"{name} must be a count or a list of labels, not {labels!r}.")
    if isinstance(labels, range):
        size = max(0, -((labels.start - labels.stop) // labels.step))
        require_within(size, MAX_STATES, name, "use states=None, or merge those that behave alike")
    else:
        labels = labels.tolist() if isinstance(labels, np.ndarray) else _in_fixed_order(labels)
        try:
            repeated = [label for label, times in Counter(labels).items() if times > 1]
        except TypeError:
            raise InputError(f"{name} must be hashable: use tuples for lists and arrays.") from None
        if repeated:
            raise InputError(f"{name} lists {repeated[0]!r} twice; list each label once.")
    if not labels and not allow_empty:
        raise InputError(f"{name} is empty; give at least one.")
    listed: Sequence[Label] = labels
    return listed


def _in_fixed_order(labels: Iterable[Label]) -> list[Label]:
    # The order of a set of strings changes between processes, and one seed must give one result.
    if isinstance(labels, set | frozenset) and not all(isinstance(x, int) for x in labels):
        return sorted(labels, key=repr)
    return list(labels)
