"""Points out what is allowed in a log but is often a slip."""

import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import compress

import numpy as np

from bellcert._errors import InputError
from bellcert._logs.files import Sheet, plain_name
from bellcert._logs.labels import text_of
from bellcert._logs.log import Log
from bellcert._logs.rewards import Rule
from bellcert._space import preview
from bellcert._types import END, Label


def column_notes(
    sheet: Sheet, parts: Mapping[str, int], named: Collection[str], log: Log
) -> Iterator[str]:
    """`named` are the parts that the user has mapped or ignored."""
    ignored = {"", *map(plain_name, named)}
    unused = [
        name
        for position, name in enumerate(sheet.header)
        if position not in parts.values() and plain_name(name) not in ignored
    ]
    if unused:
        taken = [assumed for part, assumed in _assumptions(parts) if part not in (*parts, *named)]
        lead = f" As it is, {'; '.join(taken)}." if taken else ""
        yield f"The columns {preview(unused)} are not used; columns= can give them a part.{lead}"
    if "next_state" in parts and log.declared.terminates and END not in log.tally.successor:
        yield (
            "No step terminates. If episodes do end, say where with a terminated column or "
            "terminal_states=; if they never do, terminates=False narrows the bounds."
        )
    if "count" in parts and "reward" in parts and not log.declared.deterministic_rewards:
        yield "Every step that a row counts is taken to have paid exactly its reward, not a mean."


def _assumptions(parts: Collection[str]) -> Iterator[tuple[str, str]]:
    """What is taken for granted if the log lacks a part."""
    if "next_state" not in parts:
        yield "episode", "each row leads to the next, with no episode column"
    elif "episode" not in parts:
        yield "count", "each row is one step"
    if "next_state" not in parts or "episode" in parts:
        yield "time", "the order of the file is that of time"


def label_notes(log: Log, terminal_states: list[Label], rewards: Rule | None) -> Iterator[str]:
    for labels in (log.states, log.actions):
        if alike := _alike(labels):
            yield f"The labels {alike[0]!r} and {alike[1]!r} look alike, but are kept apart."
    texts = set(map(text_of, log.states))
    paid = list(rewards) if isinstance(rewards, Mapping) else []
    for option, named in (("terminal_states", terminal_states), ("rewards", paid)):
        if absent := [label for label in named if text_of(label) not in texts]:
            _refuse_misspelling(log, option, absent)
            yield f"{option}= names {preview(absent)}, which the log never enters."
    ending = list(compress(log.states, ~log.visited & (np.diff(log.space.first_pair) > 0)))
    if ending and log.space.closed:
        yield (
            f"The log enters {preview(ending)} only on termination. If that is always so, "
            "terminal_states= narrows the bounds."
        )


def _refuse_misspelling(log: Log, option: str, absent: list[Label]) -> None:
    """A state that was never entered may just be rare, unless it looks like one that was."""
    seen = {_looks(state): state for state in log.states}
    for label in absent:
        if log.space.closed or _looks(label) in seen:
            close = f"Write {seen[_looks(label)]!r}" if _looks(label) in seen else "Correct it"
            raise InputError(
                f"{option}= names {label!r}, which is not one of the states "
                f"{preview(log.states)}. {close}, or list it in states=."
            )


def _alike(labels: Sequence[Label]) -> tuple[Label, Label] | None:
    firsts: dict[str, Label] = {}
    for label in labels:
        if isinstance(label, str) and firsts.setdefault(_looks(label), label) != label:
            return firsts[_looks(label)], label
    return None


def _looks(label: Label) -> str:
    text = unicodedata.normalize("NFKC", text_of(label)).casefold().rstrip(".")
    return "".join(filter(str.isprintable, text))
