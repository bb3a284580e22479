"""Start distributions in the forms that users give."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bellcert._arguments import PROBABILITY_TOLERANCE, number
from bellcert._errors import InputError
from bellcert._space import Space
from bellcert._types import ALL, Floats, Label


def start_distribution(start: Any) -> dict[Label, float] | None:
    """A label or a mapping from label to probability, as a mapping with no zeros."""
    if start is None or start is ALL:
        return None
    if not isinstance(start, Mapping):
        try:
            return {start: 1.0}
        except TypeError:
            raise InputError(
                "start must be a state or a mapping from state to probability, "
                f"not {start!r:.200}. For an array p of probabilities, pass dict(enumerate(p))."
            ) from None
    weights = {s: number(p, f"The start probability of {s!r}", 0) for s, p in start.items()}
    total = sum(weights.values())
    if abs(total - 1) > PROBABILITY_TOLERANCE:
        raise InputError(f"The start probabilities sum to {total:.9g}; make them sum to 1.")
    return {state: weight / total for state, weight in weights.items() if weight > 0}


def start_vector(space: Space, start: Mapping[Label, float]) -> Floats:
    """The distribution as one probability for each state of `space`."""
    vector = np.zeros(space.n_states)
    vector[[space.locate(state, "start") for state in start]] = list(start.values())
    return vector
