"""The only memory of the draws: a few numbers for each distinct (pair, outcome) cell."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellcert._compiled import kernel
from bellcert._errors import MAX_CELLS, require_within
from bellcert._moments import Moments
from bellcert._types import Bools, Floats, Ints

_OUTCOME_BITS = 32
_OUTCOME_MASK = (1 << _OUTCOME_BITS) - 1


@dataclass(frozen=True, eq=False)
class Tally:
    """Cells in order of `key`, which packs the pair and the next state (or `END`).

    Attributes
    ----------
    count
        Draws that fell in the cell.
    mean, squares, low, high
        The mean of their rewards, the sum of squared deviations from it, and their extremes.
    residue
        What rounding took from `mean`. Without it, many small merges into a large mean would drift.
    """

    key: Ints
    count: Ints
    mean: Floats
    squares: Floats
    low: Floats
    high: Floats
    residue: Floats

    @staticmethod
    def empty() -> "Tally":
        whole, real = np.empty(0, np.int64), np.empty(0)
        return Tally(whole, whole, real, real, real, real, np.empty(0, np.float32))

    @staticmethod
    def of_rows(pair: Ints, successor: Ints, reward: Floats) -> "Tally":
        """The tally of single draws."""
        moments = Moments()
        moments.add(packed(pair, successor), reward)
        order = moments.numbering.keys.argsort()
        count, mean, squares, low, high = moments.columns(order)
        key, residue = moments.numbering.keys[order], np.zeros(len(order), np.float32)
        return Tally(key, count.astype(np.int64), mean, squares, low, high, residue)

    @staticmethod
    def of_cells(
        pair: Ints,
        successor: Ints,
        count: Ints,
        mean: Floats,
        squares: Floats | None = None,
        low: Floats | None = None,
        high: Floats | None = None,
    ) -> "Tally":
        """The tally of groups of draws, in any order. By default a group has one reward."""
        moments = (
            mean,
            np.zeros(len(mean)) if squares is None else squares,
            mean if low is None else low,
            mean if high is None else high,
        )
        mean, squares, low, high = (_plain(column, float) for column in moments)
        residue = np.zeros(len(mean), np.float32)
        cells = Tally(
            packed(pair, successor), _plain(count, np.int64), mean, squares, low, high, residue
        )
        return _folded([_in_order(cells.select(cells.count > 0))])

    @staticmethod
    def merge(tallies: Sequence["Tally"]) -> "Tally":
        """All the draws of `tallies`, folded from the left so that grouping changes no bit."""
        filled = [tally for tally in tallies if len(tally)]
        if len(filled) < 2:
            return filled[0] if filled else Tally.empty()
        return _folded(filled)

    def __len__(self) -> int:
        return len(self.key)

    @cached_property
    def pair(self) -> Ints:
        return pair_of(self.key)

    @cached_property
    def successor(self) -> Ints:
        return successor_of(self.key)

    @property
    def total(self) -> int:
        return int(self.count.sum())

    def draws(self, n_pairs: int) -> Floats:
        """The number of draws at each pair."""
        return np.bincount(self.pair, self.count, n_pairs).astype(float)

    def select(self, keep: Bools) -> "Tally":
        if keep.all():
            return self
        return Tally(*(column[keep] for column in _columns(self)))

    def renumbered(self, pair: Ints, successor: Ints) -> "Tally":
        """The same draws, with each cell moved to the given pair and next state."""
        return _folded([_in_order(replace(self, key=packed(pair, successor)))])

    def negated(self) -> "Tally":
        return Tally(
            self.key, self.count, -self.mean, self.squares, -self.high, -self.low, -self.residue
        )


def require_few_cells(count: int) -> None:
    require_within(count, MAX_CELLS, "distinct transitions", "merge states that behave alike")


def packed(pair: Ints, successor: Ints) -> Ints:
    key: Ints = np.left_shift(pair, _OUTCOME_BITS, dtype=np.int64)
    key += successor
    key += 1
    return key


def pair_of(key: Ints) -> Ints:
    return key >> _OUTCOME_BITS


def successor_of(key: Ints) -> Ints:
    return (key & _OUTCOME_MASK) - 1


def _plain(column: NDArray[Any], dtype: type) -> NDArray[Any]:
    """Numba would compile a kernel anew for an array that is strided or read-only."""
    return np.require(column, dtype, ("C", "W"))


def _columns(tally: Tally) -> list[NDArray[Any]]:
    return [getattr(tally, field.name) for field in fields(Tally)]


def _in_order(cells: Tally) -> Tally:
    """Cells in the order of their keys fold several times faster."""
    if (cells.key[1:] >= cells.key[:-1]).all():
        return cells
    order = cells.key.argsort(kind="stable")
    return Tally(*(column[order] for column in _columns(cells)))


def _folded(parts: Sequence[Tally]) -> Tally:
    """`parts`, whose cells may be in any order and may repeat, added in turn to an empty tally."""
    keys = np.sort(np.concatenate([part.key for part in parts]), kind="stable")  # linear on runs
    keys = keys[np.diff(keys, prepend=-1) > 0]
    require_few_cells(len(keys))
    whole = Tally(keys, *(np.zeros(len(keys), c.dtype) for c in _columns(Tally.empty())[1:]))
    into = tuple(_columns(whole)[1:])
    for part in parts:
        _fold(np.searchsorted(keys, part.key), into, *_columns(part)[1:])
    return whole


@kernel
def _fold(
    cells: Ints,
    into: tuple[Any, ...],
    count: Ints,
    mean: Floats,
    squares: Floats,
    low: Floats,
    high: Floats,
    residue: Floats,
) -> None:
    counts, means, all_squares, lows, highs, residues = into
    for row, cell in enumerate(cells):
        if counts[cell] == 0:
            means[cell], residues[cell], all_squares[cell] = mean[row], residue[row], squares[row]
            lows[cell], highs[cell] = low[row], high[row]
        else:
            share = count[row] / (counts[cell] + count[row])
            shift = (mean[row] - means[cell]) + (residue[row] - residues[cell])
            before, step = means[cell], share * shift + residues[cell]
            means[cell] = before + step
            residues[cell] = step - (means[cell] - before)
            all_squares[cell] += squares[row] + shift * shift * share * counts[cell]
            lows[cell], highs[cell] = min(lows[cell], low[row]), max(highs[cell], high[row])
        counts[cell] += count[row]
