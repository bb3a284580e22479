"""Labels as JSON, for the files that must give them back exactly."""

import math
from typing import Any

import numpy as np

from bellcert._errors import InputError
from bellcert._types import Label


def label_to_json(label: Label) -> Any:
    """A JSON value for `label`. Tuples become lists, which no label can be.

    Named tuples and enumerations are refused, because they would come back as something else.
    """
    if isinstance(label, np.generic):
        label = label.item()
    if type(label) is tuple:
        return [label_to_json(part) for part in label]
    if label is None or type(label) in (str, int, bool):
        return label
    if type(label) is float and math.isfinite(label):
        return label
    raise InputError(
        f"The label {label!r} cannot be stored in a file. "
        "Use numbers, strings, None or plain tuples of them, not named tuples or enumerations."
    )


def label_from_json(value: Any) -> Label:
    """The label that `label_to_json` stored."""
    if isinstance(value, list):
        return tuple(label_from_json(part) for part in value)
    label: Label = value
    return label
