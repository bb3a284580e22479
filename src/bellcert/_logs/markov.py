"""Looks for evidence that a step depends on more than its state and action.

If the states are Markov, nothing in an episode's past says more about a draw than its pair does.
For each pair, each fact about the past and each outcome, a 2 × 2 table compares how often the
outcome came after that past and after any other. With G its likelihood-ratio statistic, Chernoff's
bound for draws without replacement gives the table a chance of at most exp(−G/2), and a union
bound covers all tables. Unlike χ², this stays conservative when most cells are nearly empty.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import xlogy

from bellcert._logs.order import before, depths
from bellcert._logs.trace import Past, Trace
from bellcert._space import Space
from bellcert._tally import Tally
from bellcert._types import Bools, Floats, Ints, Label

FALSE_ALARM = 1e-4
_REWARDS = ("a reward of at most its mean", "a reward above its mean")


class _Words(NamedTuple):
    """The words for each number of a pair, a past and an outcome."""

    pair: Callable[[int], str]
    past: Callable[[int], str]
    outcome: Callable[[int], str]


def dependence(trace: Trace, space: Space, tally: Tally, by_action: bool) -> str | None:
    """The strongest dependence of an outcome on a past, in words, if chance cannot explain it.

    Without `by_action`, all of a state's pairs count as one.
    """
    merged = np.arange(space.n_pairs) if by_action else space.pair_state

    def describe_pair(number: int) -> str:
        return space.describe(number) if by_action else f"state {space.states[number]!r}"

    pair, drawn = merged[trace.pair], merged[tally.pair]
    paid, draws = np.bincount(drawn, tally.count * tally.mean), np.bincount(drawn, tally.count)
    mean = paid[pair] / draws[pair]

    strongest, sentence, n_tables = 0.0, None, 0
    for past_of, describe_past in _pasts(trace, space):
        cell, high, past, count = trace.histories(past_of, mean)
        counts = pl.DataFrame({"pair": pair[cell], "past": past, "count": count})
        for outcome, describe_outcome in (
            (trace.successor[cell], space.describe_outcome),
            (high, _REWARDS.__getitem__),
        ):
            tables = _tables(counts.with_columns(outcome=outcome))
            n_tables += _count_tables(tables)
            evidence = _evidence(tables)
            if evidence.max() > strongest:
                strongest, table = evidence.max(), tables.row(int(evidence.argmax()), named=True)
                sentence = _sentence(table, _Words(describe_pair, describe_past, describe_outcome))
    return sentence if strongest > _threshold(n_tables) else None


def excess_in_first_ranks(rank: Ints, outcome: Ints) -> tuple[int, int] | None:
    """A rank and an outcome whose frequency up to that rank is not that after it, beyond chance."""
    counts = pl.DataFrame({"rank": rank, "outcome": outcome}).group_by(pl.all()).len("count")
    splits = pl.DataFrame({"pair": range(int(rank.max()) + 1)}).join(counts, how="cross")
    tables = _tables(splits.with_columns(past=pl.col("rank") <= pl.col("pair")))
    evidence = _evidence(tables)
    if evidence.max() <= _threshold(_count_tables(tables)):
        return None
    strongest = tables.row(int(evidence.argmax()), named=True)
    return strongest["pair"], strongest["outcome"]


def _threshold(n_tables: int) -> float:
    return math.log(max(n_tables, 1) / FALSE_ALARM)


def _pasts(trace: Trace, space: Space) -> Iterator[tuple[Past, Callable[[int], str]]]:
    yield _previous(space.pair_state[trace.pair], "state", space.states)
    yield (lambda _, begins: np.frexp(depths(begins))[1]), _describe_stage
    if not space.is_chain:
        yield _previous(space.pair_action[trace.pair], "action", space.actions)


def _previous(
    of_cell: Ints, kind: str, labels: Sequence[Label]
) -> tuple[Past, Callable[[int], str]]:
    """The label of the step before, counted from 1."""
    numbers = (of_cell + 1).astype(np.int32)

    def past(cell: Ints, begins: Bools) -> Ints:
        return np.where(begins, 0, before(numbers[cell]))

    def describe(number: int) -> str:
        return f"after {kind} {labels[number - 1]!r}" if number else "that began an episode"

    return past, describe


def _describe_stage(bits: int) -> str:
    """For the bit length of a step's depth."""
    first, last = (1 << bits) // 2 + 1, 1 << bits
    places = f"place {last}" if first == last else f"places {first:,} to {last:,}"
    return f"at {places} of an episode"


def _tables(counts: pl.DataFrame) -> pl.DataFrame:
    both = pl.col("both")
    return (
        counts.group_by("pair", "past", "outcome")
        .agg(both=pl.col("count").cast(pl.Int64).sum())
        .sort("pair", "past", "outcome")
        .with_columns(
            with_past=both.sum().over("pair", "past"),
            with_outcome=both.sum().over("pair", "outcome"),
            total=both.sum().over("pair"),
        )
    )


def _count_tables(tables: pl.DataFrame) -> int:
    """All that could have raised an alarm, including those whose past and outcome never met."""
    sizes = tables.group_by("pair").agg(pl.col("past", "outcome").n_unique().cast(pl.Int64))
    varied = sizes.filter(pl.col("past") > 1, pl.col("outcome") > 1)
    return int((varied["past"] * varied["outcome"]).sum())


def _evidence(tables: pl.DataFrame) -> Floats:
    """G/2 where the outcome is more frequent after that past, and 0 elsewhere."""
    both, past, outcome, total = (
        tables[name].to_numpy().astype(float)
        for name in ("both", "with_past", "with_outcome", "total")
    )
    gain = _fit(both, past) + _fit(outcome - both, total - past) - _fit(outcome, total)
    return np.where(both * total > past * outcome, gain, 0.0)


def _fit(hits: Floats, trials: Floats) -> Floats:
    """The largest log-likelihood of a coin."""
    misses = trials - hits
    fit: Floats = xlogy(hits, hits) + xlogy(misses, misses) - xlogy(trials, trials)
    return fit


def _sentence(table: Mapping[str, int], words: _Words) -> str:
    hits, trials = table["both"], table["with_past"]
    other_hits, other_trials = table["with_outcome"] - hits, table["total"] - trials
    return (
        f"{words.pair(table['pair'])} gave {words.outcome(table['outcome'])} in "
        f"{hits:,} of {trials:,} steps {words.past(table['past'])}, but in {other_hits:,} of "
        f"the other {other_trials:,}"
    )
