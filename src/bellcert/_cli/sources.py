"""From the SOURCE argument and its options to something that can be asked a question."""

import ast
import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any

import bellcert
from bellcert._cli.matching import Matcher, numbers_by_name, texts_by_name
from bellcert._cli.options import LogOptions, flag
from bellcert._cli.user_code import existing, load_object, names_code, split_name
from bellcert._errors import InputError
from bellcert._report.labels import literal_of
from bellcert._sources.recorded import Recorded
from bellcert._sources.source import Source

_ENVIRONMENT, _CODE, _MODEL, _LOG = "an environment", "a Python file", "a model", "a log"
_OPTIONS: dict[str, Collection[str]] = {
    _ENVIRONMENT: ("reward_range", "access", "make"),
    _CODE: ("make",),
    _MODEL: ("reward_range", "deterministic_rewards", "known_support"),
    _LOG: ("reward_range", "deterministic_rewards", *vars(LogOptions())),
}


def options_for(text: str) -> Collection[str]:
    """The options that stand for the keywords of the source that `text` names."""
    return (*_OPTIONS[_kind(text)], "encoding")


def open_source(text: str, options: dict[str, Any]) -> Source | Recorded:
    """The source that `text` names. An option that would have no effect on it is refused."""
    kind, options = _kind(text), dict(options)
    if kind == _LOG:
        return _open_log(text, _applicable(options, kind))
    options.pop("encoding", None)  # it is also that of policy files
    if kind == _MODEL:
        return bellcert.Model.load(existing(split_name(text)[0])).simulator(
            **_applicable(options, kind)
        )
    make = {n: _argument(v) for n, v in texts_by_name(options.pop("make", ()), "--make").items()}
    if kind == _ENVIRONMENT:
        return bellcert.from_gymnasium(text, **_applicable(options, kind) | make)
    return _as_source(_build(text, make), text, options)


def names_environment(text: str) -> bool:
    return _kind(text) == _ENVIRONMENT


def _kind(text: str) -> str:
    path = split_name(text)[0]
    if names_code(text):
        return _CODE
    if path.suffix.lower() == ".npz":
        return _MODEL
    holds_log = path.is_file() or any(path.rglob("*.parquet"))
    # The only dots in a Gymnasium id are in an optional "package.module:" before it.
    return _LOG if holds_log or "." in path.name.rpartition(":")[2] else _ENVIRONMENT


def _applicable(options: dict[str, Any], kind: str) -> dict[str, Any]:
    for name in options:
        if name not in _OPTIONS[kind]:
            remedy = "Declare it in the file instead." if kind == _CODE else "Leave it out."
            raise InputError(f"{flag(name)} does not apply to {kind}. {remedy}")
    return options


def _argument(text: str) -> Any:
    try:
        # The text "false" would count as true.
        return ast.literal_eval(text.title() if text.lower() in ("true", "false") else text)
    except (SyntaxError, ValueError):
        return text


def _build(text: str, make: dict[str, Any]) -> Any:
    """The object that file.py:name is or, if it is a function or a class, that it returns."""
    found = load_object(text)
    if not callable(found):
        if make:
            raise InputError(f"--make needs a function, and {text} is already made.")
        return found
    try:
        inspect.signature(found).bind(**make)
    except TypeError as error:
        raise InputError(
            f"{text} cannot be called to make a source: {error}. Give its arguments with --make; "
            "or, if it is a step function, wrap it in bellcert.Simulator and name that."
        ) from None
    return found(**make)


def _as_source(found: Any, text: str, options: dict[str, Any]) -> Source | Recorded:
    if isinstance(found, Source | Recorded):
        _applicable(options, _CODE)
        return found
    if isinstance(found, bellcert.Model):
        return found.simulator(**_applicable(options, _MODEL))
    import gymnasium

    if isinstance(found, gymnasium.Env):
        return bellcert.from_gymnasium(found, **_applicable(options, _ENVIRONMENT))
    raise InputError(
        f"{text} is {found!r:.80}; it must be a Simulator, a Model, a log, a Gymnasium "
        "environment, or a function that returns one."
    )


def _open_log(text: str, options: dict[str, Any]) -> Recorded:
    path = split_name(text)[0]
    if "columns" in options:
        columns = texts_by_name(options["columns"], "--columns")
        options["columns"] = {ours: theirs or None for ours, theirs in columns.items()}
    for name in ("states", "actions"):
        if len(labels := options.get(name, ())) == 1 and labels[0].isdecimal():
            options[name] = int(labels[0])
    by_action = numbers_by_name(options.pop("action_rewards", ()), "--action-rewards")
    if by_action and "rewards" in options:
        raise InputError(
            "Give --rewards or --action-rewards; for both, use --rewards file.py:name."
        )
    if by_action:
        paid = {literal_of(action): reward for action, reward in by_action.items()}
        options["rewards"] = lambda state, action, next_state: paid.get(literal_of(str(action)), 0)
        options.setdefault("reward_range", (min(0, *paid.values()), max(0, *paid.values())))
    elif "rewards" in options:
        options["rewards"] = _rewards(options["rewards"])
    log: Recorded = bellcert.read_log(path, **options)
    for action in by_action:  # a misspelt action would silently pay nothing
        Matcher(log.space.actions, "log's actions")(action)
    return log


def _rewards(words: Sequence[str]) -> dict[str, float] | Callable[..., float]:
    if len(words) == 1 and names_code(words[0]):
        function: Callable[..., float] = load_object(words[0])
        return function
    return numbers_by_name(words, "--rewards")
