"""What every source offers to the rest of the package."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

from bellcert._result import Question
from bellcert._sources.declared import Declared
from bellcert._space import Space
from bellcert._tally import Tally
from bellcert._types import Floats, Ints, Label

Novel = dict[Label, int]
"""States that a block met outside its space, numbered on from the space's last."""


class Stepper(Protocol):
    """One step in labels: returns (next_state, reward, terminated).

    `terminated` is None when an environment truncates the episode without ending it.
    """

    def __call__(self, state: Any, action: Any, rng: np.random.Generator, /) -> Sequence[Any]: ...


class Source(ABC):
    """Something that can be stepped.

    Attributes
    ----------
    space
        Its states and actions; if the states are discovered, none are in it yet.
    start
        Its own start distribution, if that is known.
    return_range
        Sure bounds on the return from any state at any discount, if they are known.
    env
        The Gymnasium environment behind it, if there is one.
    vectorized
        Whether it steps whole arrays at once.
    trusted
        Whether the draws are Bellcert's own, which need no probing and no workers.
    """

    space: Space
    declared: Declared
    start: Mapping[Label, float] | None = None
    return_range: tuple[float, float] | None = None
    env: Any = None
    vectorized = False
    trusted = False

    def notes_on(self, question: Question) -> tuple[str, ...]:
        """What an answer to `question` from this source should mention."""
        return ()

    @abstractmethod
    def stepping(
        self, rng: np.random.Generator, horizon: int | None = None
    ) -> AbstractContextManager[Stepper]:
        """Single steps in labels, for the length of one block."""


class Episodic(Source):
    """A source that can only be reset and stepped on from where it is."""

    discrete: bool
    """Whether its observations and actions can serve as labels."""

    @abstractmethod
    def reset(self) -> Any:
        """Begin an episode, within `stepping`, and return its first observation."""


class Generative(Source):
    """A source that can be put in any state."""

    @abstractmethod
    def sample(
        self, space: Space, pairs: Ints, rng: np.random.Generator, novel: Novel
    ) -> tuple[Ints, Floats]:
        """One draw at each entry of `pairs`: next states (`END` on termination) and rewards."""

    def draw(
        self, space: Space, pairs: Ints, counts: Ints, rng: np.random.Generator, novel: Novel
    ) -> Tally:
        """The tally of counts[i] draws at pairs[i]."""
        repeated = np.repeat(pairs, counts)
        return Tally.of_rows(repeated, *self.sample(space, repeated, rng, novel))

    def support(self, space: Space, pairs: Ints, novel: Novel) -> Tally | None:
        """One cell for each declared outcome of `pairs`; None if no support is declared."""
        return None
