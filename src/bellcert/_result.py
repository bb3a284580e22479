"""What a question returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from bellcert._errors import InputError
from bellcert._space import Space, is_positional, preview
from bellcert._types import Bools, Floats, Label

if TYPE_CHECKING:
    import polars
    from matplotlib.figure import Figure

StopReason: TypeAlias = Literal["certified", "budget", "interrupted", "stalled", "data exhausted"]


class Interval(NamedTuple):
    """An estimate with its certified bounds."""

    value: float
    lower: float
    upper: float


class Check(NamedTuple):
    """The state of a run at one check. `lower` and `upper` are of the target's widest interval."""

    samples: int
    lower: float
    upper: float
    error: float
    policy_gap: float | None
    seconds: float


class Need(NamedTuple):
    """About how many more draws at one pair would do most to narrow the result."""

    state: Label
    action: Label
    rows: int


class Bands(NamedTuple):
    """Estimates with their certified bounds, as arrays of one shape."""

    value: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class Question:
    """What was asked. `epsilon`, `relative`, `policy_gap` and `threshold` are the request."""

    task: Literal["evaluate", "optimize", "compare"]
    gamma: float
    delta: float
    horizon: int | None = None
    minimize: bool = False
    target: Literal["value", "q"] = "value"
    epsilon: float | None = None
    relative: float | None = None
    policy_gap: float | None = None
    threshold: float | None = None


@dataclass(frozen=True, eq=False)
class Tables:
    """The per-state part of a result.

    `values` has shape (S,); `action_values` and `draws` have one entry for each pair of `space`.
    `targeted` marks the target's states, and `start` is their distribution if that is known.
    """

    space: Space
    values: Bands
    action_values: Bands
    draws: Floats
    targeted: Bools
    start: Floats | None = None

    def __post_init__(self) -> None:
        for array in (*self.values, *self.action_values):
            array.flags.writeable = False


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """Values with proved bounds, all of which hold together with probability 1 − δ.

    Attributes
    ----------
    question
        What was asked: task, gamma, horizon, delta and the accuracy requested.
    start
        The interval of the start, or of the difference for `compare`; None if all states are
        the target.
    error
        Certified bound on the estimate's distance from the truth, over the target.
    policy, policy_gap
        From `optimize`: a mapping from state to action (a list of them, one per step, with a
        horizon), and a certified bound on what it loses against the optimum over the target.
    standard_error
        Plug-in estimate of the instance-dependent noise. An estimate, not a bound.
    samples
        Single simulator steps, all counted.
    certified, stop_reason
        Whether the request was met, and why the run ended.
    decision
        The side of the threshold on which the start's interval lies, if it lies on one.
    certificates
        The names of the certificates that the bounds rest on.
    notes
        Sentences on what else the bounds assume, or on why the run could not finish.
    samples_needed
        If the request was not met, a rough estimate of the further samples that would meet it.
    needs
        For logs and monitors, the pairs whose data would narrow the result most.
    """

    question: Question
    tables: Tables | None = field(default=None)
    start: Interval | None = None
    error: float
    policy: Mapping[Any, Any] | Sequence[Mapping[Any, Any]] | None = None
    policy_gap: float | None = None
    standard_error: float | None = None
    samples: int
    certified: bool
    stop_reason: StopReason
    decision: Literal["above", "below"] | None = None
    history: tuple[Check, ...]
    certificates: tuple[str, ...]
    notes: tuple[str, ...] = ()
    samples_needed: int | None = None
    needs: tuple[Need, ...] = ()

    @cached_property
    def states(self) -> tuple[Label, ...]:
        """State labels in the order of the arrays; empty where only episodes were certified."""
        return () if self.tables is None else tuple(self.tables.space.states)

    @cached_property
    def actions(self) -> tuple[Label, ...]:
        """Action labels in the order of the columns of `q`."""
        return () if self.tables is None else tuple(self.tables.space.actions)

    @property
    def value(self) -> Floats | None:
        """Shape (S,): the plug-in estimate, moved as little as is needed for `error` to hold."""
        return None if self.tables is None else self.tables.values.value

    @property
    def lower(self) -> Floats | None:
        return None if self.tables is None else self.tables.values.lower

    @property
    def upper(self) -> Floats | None:
        return None if self.tables is None else self.tables.values.upper

    @cached_property
    def q(self) -> Floats | None:
        """Shape (S, A), NaN where an action is not available."""
        return self._grid(0)

    @cached_property
    def q_lower(self) -> Floats | None:
        return self._grid(1)

    @cached_property
    def q_upper(self) -> Floats | None:
        return self._grid(2)

    def at(self, state: Label, action: Label = None) -> Interval:
        """The interval for the value of `state`, or of `action` in it."""
        tables = self._require_tables()
        number = tables.space.locate(state)
        if action is None:
            return Interval(*(float(array[number]) for array in tables.values))
        pairs = tables.space.pairs_of(number)
        if action not in pairs:
            raise InputError(
                f"State {state!r} has the actions {preview(list(pairs))}, not {action!r}."
            )
        return Interval(*(float(array[pairs[action]]) for array in tables.action_values))

    def error_of(self, table: Any) -> float:
        """The certified error, over the target, of anyone's estimate of V or Q.

        `table` is an array of shape (S,) or (S, A), or a mapping from each state to its value or
        to its action values. It may have been fitted to the same draws. Where the start is only
        sampled, any state may be a first one, so all the known states count.
        """
        tables = self._require_tables()
        sampled_start = self.start is not None and tables.start is None
        wanted = tables.targeted | (self.question.target == "q") | sampled_start
        wanted &= ~np.isnan(tables.values.lower)
        estimate, per_pair = _read_estimate(table, tables.space, wanted)
        bands, covered = tables.values, wanted
        if per_pair:
            bands, covered = tables.action_values, wanted[tables.space.pair_state]
        elif self.start is not None and tables.start is not None and self.question.target != "q":
            mean = float(tables.start[wanted] @ estimate[wanted])
            error = max(mean - self.start.lower, self.start.upper - mean)
            return np.inf if np.isnan(error) else error
        errors = np.maximum(estimate - bands.lower, bands.upper - estimate)
        errors = errors[covered]
        return float(np.where(np.isnan(errors), np.inf, errors).max(initial=0))

    def to_frame(self) -> "polars.DataFrame":
        """One row for each state, with its interval and, from `optimize`, its action."""
        from bellcert._report.tables import to_frame

        return to_frame(self)

    def to_json(self) -> str:
        """The result as strict JSON, under the names of its fields."""
        from bellcert._report.tables import to_json

        return to_json(self)

    def plot(self) -> "Figure":
        """The values with their intervals, the error against samples, and where samples went."""
        from bellcert._report.plot import plot

        return plot(self)

    def __repr__(self) -> str:
        from bellcert._report.text import summary

        return summary(self)

    def _repr_html_(self) -> str:
        from bellcert._report.text import to_html

        return to_html(self)

    def _grid(self, band: int) -> Floats | None:
        if self.tables is None:
            return None
        grid = self.tables.space.to_grid(self.tables.action_values[band])
        grid.flags.writeable = False
        return grid

    def _require_tables(self) -> Tables:
        if self.tables is None:
            raise InputError("Only the start was certified, not single states; read result.start.")
        return self.tables


