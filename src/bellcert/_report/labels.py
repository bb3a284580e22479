"""Labels as text, and back: what is written here is what the command line reads."""

import ast
import re
from collections.abc import Iterable

import numpy as np

from bellcert._types import Label

# A spreadsheet runs a cell that starts like this, unless it is a plain number. Leading quotes
# count as well, so that adding one can be undone.
_FORMULA = re.compile(r"(?![+-]?\d*\.?\d+\Z)'*[=+\-@\t\r]")


def plain(label: Label) -> Label:
    """`label` with Python's own numbers in place of NumPy's, which print differently."""
    if type(label) is tuple:
        return tuple(map(plain, label))
    return label.item() if isinstance(label, np.generic) else label


def text_of(label: Label) -> str:
    return str(plain(label))


def texts_of(labels: Iterable[Label]) -> list[str]:
    """A text for each of the distinct `labels`; strings are quoted if 1 and "1" both occur."""
    plains = [plain(label) for label in labels]
    texts = list(map(str, plains))
    return texts if len(set(texts)) == len(texts) else list(map(repr, plains))


def literal_of(text: str) -> Label:
    """The number or tuple that `text` spells in Python, or else the text itself."""
    try:
        label: Label = ast.literal_eval(text)
        hash(label)
    except (SyntaxError, TypeError, ValueError):
        return text
    return label


def escape_formula(text: str) -> str:
    """`text` as a cell that a spreadsheet shows and does not run."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell
