"""The numbers behind the paper's figures."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from bellcert._types import Floats
from bellcert.empire._estimator import Contract, Fit
from bellcert.empire._problem import Problem
from bellcert.empire._root_sa import RootSA
from bellcert.empire._rules import Case, default, lighter, printed
from bellcert.empire._samples import Samples

CASES = [
    Case(optimizing, lam, float(1 - 10.0**-digits), 0.05 if optimizing else 0.1)
    for optimizing in (False, True)
    for lam in (1.0, 1.5)
    for digits in np.linspace(1, 2, 5)
]
TRACED = Case(optimizing=False, lam=1.0, gamma=0.9, epsilon=0.01)  # ε = 0.1 takes one epoch

_TRACE_GROWTH = 1.05


def trial(case: Case, seed: int) -> list[dict[str, Any]]:
    """One run of each rule."""
    rows, truth = [], case.truth()
    for rule in (printed, lighter, default):
        theta, checks = rule(case, seed)
        steps, bound = checks[-1]
        sweeps = steps / case.entries
        measured = {"sweeps": sweeps, "saving": case.worst_sweeps / sweeps, "bound": bound}
        measured["error"] = _distance(theta, truth)
        rows.append(case._asdict() | {"rule": rule.__name__} | measured)
    return rows


def summarise(trials: pl.DataFrame) -> pl.DataFrame:
    """One row for each case and rule."""
    spread = pl.col("saving", "error", "bound")
    return trials.group_by(*Case._fields, "rule", maintain_order=True).agg(
        pl.len().alias("trials"),
        pl.col("sweeps").median().name.prefix("median_"),
        spread.mean().name.prefix("mean_"),
        spread.std().fill_null(0).name.prefix("sd_"),
        (pl.col("error") > pl.col("bound")).sum().alias("violations"),
    )


def one_run(seed: int) -> pl.DataFrame:
    """Figure 1a: each rule's true error along one run, and its bound at each check."""
    rows = [
        (rule, series, steps / TRACED.entries, value)
        for rule, errors, checks in _traces(seed)
        for series, points in (("error", errors), ("bound", checks))
        for steps, value in points
    ]
    return pl.DataFrame(rows, schema=["rule", "series", "sweeps", "value"], orient="row")


def _traces(seed: int) -> Iterator[tuple[str, list[tuple[int, float]], list[tuple[int, float]]]]:
    truth = TRACED.truth()
    for rule in (printed, lighter):
        watched = _Watched(truth)
        yield rule.__name__, watched.errors, rule(TRACED, seed, watched).checks
    # A result holds only its last estimate, so the same run is cut short at each of its checks.
    checks = [check for check in default(TRACED, seed).checks if check[0]]
    errors = [(steps, _distance(default(TRACED, seed, steps).theta, truth)) for steps, _ in checks]
    yield default.__name__, errors, checks


@dataclass
class _Watched:
    """ROOT-SA, paused often to record its true error."""

    truth: Floats
    errors: list[tuple[int, float]] = field(default_factory=list)

    def contract(self, problem: Problem, delta: float) -> Contract:
        return RootSA().contract(problem, delta)

    def start(self, data: Samples) -> Fit:
        inner = RootSA().start(data)

        def fit(n: int, delta: float) -> Floats:
            while True:
                theta = inner(min(n, int(data.size * _TRACE_GROWTH) + 1), delta)
                self.errors.append((data.steps, _distance(theta, self.truth)))
                if data.size == n:
                    return theta

        return fit


def _distance(theta: Floats, truth: Floats) -> float:
    return float(np.abs(theta - truth).max())
