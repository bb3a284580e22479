"""The paper's figures, with a column for each stopping rule."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bellcert.empire._experiments import TRACED

_TITLES = {
    "printed": "EmpIRE as printed",
    "lighter": "The lighter rule (unproved)",
    "default": "Bellcert's default (proved)",
}
_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#666666"


def run_figure(points: pl.DataFrame) -> Figure:
    """Figure 1a."""
    heading = f"One run on the two-state chain: γ = {TRACED.gamma}, λ = {TRACED.lam:g}"
    figure, (row,) = _grid(heading, "sweeps", ["error, in the sup norm"])
    for axes, rule in zip(row, _TITLES, strict=True):
        errors, bounds = (points.filter(rule=rule, series=name) for name in ("error", "bound"))
        for sweeps in bounds["sweeps"]:
            axes.axvline(sweeps, color="#dddddd", linewidth=0.6, zorder=0)
        axes.plot(bounds["sweeps"], bounds["value"], "o", color=_ORANGE, ms=4, label="bound")
        axes.plot(errors["sweeps"], errors["value"], color=_BLUE, linewidth=1, label="true error")
        _mark_epsilon(axes, TRACED.epsilon)
        axes.set_xscale("log")
    row[0].legend(frameon=False, loc="lower left")
    return figure


def saving_figure(summary: pl.DataFrame) -> Figure:
    """Figures 1b and 3."""
    figure, (row,) = _grid(_heading(summary), "1/(1 − γ)", ["saving over the worst case"])
    for axes, rule in zip(row, _TITLES, strict=True):
        axes.axhline(1000, color=_GREY, linestyle="--", linewidth=1, label="1000×")
        for lam, style, color in zip(_lams(summary), ("o-", "x:"), (_BLUE, _ORANGE), strict=True):
            curve = summary.filter(rule=rule, lam=lam)
            axes.plot(_horizon(curve), curve["mean_saving"], style, c=color, label=f"λ = {lam:g}")
        _label_horizons(axes)
    row[0].legend(frameon=False, loc="upper left")
    return figure


def error_figure(summary: pl.DataFrame) -> Figure:
    """Figures 2 and 4."""
    heading = f"{_heading(summary)}; mean and standard deviation"
    lams = _lams(summary)
    figure, rows = _grid(heading, "1/(1 − γ)", [f"final error, λ = {lam:g}" for lam in lams])
    for row, lam in zip(rows, lams, strict=True):
        for axes, rule in zip(row, _TITLES, strict=True):
            curve = summary.filter(rule=rule, lam=lam)
            for name, label, color in (("bound", "bound", _ORANGE), ("error", "true error", _BLUE)):
                mean, sd = curve[f"mean_{name}"].to_numpy(), curve[f"sd_{name}"].to_numpy()
                # A logarithmic axis cannot show a bar that reaches zero.
                bars = [np.minimum(sd, 0.9 * mean), sd]
                axes.errorbar(_horizon(curve), mean, bars, fmt="o-", c=color, ms=4, label=label)
            _mark_epsilon(axes, summary["epsilon"][0])
            _label_horizons(axes)
    rows[0][-1].legend(frameon=False, loc="lower right")
    return figure


def _grid(heading: str, across: str, up: list[str]) -> tuple[Figure, Any]:
    figure = Figure(figsize=(10, 0.9 + 2.6 * len(up)), dpi=110, layout="constrained")
    grid = figure.subplots(len(up), len(_TITLES), sharex=True, sharey=True, squeeze=False)
    figure.suptitle(heading, fontsize=11)
    for top, bottom, title in zip(grid[0], grid[-1], _TITLES.values(), strict=True):
        top.set_title(title, fontsize=10)
        bottom.set_xlabel(across)
    for axes, label in zip(grid[:, 0], up, strict=True):
        axes.set(ylabel=label, yscale="log")
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def _heading(summary: pl.DataFrame) -> str:
    task = "Optimising Example 1" if summary["optimizing"][0] else "Evaluating the two-state chain"
    trials = summary["trials"][0]
    return f"{task}: ε = {summary['epsilon'][0]}, {trials:,} trial{'s' * (trials != 1)}"


def _lams(summary: pl.DataFrame) -> list[float]:
    return sorted(set(summary["lam"]))


def _horizon(curve: pl.DataFrame) -> pl.Series:
    return 1 / (1 - curve["gamma"])


def _label_horizons(axes: Axes) -> None:
    axes.set_xscale("log")
    axes.set_xticks([10, 20, 50, 100], ["10", "20", "50", "100"])
    axes.set_xticks([], minor=True)


def _mark_epsilon(axes: Axes, epsilon: float) -> None:
    axes.axhline(epsilon, color=_GREY, linestyle="--", linewidth=1, label=f"ε = {epsilon}")
