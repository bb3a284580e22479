"""The same certificates, fed by the user's own training loop."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

import numpy as np

from bellcert._errors import AssumptionError, InputError
from bellcert._offline import Observer
from bellcert._policy import Policy
from bellcert._result import Question, Result
from bellcert._setting import Setting, checked, returns_of
from bellcert._sources.declared import Declared
from bellcert._sources.outcomes import require_outcome
from bellcert._space import Actions, Labels, Space, is_positional, preview
from bellcert._start import start_distribution
from bellcert._tally import Tally
from bellcert._types import ALL, END, Label

if TYPE_CHECKING:
    import gymnasium

_Env = TypeVar("_Env", bound="gymnasium.Env[Any, Any] | gymnasium.vector.VectorEnv[Any, Any, Any]")
_BUFFER = 3 * 2**16


class Monitor:
    """Certifies values from the transitions of a loop that you run, as often as you ask.

    Without a `policy` it bounds the optimum, however the actions are chosen. Every real
    transition must be given exactly once: no replays, and none left out. The parameters are those
    of `Simulator`, `evaluate` and `optimize`.
    """

    def __init__(
        self,
        *,
        gamma: float,
        states: Labels | None,
        actions: Actions = None,
        reward_range: tuple[float, float] | None = None,
        start: Label | Mapping[Any, float] = None,
        policy: Policy = None,
        delta: float = 0.05,
        horizon: int | None = None,
        minimize: bool = False,
        epsilon: float | None = None,
        relative: float | None = None,
        policy_gap: float | None = None,
        threshold: float | None = None,
        target: Literal["value", "q"] = "value",
        return_range: tuple[float, float] | None = None,
        terminates: bool = True,
        deterministic_rewards: bool = False,
    ) -> None:
        optimizes = policy is None and actions is not None
        task: Literal["optimize", "evaluate"] = "optimize" if optimizes else "evaluate"
        request = (epsilon, relative, policy_gap if optimizes else None, threshold)
        question = checked(Question(task, gamma, delta, horizon, minimize, target, *request))
        self._declared = Declared.of(reward_range, terminates, deterministic_rewards)
        returns = returns_of(question, self._declared, return_range)
        given = None if start is None or start is ALL else start_distribution(start)
        space = Space.of(states, actions)
        if not space.closed and given is None:
            raise InputError("With states=None, give start= a state or a distribution.")
        self._space = space if space.closed else space.extended(list(given or ()))
        self._setting = Setting(question, returns, [] if optimizes else [policy], given)
        self._observer = Observer(self._setting, self._space)
        self._low, self._high = self._declared.reward_range
        self._rows: list[Any] = []
        self._pairs: dict[Any, dict[Any, int]] = {}
        self._numbers: dict[Any, int] = {}
        self._novel: list[Label] = []
        self._n_pairs = self._space.n_pairs
        self._ends: set[Any] = set()
        self._tally = self._unchecked = Tally.empty()

    def update(
        self, state: Any, action: Any, reward: Any, next_state: Any, terminated: Any
    ) -> None:
        """Record one transition, or arrays of them. A truncated episode has not terminated.

        A transition that is refused is not recorded, and neither is the rest of its array.
        """
        try:
            pair = self._pairs[state][action]
            if self._low <= reward <= self._high:
                if terminated:
                    self._ends.add(next_state)
                    self._rows += (pair, END, reward)
                else:
                    self._rows += (pair, self._numbers[next_state], reward)
                if len(self._rows) >= _BUFFER:
                    self._flush()
                return
        except (KeyError, TypeError, ValueError) as error:
            if isinstance(error, InputError):
                raise
        if np.ndim(reward) == 0:
            self._rows += self._row(state, action, reward, next_state, terminated)
        else:
            self._update_many(state, action, reward, next_state, terminated)

    def result(self) -> Result:
        """The bounds so far. Asking often costs nothing in confidence."""
        self._flush()
        space, observer = self._space, self._observer
        entered = np.zeros(space.n_states, bool)
        entered[space.pair_state[self._tally.pair]] = True
        entered[self._tally.successor[self._tally.successor != END]] = True
        self._setting.visited = entered | ~np.isin(
            np.arange(space.n_states), [space.index.get(state, END) for state in self._ends]
        )
        observer.study.adopt(None)
        observer.study.widen(space)
        observer.add(self._unchecked)
        self._unchecked = Tally.empty()
        observer.check()
        return replace(observer.result(), history=tuple(observer.history))

    def wrap(self, env: _Env) -> _Env:
        """`env`, single or vector, with every transition also given to this monitor."""
        from bellcert._sources.monitored import monitored

        return cast(_Env, monitored(env, self.update))

    def _row(
        self, state: Any, action: Any, reward: Any, after: Any, ended: Any
    ) -> tuple[int, int, float]:
        """The slow path, which meets new labels and says what is wrong with bad ones."""
        state, action, reward, after, ended = (
            x.item() if isinstance(x, np.ndarray) and x.ndim == 0 else x
            for x in (state, action, reward, after, ended)
        )
        where = f"state {state!r}, action {action!r}"
        require_outcome((after, reward, ended), where)
        require_outcome((state, reward, ended), where)
        if not self._low <= reward <= self._high:
            raise AssumptionError(
                f"A draw at {where} gave reward {reward}, outside "
                f"reward_range=({self._low!r}, {self._high!r}). Widen the range."
            )
        self._meet(state, "state")
        if isinstance(action, list | np.ndarray) or action not in self._pairs[state]:
            raise InputError(
                f"State {state!r} has the actions {preview(list(self._pairs[state]))}, not {action!r}."
            )
        if ended:
            self._ends.add(after)
        return self._pairs[state][action], END if ended else self._meet(after, "next state"), reward

    def _meet(self, state: Label, role: str) -> int:
        space = self._space
        if state in self._numbers:
            return self._numbers[state]
        if space.closed or state in space.index:
            number = space.locate(state, role)
            self._pairs[state] = space.pairs_of(number)
        else:
            number = space.n_states + len(self._novel)
            self._pairs[state] = {a: z for z, a in enumerate(space.offered(state), self._n_pairs)}
            self._novel.append(state)
            self._n_pairs += len(self._pairs[state])
        self._numbers[state] = number
        return number

    def _update_many(self, state: Any, action: Any, reward: Any, after: Any, ended: Any) -> None:
        size = len(reward)
        given = (state, [None] * size if action is None else action, reward, after, ended)
        if any(not hasattr(column, "__len__") or len(column) != size for column in given):
            raise InputError(f"update got {size} rewards, so its other arguments need that length.")
        if size >= 64 and (tally := self._tally_arrays(*map(np.asarray, given))) is not None:
            self._take(tally)
            return
        columns = (
            column.tolist() if isinstance(column, np.ndarray) else column for column in given
        )
        rows = [self._row(*row) for row in zip(*columns, strict=True)]
        self._rows += [part for row in rows for part in row]
        if len(self._rows) >= _BUFFER:
            self._flush()

    def _tally_arrays(self, *columns: Any) -> Tally | None:
        """The fast path for labels 0…n−1. None leaves anything else to the slow one."""
        space, (state, action, reward, after, ended) = self._space, columns
        plain = (
            space.closed
            and space.actions_at is None
            and is_positional(space.states)
            and is_positional(space.actions)
        )
        if (
            not plain
            or any(c.ndim != 1 for c in columns)
            or any(c.dtype.kind not in "iu" for c in (state, action, after))
        ):
            return None
        limits = ((state, space.n_states), (action, len(space.actions)), (after, space.n_states))
        if ended.dtype != bool or any(c.min() < 0 or c.max() >= limit for c, limit in limits):
            return None
        self._ends.update(np.unique(after[ended]).tolist())
        successors = np.where(ended, np.int64(END), after.astype(np.int64))
        return Tally.of_rows(space.first_pair[state] + action.astype(np.int64), successors, reward)

    def _flush(self) -> None:
        self._space, self._novel = self._space.extended(self._novel), []
        pairs, successors = (np.array(self._rows[part::3], np.int64) for part in (0, 1))
        self._take(Tally.of_rows(pairs, successors, np.array(self._rows[2::3], float)))
        self._rows = []

    def _take(self, draws: Tally) -> None:
        tally = Tally.merge([self._tally, draws])
        self._declared.check(self._space, tally)
        self._tally, self._unchecked = tally, Tally.merge([self._unchecked, draws])
