"""What a finished record of draws offers: it can be read, but not stepped."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from bellcert._sources.declared import Declared
from bellcert._space import Space
from bellcert._tally import Tally
from bellcert._types import Bools, Floats, Ints


class Episodes(NamedTuple):
    """For each episode: its discounted reward so far, its steps, and whether it terminated."""

    total: Floats
    steps: Ints
    terminated: Bools


class Recorded(ABC):
    """Draws that have already been made.

    Attributes
    ----------
    space
        Closed only if the user declared the list of states complete. A state that is known to be
        terminal has no pairs.
    tally
        Every transition.
    visited
        Shape (S,): False for a state that is entered only on termination.
    first_states
        Shape (S,): how many episodes began in each state; None if episodes are not marked.
    start_doubted
        Whether `first_states` is None only because of what the draws showed.
    notes
        What every result from these draws should mention.
    """

    space: Space
    declared: Declared
    tally: Tally
    visited: Bools
    first_states: Ints | None = None
    start_doubted: bool = False
    notes: tuple[str, ...] = ()

    @abstractmethod
    def episodes(self, gamma: float, horizon: int | None) -> Episodes | None:
        """Every episode, cut at `horizon` steps; None if their returns cannot be formed."""

    @abstractmethod
    def markov_failure(self, *, by_action: bool) -> str | None:
        """A sentence on how the draws show that the states are not Markov, if they do.

        With `by_action` the question is about pairs; without, about the chain of states that the
        recorded behaviour produces.
        """
