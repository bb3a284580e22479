"""Looks for evidence that a step depends on more than its state and action.

If the states are Markov, nothing in an episode's past says more about a draw than its pair does.
For each pair, each fact about the past and each outcome, a 2 × 2 table compares how often the
outcome came after that past and after any other. With G its likelihood-ratio statistic, Chernoff's
bound for draws without replacement gives the table a chance of at most exp(−G/2), and a union
bound covers all tables. Unlike χ², this stays conservative when most cells are nearly empty.
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import xlogy

from bellcert._types import Floats, Ints

FALSE_ALARM = 1e-4


class Facts(NamedTuple):
    """One integer for each step, and the words for such an integer."""

    codes: Ints
    describe: Callable[[int], str]


def dependence(pairs: Facts, pasts: list[Facts], outcomes: list[Facts]) -> str | None:
    """The strongest dependence of an outcome on a past, in words, if chance cannot explain it."""
    strongest, words, n_tables = 0.0, None, 0
    named = {f"outcome {i}": outcome for i, outcome in enumerate(outcomes)}
    steps = pl.DataFrame({"pair": pairs.codes} | {name: o.codes for name, o in named.items()})
    for past in pasts:
        counts = steps.with_columns(past=past.codes).group_by(pl.all()).len()
        for name, outcome in named.items():
            tables = _tables(counts.rename({name: "outcome"}))
            n_tables += _count_tables(tables)
            evidence = _evidence(tables)
            if evidence.max() > strongest:
                strongest, table = evidence.max(), tables.row(int(evidence.argmax()), named=True)
                words = _sentence(table, pairs, past, outcome)
    return words if strongest > math.log(max(n_tables, 1) / FALSE_ALARM) else None


def _tables(counts: pl.DataFrame) -> pl.DataFrame:
    both = pl.col("both")
    return (
        counts.group_by("pair", "past", "outcome")
        .agg(both=pl.col("len").cast(pl.Int64).sum())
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


def _sentence(table: Mapping[str, int], pairs: Facts, past: Facts, outcome: Facts) -> str:
    hits, trials = table["both"], table["with_past"]
    other_hits, other_trials = table["with_outcome"] - hits, table["total"] - trials
    return (
        f"{pairs.describe(table['pair'])} gave {outcome.describe(table['outcome'])} in "
        f"{hits:,} of {trials:,} steps {past.describe(table['past'])}, but in {other_hits:,} of "
        f"the other {other_trials:,}"
    )
