"""From the texts on a command line or in a file to the source's own labels."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from bellcert._errors import InputError
from bellcert._report.labels import literal_of, texts_of
from bellcert._space import Space, preview
from bellcert._types import ALL, Label


class Matcher:
    """Finds the label that prints as a text, or equals what it spells: (1,2) finds (1, 2).

    If `labels` is not `complete`, any other text stands for what it spells.
    """

    def __init__(self, labels: Sequence[Label], kind: str, *, complete: bool = True) -> None:
        self._labels, self._kind, self._complete = labels, kind, complete
        self._by_text = dict(zip(map(_as_typed, texts_of(labels)), labels, strict=True))
        self._by_value = dict(zip(labels, labels, strict=True))

    def __call__(self, text: str) -> Label:
        if (typed := _as_typed(text)) in self._by_text:
            return self._by_text[typed]
        spelled = literal_of(text)
        if self._complete and spelled not in self._by_value:
            raise InputError(f"{text!r} is not one of the {self._kind} {preview(self._labels)}.")
        return self._by_value.get(spelled, spelled)


def _as_typed(text: str) -> str:
    """Texts that look the same: an accent may be one character or two, and cells are trimmed."""
    return unicodedata.normalize("NFC", text.strip())


def is_listed(space: Space) -> bool:
    """Whether all the states are known before the first draw."""
    return space.closed and bool(space.states)


def read_start(words: Sequence[str] | None, source: Any) -> Any:
    """The library's `start` for the words after --start."""
    if not words:
        return None
    if list(words) == ["all"]:
        return ALL
    space = source.space
    known = space.states or list(getattr(source, "start", None) or ())
    state = Matcher(known, "states", complete=is_listed(space))
    if len(words) == 1:
        return {state(words[0]): 1.0}
    return {state(text): p for text, p in numbers_by_name(words, "--start").items()}


def texts_by_name(words: Sequence[str], option: str, *, last_sign: bool = False) -> dict[str, str]:
    """The words NAME=VALUE as a mapping."""
    pairs: dict[str, str] = {}
    for word in words:
        name, sign, value = word.rpartition("=") if last_sign else word.partition("=")
        if not sign:
            raise InputError(f"{option} takes words such as name=value, not {word!r}.")
        if name in pairs:
            raise InputError(f"{option} gives {name!r} twice.")
        pairs[name] = value
    return pairs


def numbers_by_name(words: Sequence[str], option: str) -> dict[str, float]:
    """The words LABEL=NUMBER as a mapping. A label may itself hold the sign =."""
    pairs = texts_by_name(words, option, last_sign=True)
    try:
        return {name: float(value) for name, value in pairs.items()}
    except ValueError:
        raise InputError(f"{option} needs a number after each =, not {' '.join(words)}.") from None
