"""The three questions: evaluate, optimize and compare."""

import os
import time
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from bellcert._arguments import number, whole_number
from bellcert._errors import InputError
from bellcert._offline import answer_from_record
from bellcert._policy import Policy, by_label
from bellcert._report.progress import progress_bar
from bellcert._result import Question, Result
from bellcert._run.checkpoint import Checkpoint
from bellcert._run.loop import Limits, Run
from bellcert._run.opening import Opening
from bellcert._run.workers import Workers
from bellcert._setting import Setting, checked, returns_of
from bellcert._sources.model import Model
from bellcert._sources.recorded import Recorded
from bellcert._sources.source import Episodic, Source
from bellcert._start import start_distribution
from bellcert._stopping import has_request
from bellcert._types import ALL, Label, Seed

AnySource: TypeAlias = Source | Model | Recorded
Start: TypeAlias = Label | Mapping[Any, float]
Path: TypeAlias = str | os.PathLike[str]


class _Running(NamedTuple):
    """The keywords about how to draw, as the user gave them."""

    max_samples: float | None
    max_seconds: float | None
    workers: int | None
    executor: Any
    checkpoint: Path | None
    rng: Seed
    progress: bool | None


def evaluate(
    source: AnySource,
    policy: Policy = None,
    *,
    gamma: float,
    horizon: int | None = None,
    epsilon: float | None = None,
    relative: float | None = None,
    threshold: float | None = None,
    delta: float = 0.05,
    start: Start = None,
    target: Literal["value", "q"] = "value",
    return_range: tuple[float, float] | None = None,
    max_samples: float | None = None,
    max_seconds: float | None = None,
    rng: Seed = None,
    progress: bool | None = None,
    workers: int | None = None,
    executor: Any = None,
    checkpoint: Path | None = None,
) -> Result:
    """The value of a policy, with proved bounds. Sampling stops once they are narrow enough.

    Parameters
    ----------
    source
        A `Simulator`, a `Model`, or what `from_gymnasium` or `read_log` returns.
    policy
        A sequence of actions, an (S, A) array of probabilities, or a mapping or function from a
        state to an action or to `{action: probability}`. With a horizon, also a list of one
        mapping for each step. None evaluates a chain, or the behaviour recorded in a log.
    gamma, horizon
        The discount, from 0 to 1, and the number of steps that count (all, if None).
    epsilon, relative
        Stop when the error is at most `epsilon`, and at most `relative` times the value.
    threshold
        Also stop once the start's interval lies on one side of this number.
    delta
        All the bounds of the run hold together, at every check, with probability 1 − delta.
    start
        The target: a state, a mapping from state to probability, or `ALL` for every state. By
        default the source's own start, if it has one, and otherwise `ALL`.
    target
        "q" asks for the same accuracy on every action value as well.
    return_range
        Sure bounds on the discounted return from any state onwards.
    max_samples, max_seconds
        Budgets. Running out, like Ctrl-C, returns valid but wider bounds.
    rng
        A seed or a NumPy generator. One seed gives one result, whatever the workers.
    progress
        Whether to show a progress bar; by default on terminals and in notebooks.
    workers, executor
        A number of local processes, or a `concurrent.futures.Executor` or Dask `Client`.
    checkpoint
        A file to save the run to, and to resume it from if it exists.
    """
    request = (epsilon, relative, None, threshold)
    question = Question("evaluate", gamma, delta, horizon, False, target, *request)
    running = _Running(max_samples, max_seconds, workers, executor, checkpoint, rng, progress)
    return _answer(source, question, [policy], start, return_range, running)


def optimize(
    source: AnySource,
    *,
    gamma: float,
    horizon: int | None = None,
    minimize: bool = False,
    epsilon: float | None = None,
    relative: float | None = None,
    policy_gap: float | None = None,
    threshold: float | None = None,
    delta: float = 0.05,
    start: Start = None,
    target: Literal["value", "q"] = "value",
    return_range: tuple[float, float] | None = None,
    max_samples: float | None = None,
    max_seconds: float | None = None,
    rng: Seed = None,
    progress: bool | None = None,
    workers: int | None = None,
    executor: Any = None,
    checkpoint: Path | None = None,
) -> Result:
    """The optimal value with proved bounds, and a policy with a proved bound on what it loses.

    Parameters
    ----------
    minimize
        Treat rewards as costs.
    policy_gap
        Go on until the policy loses at most this much. It is 2·epsilon unless given; `math.inf`
        waives it, and 0 asks for the exact optimum.

    The other parameters are those of `evaluate`.
    """
    request = (epsilon, relative, policy_gap, threshold)
    question = Question("optimize", gamma, delta, horizon, minimize, target, *request)
    running = _Running(max_samples, max_seconds, workers, executor, checkpoint, rng, progress)
    return _answer(source, question, [], start, return_range, running)


