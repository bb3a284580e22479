"""Numbers the labels of a log as they are met, and matches those in options by their text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from bellcert._space import preview
from bellcert._types import Bools, Ints, Label

BLANK = -1
"""The code of an empty cell."""

_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,18})(\.0+)?")


def as_typed(text: str) -> str:
    """Without the padding, quotes and decomposed accents that saving a file can add."""
    text = unicodedata.normalize("NFC", text).strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def text_of(label: Any) -> str:
    """What identifies a label. 3.0 is 3, as pandas writes integers in a column with gaps."""
    text = as_typed(str(label))
    return whole[1] if (whole := _INTEGER.fullmatch(text)) else text


class Vocabulary:
    """The states or the actions of a log. A label's code is its rank by first appearance."""

    def __init__(self, option: str, declared: Sequence[Label] | None, typed: bool) -> None:
        self.closed = declared is not None
        self._option, self._typed = option, typed
        self._labels = list(declared or ())
        self._codes = {text_of(label): code for code, label in enumerate(self._labels)}

    def __len__(self) -> int:
        return len(self._labels)

    def find(self, label: Label) -> int | None:
        """The code of the label that is written like `label`."""
        return self._codes.get(text_of(label))

    def among(self, codes: Ints, labels: Iterable[Label]) -> Bools:
        """Which of `codes` stand for one of `labels`."""
        chosen = np.zeros(len(self) + 1, bool)  # the last entry is for BLANK
        chosen[[code for code in map(self.find, labels) if code is not None]] = True
        return chosen[codes] if chosen.any() else np.zeros(len(codes), bool)

    def arrange(self, used: Ints) -> tuple[list[Label], Ints]:
        """The final labels, and each code's place among them.

        They are those declared, or else those `used`, in an order that no order of rows changes.
        """
        if self.closed:
            return self._labels, np.append(np.arange(len(self)), BLANK)
        codes = np.flatnonzero(np.bincount(used))
        labels = [self._labels[code] for code in codes.tolist()]
        if not (self._typed and any(isinstance(label, str) for label in labels)):
            texts = list(map(text_of, labels))
            if all(map(_INTEGER.fullmatch, texts)):
                labels = list(map(int, texts))
        order = sorted(range(len(labels)), key=lambda i: _sort_key(labels[i]))
        place = np.full(len(self) + 1, BLANK)
        place[codes[order]] = np.arange(len(codes))
        return [labels[i] for i in order], place

    def code(self, value: Any) -> int:
        """The code of a cell's value. A new label gets the next."""
        label = as_typed(value) if isinstance(value, str) else _hashable(value)
        if label is None or label == "" or label != label:  # NaN differs from itself
            return BLANK
        code = self._codes.setdefault(text_of(label), len(self))
        if code == len(self):
            if self.closed:
                listed = preview(self._labels)
                raise ValueError(f"which is not in {self._option}={listed}. Add it there")
            self._labels.append(label)
        elif not self.closed:
            self._labels[code] = min(self._labels[code], label, key=str)
        return code


def _hashable(value: Any) -> Any:
    """Tuples, which frames hold as lists or structs, as tuples again."""
    if isinstance(value, dict):
        value = list(value.values())
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def _sort_key(label: Label) -> tuple[bool, Any]:
    return (False, label) if isinstance(label, Real) else (True, str(label))