def _read_estimate(table: Any, space: Space, wanted: Bools) -> tuple[Floats, bool]:
    """`table` with one entry for each state or each pair, and whether it is the latter."""
    if isinstance(table, Mapping):
        return _read_mapping(table, space, wanted)
    array = np.asarray(table, float)
    shape = (space.n_states, len(space.actions))
    if not is_positional(space.states) or (array.ndim == 2 and not is_positional(space.actions)):
        raise InputError("An estimate given as an array needs labels 0…n−1; give a mapping.")
    if array.shape not in (shape, shape[:1]):
        raise InputError(
            f"The estimate has shape {array.shape}; it must be {shape[:1]} or {shape}."
        )
    return (array, False) if array.ndim == 1 else (array[space.pair_state, space.pair_action], True)


def _read_mapping(table: Mapping[Any, Any], space: Space, wanted: Bools) -> tuple[Floats, bool]:
    values, q = np.full(space.n_states, np.nan), np.full(space.n_pairs, np.nan)
    per_pair = False
    for number in np.flatnonzero(wanted).tolist():
        state, pairs = space.states[number], space.pairs_of(number)
        try:
            if state not in table and any((state, action) in table for action in pairs):
                entry = {action: table[state, action] for action in pairs}
            else:
                entry = table[state]
            if isinstance(entry, Mapping) or np.ndim(entry):
                per_pair = True
                q[list(pairs.values())] = [entry[action] for action in pairs]
            else:
                values[number] = entry
        except (LookupError, TypeError):
            raise InputError(
                f"The estimate has no complete entry for state {state!r}, which is in the target."
            ) from None
    return (q if per_pair else values), per_pair