def compare(
    source: AnySource,
    policy_a: Policy,
    policy_b: Policy,
    *,
    gamma: float,
    horizon: int | None = None,
    epsilon: float | None = None,
    relative: float | None = None,
    threshold: float | None = 0.0,
    delta: float = 0.05,
    start: Start = None,
    return_range: tuple[float, float] | None = None,
    max_samples: float | None = None,
    max_seconds: float | None = None,
    rng: Seed = None,
    progress: bool | None = None,
    workers: int | None = None,
    executor: Any = None,
    checkpoint: Path | None = None,
) -> Result:
    """An interval for value(policy_a) − value(policy_b), in the result's `start`.

    It stops once the interval lies on one side of `threshold`; None goes on to `epsilon`. Equal
    policies never separate, so a simulator also needs `epsilon` or a budget. The parameters are
    those of `evaluate`.
    """
    if not isinstance(source, Recorded) and (epsilon, max_samples, max_seconds) == (None,) * 3:
        raise InputError(
            "Equal policies never separate, so compare needs epsilon=, max_samples= or "
            "max_seconds=."
        )
    request = (epsilon, relative, None, threshold)
    question = Question("compare", gamma, delta, horizon, False, "value", *request)
    running = _Running(max_samples, max_seconds, workers, executor, checkpoint, rng, progress)
    return _answer(source, question, [policy_a, policy_b], start, return_range, running)


def _answer(
    source: AnySource,
    question: Question,
    policies: Sequence[Policy],
    start: Start,
    return_range: Any,
    running: _Running,
) -> Result:
    began, question = time.monotonic(), checked(question)
    if isinstance(source, Recorded):
        _require_no_drawing(running)
        returns = returns_of(question, source.declared, return_range)
        from_resets = start is None and source.first_states is not None
        setting = Setting(question, returns, policies, start_distribution(start), from_resets)
        return answer_from_record(source, setting)
    source = source.simulator() if isinstance(source, Model) else source
    if not isinstance(source, Source):
        raise InputError(
            f"{source!r:.100} is not a source. Use Simulator, Model, from_gymnasium or read_log."
        )
    setting = _setting(source, question, policies, start, return_range)
    limits = _limits(question, running, began)
    workers = Workers(running.workers, running.executor)
    checkpoint = None if running.checkpoint is None else Checkpoint(running.checkpoint)
    opening = Opening(
        source,
        setting,
        running.rng,
        checkpoint,
        parallel=workers.parallel,
        max_samples=limits.max_samples,
    )
    with progress_bar(running.progress) as show:
        return Run(opening, limits, workers, show).finish()


def _require_no_drawing(running: _Running) -> None:
    for name in ("max_samples", "max_seconds", "workers", "executor", "checkpoint"):
        if getattr(running, name) is not None:
            raise InputError(
                f"A log is read whole and nothing is drawn from it, so {name}= does not apply. "
                "Leave it out."
            )


def _setting(
    source: Source, question: Question, policies: Sequence[Policy], start: Start, return_range: Any
) -> Setting:
    returns = returns_of(question, source.declared, return_range, source.return_range)
    target = source.start if start is None else start_distribution(start)
    if isinstance(source, Episodic):
        _require_playable(source, question, start is not ALL and target == source.start)
        policies = [by_label(policy, source.space, question.horizon) for policy in policies]
        return Setting(question, returns, policies, target, target is None, bool(policies))
    if not source.space.closed and (target is None or question.target == "q"):
        raise InputError(
            "With states=None the states are discovered from the start, so only its value can be "
            "certified. Give start= a state or a distribution, and leave target= out."
        )
    return Setting(question, returns, policies, target)


def _require_playable(source: Episodic, question: Question, from_own_start: bool) -> None:
    if not from_own_start or question.target == "q":
        raise InputError(
            "This environment can only be reset, so only the value of its own start can be "
            "certified. Leave start= and target= out, or give from_gymnasium a set_state=."
        )
    if question.task == "optimize" and not source.discrete:
        raise InputError(
            "optimize needs Discrete actions and discrete observations (Discrete, MultiDiscrete "
            "or tuples of them). A policy given as a function can be evaluated on any environment."
        )


def _limits(question: Question, running: _Running, began: float) -> Limits:
    samples, seconds = running.max_samples, running.max_seconds
    if not has_request(question) and samples is None and seconds is None:
        raise InputError(
            "Say when to stop: give epsilon=, relative=, threshold=, max_samples= or max_seconds=."
        )
    return Limits(
        None if samples is None else whole_number(samples, "max_samples"),
        None if seconds is None else number(seconds, "max_seconds", 0, strict=True),
        began,
    )
