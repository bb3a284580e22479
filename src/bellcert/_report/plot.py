"""A result as a figure: the values, where the samples went, and how the error fell."""

import io
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from bellcert._report.labels import text_of
from bellcert._report.tables import draws_by_state
from bellcert._report.text import wrapped
from bellcert._report.wording import error_goal, guarantee, status
from bellcert._result import Bands, Result, Tables
from bellcert._types import Floats, Ints, Label

_MOST_NAMED_STATES = 40
_MOST_NAMED_ACTIONS = 6
_MOST_COLUMNS = 500
_LONGEST_NAME = 18
_BLUE, _ORANGE, _GREY = "#1f5fa8", "#d9730d", "#777777"
_ACTION_COLOURS = ("#1f5fa8", "#7fb2e5", "#2a9d8f", "#a8d5a2", "#7b5ea7", "#c9b6e4")
_STYLE: dict[Any, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "legend.fontsize": 9,
    "legend.frameon": False,
}


class _Picture(Figure):
    """A figure that a notebook shows without pyplot, whose windows and global state it avoids."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def plot(result: Result) -> Figure:
    with rc_context(_STYLE):
        figure = _Picture(figsize=(11, 6 if result.tables else 4.5), layout="constrained")
        _write_captions(figure, result)
        if result.tables is None:
            left, right = figure.subplots(1, 2)
            _draw_narrowing(left, result)
        else:
            panels = figure.subplot_mosaic("ve;se", width_ratios=(3, 2), height_ratios=(3, 2))
            _draw_states(panels["v"], panels["s"], result, result.tables)
            right = panels["e"]
        _draw_error(right, result)
    return figure


def _write_captions(figure: Figure, result: Result) -> None:
    """A figure travels without its result, so it states the guarantee and its conditions."""
    title = guarantee(result) + ("" if result.certified else f" The result is {status(result)}.")
    left: dict[str, Any] = {"x": 0.01, "ha": "left", "parse_math": False}
    figure.suptitle("\n".join(wrapped(title, 125)), fontsize=11, **left)
    if result.notes:
        notes = wrapped(" ".join(result.notes), 165)
        figure.supxlabel("\n".join(notes), fontsize=8, color=_GREY, **left)


def _draw_states(above: Axes, below: Axes, result: Result, tables: Tables) -> None:
    above.sharex(below)
    above.set(title="Values with their certified intervals", ylabel="value")
    above.tick_params(labelbottom=False)
    below.set(title="Where the samples went")
    below.yaxis.set_major_formatter(EngFormatter())
    limits = _value_limits(result, tables)
    above.set_ylim(*limits)
    # An infinite bound runs off the edge.
    bands = Bands(*(np.clip(band, *_widened(limits, 1)) for band in tables.values))
    if tables.space.n_states <= _MOST_NAMED_STATES:
        _draw_each_value(above, bands)
        _draw_each_count(below, tables)
    else:
        order = np.lexsort((bands.upper, bands.value))
        edges = np.unique(np.linspace(0, len(order), _MOST_COLUMNS + 1).astype(int))
        _draw_value_envelope(above, Bands(*(band[order] for band in bands)), edges)
        _draw_mean_counts(below, draws_by_state(tables)[order], edges)
    if result.start is not None and result.question.task != "compare":
        low, high = np.clip(result.start[1:], *limits)
        above.axhspan(low, high, facecolor=(_ORANGE, 0.12), edgecolor=_ORANGE, label="start")
    _mark_threshold(above, result)
    above.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _value_limits(result: Result, tables: Tables) -> tuple[float, float]:
    """Room for all estimates and most bounds; a state that hardly matters can have huge ones."""
    value, lower, upper = tables.values
    widths = upper - lower
    finite = widths[np.isfinite(widths)]
    usual = tables.targeted | (widths <= 5 * np.median(finite) if len(finite) else False)
    threshold = [] if result.question.threshold is None else [result.question.threshold]
    return _limits(np.concatenate([value, lower[usual], upper[usual], threshold]))


def _limits(numbers: Floats) -> tuple[float, float]:
    finite = numbers[np.isfinite(numbers)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    return _widened((low, high), 0.05) if high - low > 1e-12 * abs(high) else (low - 1, high + 1)


def _widened(limits: tuple[float, float], fraction: float) -> tuple[float, float]:
    margin = fraction * (limits[1] - limits[0])
    return limits[0] - margin, limits[1] + margin


def _draw_each_value(axes: Axes, bands: Bands) -> None:
    places = np.arange(len(bands.value))
    axes.vlines(places, bands.lower, bands.upper, color=_BLUE, alpha=0.35, linewidth=6)
    axes.plot(places, bands.value, "o", color=_BLUE, markersize=4, label="estimate")


def _draw_each_count(axes: Axes, tables: Tables) -> None:
    space = tables.space
    places = np.arange(space.n_states)
    if 1 < len(space.actions) <= _MOST_NAMED_ACTIONS:
        counts = space.to_grid(tables.draws, 0).T
        stacks = zip(counts, counts.cumsum(axis=0) - counts, _ACTION_COLOURS, strict=False)
        bars = [axes.bar(places, size, 0.7, base, color=colour) for size, base, colour in stacks]
        names = [_name(action) for action in space.actions]
        axes.legend(bars, names, title="action", loc="upper left", bbox_to_anchor=(1, 1))
    else:
        axes.bar(places, draws_by_state(tables), 0.7, color=_BLUE)
    names = [_name(state) for state in space.states]
    crowded = (max(map(len, names)) + 1) * len(names) > 64
    axes.set_xticks(places, names, rotation=90 if crowded else 0, fontsize=9)
    axes.set(xlabel="state", ylabel="samples", xlim=(-0.7, space.n_states - 0.3))


def _draw_value_envelope(axes: Axes, bands: Bands, edges: Ints) -> None:
    """Each column spans the intervals of all its states, so that none looks narrower than it is."""
    lower = np.fmin.reduceat(bands.lower, edges[:-1])
    upper = np.fmax.reduceat(bands.upper, edges[:-1])
    lower, upper = np.append(lower, lower[-1]), np.append(upper, upper[-1])
    axes.fill_between(edges, lower, upper, step="post", color=_BLUE, alpha=0.3, linewidth=0)
    middles = (edges[:-1] + edges[1:]) // 2
    axes.plot(middles + 0.5, bands.value[middles], color=_BLUE, label="estimate")


def _draw_mean_counts(axes: Axes, counts: Ints, edges: Ints) -> None:
    axes.stairs(np.add.reduceat(counts, edges[:-1]) / np.diff(edges), edges, fill=True, color=_BLUE)
    axes.set(xlabel=f"{len(counts):,} states, in order of value", xlim=(0, len(counts)))
    axes.set(ylabel="samples per state")


def _draw_narrowing(axes: Axes, result: Result) -> None:
    """The start's interval at each check, for a result that has no single states."""
    assert result.start is not None  # a result has a start or states
    checks = [(check.samples, check.lower, check.upper) for check in result.history]
    samples, lower, upper = np.array([*checks, (result.samples, *result.start[1:])]).T
    later = len(samples) // 2
    threshold = [] if result.question.threshold is None else [result.question.threshold]
    limits = _limits(np.concatenate([lower[later:], upper[later:], result.start, threshold]))
    limits = _widened(limits, 0.5)
    lower, upper = (np.clip(bound, *_widened(limits, 1)) for bound in (lower, upper))
    axes.fill_between(samples, lower, upper, step="post", color=_BLUE, alpha=0.3, linewidth=0)
    axes.vlines(samples[-1], lower[-1], upper[-1], color=_BLUE, linewidth=3)
    axes.plot(samples[-1], result.start.value, "o", color=_BLUE, label="estimate")
    _mark_threshold(axes, result)
    value = "value of A − value of B" if result.question.task == "compare" else "value"
    axes.set(title="The start's certified interval", xlabel="samples", ylabel=value, ylim=limits)
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.legend()


