"""What a batch asks of a source, and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np

from bellcert._certificates.ledger import Stakes
from bellcert._space import Space
from bellcert._tally import Tally
from bellcert._types import Floats, Ints, Label


@dataclass(frozen=True, eq=False)
class Draws:
    """counts[i] draws at pairs[i], with the bets on them for each of the study's ledgers."""

    pairs: Ints
    counts: Ints
    stakes: Sequence[Stakes | None] = ()

    @property
    def steps(self) -> int:
        return int(self.counts.sum())


@dataclass(frozen=True, eq=False)
class Play:
    """Episodes from the start, for about `steps` steps in all and never more than `limit`.

    Attributes
    ----------
    length, typical
        The number of steps at which an episode is cut, and a guess at the mean number.
    behaviour
        Shape (1, D) or (horizon, D): the probabilities of the pairs known so far. None runs the
        user's policy at every step and records no transitions.
    elsewhere
        How to act in a state that `behaviour` does not cover.
    analysis, stake
        Whose policy this is, and its bets on the returns for each side; None when exploring.
    baseline
        Shape (S,), with mean 0 at the start: subtracted from each return to lower its variance.
    """

    steps: int
    limit: int
    length: int
    typical: float
    behaviour: Floats | None
    elsewhere: Literal["policy", "first", "uniform"]
    analysis: int
    stake: Floats | None = None
    baseline: Floats | None = None


Job: TypeAlias = Draws | Play


@dataclass(frozen=True, eq=False)
class Harvest:
    """The outcome of some blocks of one job.

    Attributes
    ----------
    tally
        The transitions, numbered as in the batch's space extended by the states `novel`.
    resets
        The first states of recorded episodes, as the outcomes of pair 0.
    scores
        The ceilings of the episodes' returns: pair 0 for the upper side and 1 for the lower.
    cut, truncated
        How many episodes stopped before they ended, and how many of those the environment stopped.
    blocks
        How many blocks it holds.
    """

    steps: int
    tally: Tally
    novel: Sequence[Label] = ()
    resets: Tally = field(default_factory=Tally.empty)
    scores: Tally = field(default_factory=Tally.empty)
    cut: int = 0
    truncated: int = 0
    blocks: int = 1


def combine(space: Space, parts: Sequence[Harvest]) -> Harvest:
    """All of `parts` as one, in their order. Each was drawn in `space`."""
    novel = list(dict.fromkeys(label for part in parts for label in part.novel))
    wider = space.extended(novel)
    parts = [renumber(part, space, wider) for part in parts]
    return Harvest(
        sum(part.steps for part in parts),
        Tally.merge([part.tally for part in parts]),
        novel,
        Tally.merge([part.resets for part in parts]),
        Tally.merge([part.scores for part in parts]),
        sum(part.cut for part in parts),
        sum(part.truncated for part in parts),
        sum(part.blocks for part in parts),
    )


def renumber(part: Harvest, space: Space, wider: Space) -> Harvest:
    """`part`, drawn in `space`, in the numbers of a `wider` space that holds its novel states."""
    if not part.novel:
        return part
    states = np.array([wider.index[label] for label in part.novel])
    pairs = np.concatenate([np.arange(*wider.first_pair[[s, s + 1]]) for s in states])

    def moved(numbers: Ints, known: int, targets: Ints) -> Ints:
        numbers = numbers.copy()
        numbers[numbers >= known] = targets[numbers[numbers >= known] - known]
        return numbers

    tally, resets = part.tally, part.resets
    tally = tally.renumbered(
        moved(tally.pair, space.n_pairs, pairs), moved(tally.successor, space.n_states, states)
    )
    resets = resets.renumbered(resets.pair, moved(resets.successor, space.n_states, states))
    return replace(part, tally=tally, novel=(), resets=resets)
