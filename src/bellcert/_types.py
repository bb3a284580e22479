"""Type names and constants that every stage shares."""

from collections.abc import Hashable, Sequence
from enum import Enum
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Label: TypeAlias = Hashable
Range: TypeAlias = tuple[float, float]
Seed: TypeAlias = int | Sequence[int] | np.random.SeedSequence | np.random.Generator | None


class Every(Enum):
    """The type of `ALL`."""

    ALL = "ALL"

    def __repr__(self) -> str:
        return "bellcert.ALL"


ALL: Final = Every.ALL
"""As `start`, asks for every state at once."""

END: Final = -1
"""The index that stands for the next state of a draw that terminated."""

UPPER: Final = 0
LOWER: Final = 1
SIGNS: Final = np.array([1.0, -1.0])
"""Bounds are kept as *ceilings*, an array of two rows with SIGNS[side]·x ≤ ceilings[side].

One piece of code then serves both sides, intersecting is a minimum, and the width is a sum.
"""

TINY: Final = 1e-100
"""Keeps a heuristic's denominator from zero. Its square and its inverse's are still floats."""
