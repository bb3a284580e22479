"""Tallies the transitions that the user's own loop hands over, singly or in arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from bellcert._errors import AssumptionError, InputError
from bellcert._sources.declared import Declared
from bellcert._sources.outcomes import fault_in, number_stranger
from bellcert._sources.source import Novel
from bellcert._space import Space, is_positional, preview
from bellcert._tally import Tally
from bellcert._types import END, Bools, Label

_BUFFER = 3 * 2**16
_LEAST_ARRAY = 64  # below this, a Python loop beats NumPy


class Feed:
    """After `flush`, `space` holds every state met, and `unread` the draws since `mark_read`."""

    def __init__(self, space: Space, declared: Declared) -> None:
        self.space, self._declared = space, declared
        self.unread = self._tally = Tally.empty()
        self._low, self._high = declared.reward_range
        self._rows: list[Any] = []  # pair, successor, reward, pair, …
        self._numbers: dict[Any, int] = {}
        self._pairs: dict[Any, dict[Any, int]] = {}
        self._novel, self._n_pairs = Novel(), space.n_pairs
        self._ends: set[Any] = set()
        self._refutation: AssumptionError | None = None
        shared = space.closed and space.actions_at is None
        self._positional = shared and is_positional(space.states) and is_positional(space.actions)

    def add(self, state: Any, action: Any, reward: Any, after: Any, ended: Any) -> None:
        """The fast path: one ordinary transition between states that were met before."""
        try:
            if not ended and ended is not None:
                row = (self._pairs[state][action], self._numbers[after], float(reward))
            elif ended == 1 and after in self._ends:
                row = (self._pairs[state][action], END, float(reward))
            else:
                row = None
        except (KeyError, TypeError, ValueError):
            row = None
        if row and self._low <= row[2] <= self._high:
            self._rows += row
        else:
            with self._remembering_refutation():
                self._add_carefully(state, action, reward, after, ended)
        if len(self._rows) >= _BUFFER:
            self.flush()

    def flush(self) -> None:
        if self._refutation is not None:
            raise self._refutation.with_traceback(None)
        self.space, self._novel = self.space.extended(list(self._novel)), Novel()
        rows, self._rows = np.array(self._rows, float).reshape(-1, 3), []
        draws = Tally.of_rows(rows[:, 0].astype(np.int64), rows[:, 1].astype(np.int64), rows[:, 2])
        self._tally, self.unread = (Tally.merge([old, draws]) for old in (self._tally, self.unread))
        with self._remembering_refutation():
            self._declared.check(self.space, self._tally)

    def mark_read(self) -> None:
        self.unread = Tally.empty()

    def ends_only(self) -> Bools:
        """The states that have been entered on termination, and in no other way."""
        space, tally = self.space, self._tally
        ends = np.zeros(space.n_states, bool)
        ends[[space.index[state] for state in self._ends if state in space.index]] = True
        ends[space.pair_state[tally.pair]] = False
        ends[tally.successor[tally.successor != END]] = False
        return ends

    @contextmanager
    def _remembering_refutation(self) -> Iterator[None]:
        """Going on without the draws that broke a declaration would bias all the others."""
        try:
            yield
        except AssumptionError as error:
            self._refutation = error
            raise

    def _add_carefully(self, state: Any, action: Any, reward: Any, after: Any, ended: Any) -> None:
        if np.ndim(reward) == 0:
            self._rows += self._row(state, action, reward, after, ended)
            return
        size = len(reward)
        columns = (state, [None] * size if action is None else action, reward, after, ended)
        if any(not hasattr(column, "__len__") or len(column) != size for column in columns):
            raise InputError(f"update got {size} rewards, so its other arguments need that length.")
        if size >= _LEAST_ARRAY and self._positional and self._are_plain(*columns):
            self._add_arrays(*columns)
            return
        lists = (c.tolist() if isinstance(c, np.ndarray) else c for c in columns)
        self._rows += [part for row in zip(*lists, strict=True) for part in self._row(*row)]

    def _row(self, *given: Any) -> tuple[int, int, float]:
        """One transition in numbers. It meets new labels, and says what is wrong with bad ones."""
        state, action, reward, after, ended = (
            x.item() if isinstance(x, np.ndarray) and x.ndim == 0 else x for x in given
        )
        where = f"state {state!r}, action {action!r}"
        if fault := fault_in((after, reward, ended)) or fault_in((state, reward, ended)):
            raise InputError(f"update got {given!r:.200}; {fault}.")
        if self.space.closed:
            self.space.locate(state)
        self._meet(state, where)
        if fault_in((action, reward, ended)) or action not in self._pairs[state]:
            actions = preview(list(self._pairs[state]))
            raise InputError(f"State {state!r} has the actions {actions}, not {action!r}.")
        self._declared.check_reward(float(reward), where)
        if ended:
            self._ends.add(after)
        return self._pairs[state][action], END if ended else self._meet(after, where), float(reward)

    def _meet(self, state: Label, where: str) -> int:
        space = self.space
        if state in self._numbers:
            return self._numbers[state]
        if state in space.index:
            number = space.index[state]
            self._pairs[state] = space.pairs_of(number)
        else:
            actions = () if space.closed else space.offered(state)
            number = number_stranger(space, state, self._novel, lambda: where)
            self._pairs[state] = {action: z for z, action in enumerate(actions, self._n_pairs)}
            self._n_pairs += len(actions)
        self._numbers[state] = number
        return number

    def _are_plain(self, *columns: Any) -> bool:
        """Whether these are arrays in which nothing is amiss; `_row` explains whatever is."""
        if not all(isinstance(column, np.ndarray) and column.ndim == 1 for column in columns):
            return False
        state, action, reward, after, ended = columns
        last_state, last_action = self.space.n_states - 1, len(self.space.actions) - 1
        return ended.dtype == bool and all(
            column.dtype.kind in kinds and low <= float(column.min()) <= float(column.max()) <= high
            for column, kinds, low, high in (
                (state, "iu", 0, last_state),
                (action, "iu", 0, last_action),
                (after, "iu", 0, last_state),
                (reward, "biuf", self._low, self._high),
            )
        )

    def _add_arrays(self, *columns: Any) -> None:
        state, action, reward, after, ended = columns
        self._ends.update(after[ended].tolist())
        pairs, successors = (
            self.space.first_pair[state] + action,
            np.where(ended, float(END), after),
        )
        self._rows += np.column_stack([pairs, successors, reward]).ravel().tolist()
