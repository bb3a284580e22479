"""The same certificates, fed by the user's own training loop."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

from bellcert._errors import InputError
from bellcert._offline import Observer
from bellcert._policy import Policy
from bellcert._result import Question, Result
from bellcert._setting import Setting, checked, returns_of
from bellcert._sources.declared import Declared
from bellcert._sources.feed import Feed
from bellcert._space import Actions, Labels, Space
from bellcert._start import start_distribution
from bellcert._types import Label

if TYPE_CHECKING:
    import gymnasium

_Env = TypeVar("_Env", bound="gymnasium.Env[Any, Any] | gymnasium.vector.VectorEnv[Any, Any, Any]")


class Monitor:
    """Certifies values from the transitions of a loop that you run, as often as you ask.

    Without a `policy` it bounds the optimum, however the actions are chosen. Every real
    transition must be given exactly once: no replays, and none left out. Each parameter means what
    it does for `Simulator`, `evaluate` or `optimize`.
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
        declared = Declared.of(reward_range, terminates, deterministic_rewards)
        returns = returns_of(question, declared, return_range)
        given, space = start_distribution(start), Space.of(states, actions)
        if not space.closed and given is None:
            raise InputError("With states=None, give start= a state or a distribution.")
        self._feed = Feed(space.including(given), declared)
        self._setting = Setting(question, returns, [] if optimizes else [policy], given)
        self._observer = Observer(self._setting, self._feed.space)

    def update(
        self, state: Any, action: Any, reward: Any, next_state: Any, terminated: Any
    ) -> None:
        """Record one transition, or arrays of them. A truncated episode has not terminated.

        A malformed call records nothing. A transition that contradicts what was declared raises
        an `AssumptionError`, and so does every later `result`.
        """
        self._feed.add(state, action, reward, next_state, terminated)

    def result(self) -> Result:
        """The bounds so far. Asking often costs nothing in confidence."""
        feed, observer = self._feed, self._observer
        feed.flush()
        self._setting.visited = ~feed.ends_only()
        observer.study.adopt(None)
        observer.study.widen(feed.space)
        observer.add(feed.unread)
        feed.mark_read()
        observer.check()
        return observer.result()

    def wrap(self, env: _Env) -> _Env:
        """`env`, single or vector, with every transition also given to this monitor."""
        from bellcert._sources.monitored import monitored

        return cast(_Env, monitored(env, self._feed.add))