def _mark_threshold(axes: Axes, result: Result) -> None:
    if result.question.threshold is not None:
        axes.axhline(result.question.threshold, color=_GREY, linestyle="--", label="threshold")


def _draw_error(axes: Axes, result: Result) -> None:
    axes.set(title="Certified error at each check", xlabel="samples")
    errors = [(check.samples, check.error) for check in result.history]
    gaps = [(check.samples, check.policy_gap) for check in result.history]
    for name, points, goal, colour in (
        ("error", errors, error_goal(result), _BLUE),
        ("policy gap", gaps, result.question.policy_gap, _ORANGE),
    ):
        drawable = [(samples, y) for samples, y in points if samples and y and y < np.inf]
        if drawable:
            axes.loglog(*np.transpose(drawable), "o-", color=colour, markersize=3, label=name)
        if drawable and goal and goal < np.inf:
            axes.axhline(goal, color=colour, linestyle="--", linewidth=1, label=f"{name} asked for")
    if axes.lines:
        axes.legend()
    else:
        axes.set(xticks=[], yticks=[])
        axes.text(0.5, 0.5, "no check had a finite error above 0", ha="center", color=_GREY)


def _name(label: Label) -> str:
    text = text_of(label)
    text = text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"
    return text.replace("$", r"\$")  # matplotlib would typeset what lies between two
