"""Turns the rows of a log into steps, without favouring any outcome.

The bounds need each pair's tally to hold fresh draws. So a step may be left out for what came
before it, but never for how it turned out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bellcert._logs.labels import BLANK, Vocabulary
from bellcert._logs.order import after, before, depths, settle_late_rows, skipped_steps
from bellcert._logs.rows import Rows, narrowed
from bellcert._types import Bools, Floats, Ints, Label


@dataclass(frozen=True)
class Endings:
    """What the user said about how episodes end."""

    states: Vocabulary
    terminal_states: list[Label]
    ends: str | None
    after_terminal: str | None

    def is_terminal(self, codes: Ints) -> Bools:
        return self.states.among(codes, self.terminal_states)


@dataclass
class Outline:
    """What is known of the episodes, besides their steps.

    Attributes
    ----------
    first, began
        Each episode's first state and first time, if they are known.
    lengths, terminated
        Each episode's number of steps and whether it terminated, if no step is missing.
    ordered
        Whether each step follows the one above it, except where "begins" is set.
    """

    first: Ints | None = None
    began: Floats | None = None
    lengths: Ints | None = None
    terminated: Bools | None = None
    ordered: bool = False
    notes: list[str] = field(default_factory=list)

    @staticmethod
    def join(outlines: Sequence["Outline"]) -> "Outline":
        """Outlines of whole episodes, end to end."""
        columns = zip(*((o.first, o.began, o.lengths, o.terminated) for o in outlines), strict=True)
        first, began, lengths, ended = (
            None if column[0] is None else np.concatenate(column) for column in columns
        )
        return Outline(first, began, lengths, ended, ordered=True)


def check_transitions(rows: Rows, endings: Endings) -> Rows:
    """Mark the rows that enter a terminal state, and drop those that leave one."""
    rows["terminal"] = endings.is_terminal(rows["state"])
    if endings.after_terminal is None:
        rows.refuse(
            rows["terminal"],
            "leaves one of the terminal_states=. Pass after_terminal='drop' to ignore such rows",
        )
    elif rows["terminal"].any():
        rows.keep(~rows["terminal"])
    rows["terminated"] = rows["terminated"] | endings.is_terminal(rows["next_state"])
    rows.refuse(
        (rows["next_state"] == BLANK) & ~rows["terminated"],
        "has no next_state, and is not terminated. Fill in one of them, or use columns= to map "
        "next_state to None, which reads the rows as sequences",
    )
    return rows


def link_transitions(rows: Rows, endings: Endings, counted: bool) -> Outline:
    """Find out whether sorted transition rows are whole episodes.

    `counted` says that the times count steps, and so show whether one is missing.
    """
    timed = "time" in rows
    if timed or endings.after_terminal:
        settle_late_rows(rows, rows["terminated"] | rows["truncated"], endings.after_terminal)
    begins = rows["begins"]
    gaps = (rows["state"] != before(rows["next_state"])) | before(rows["terminated"])
    gaps = (gaps | (counted and skipped_steps(rows))) & ~begins
    if gaps.any():
        return _outline_with_gaps(rows, gaps, endings)
    last = after(begins)
    if endings.ends == "terminal":
        rows["terminated"] = rows["terminated"] | (last & ~rows["truncated"])
    lengths = np.diff(np.flatnonzero(last), prepend=-1)
    return Outline(*_beginnings(rows), lengths, rows["terminated"][last], ordered=True)


def link_sequences(rows: Rows, endings: Endings, counted: bool, marked: bool) -> Outline:
    """Turn sorted rows into the steps from each to the next. `marked`: episodes have ids."""
    rows["terminal"] = endings.is_terminal(rows["state"])
    _defer_flags(rows)
    flagged = rows["terminated"] | rows["truncated"]
    if not marked:
        rows["begins"] = rows["begins"] | before(flagged)
    settle_late_rows(rows, flagged | rows["terminal"], endings.after_terminal)
    last = after(rows["begins"])
    notes = _sequence_notes(rows, counted)
    arrives, exits = _last_rows(rows, last, endings.ends)
    steps = ~last | exits
    lengths = np.diff(np.flatnonzero(last), prepend=-1) - ~exits[last]
    outline = Outline(*_beginnings(rows), lengths, (arrives | exits)[last], True, notes)
    rows["next_state"] = np.where(last, BLANK, after(rows["state"]))
    rows["terminated"] = exits | (after(arrives) & ~last)
    rows.keep(steps)
    return outline if marked or len(lengths) > 1 else Outline(ordered=True, notes=notes)


def _beginnings(rows: Rows) -> tuple[Ints, Floats | None]:
    begins = rows["begins"]
    began = narrowed(rows["time"][begins]) if "time" in rows else None
    return narrowed(rows["state"][begins]), began


def _outline_with_gaps(rows: Rows, gaps: Bools, endings: Endings) -> Outline:
    timed, at = "time" in rows, gaps.argmax()
    fault = f"does not continue from row {rows['number'][at - 1]}, the one before it in its episode"
    if endings.ends == "terminal" or (endings.after_terminal == "drop" and not timed):
        option = "ends=" if endings.ends == "terminal" else "after_terminal="
        rows.refuse(gaps, f"{fault}. {option} needs whole episodes, with their times or in order")
    cause = "missing" if timed else "missing, or out of order with no time column"
    note = f"Row {rows['number'][at]} {fault}. Rows are {cause}, so returns are not used."
    first = None if timed else _unentered_states(rows)
    rows["begins"] = rows["begins"] | gaps
    return Outline(first, ordered=timed, notes=[note])


def _unentered_states(rows: Rows) -> Ints | None:
    """In any order, an episode's first state is the one that it leaves more often than it enters.

    None unless every episode has exactly one such state.
    """
    width = int(max(rows["state"].max(), rows["next_state"].max())) + 1
    offset = (np.cumsum(rows["begins"]) - 1) * width
    entered = (offset + rows["next_state"])[~rows["terminated"]]
    keys, visits = np.unique(offset + rows["state"], return_counts=True)
    entered.sort()
    visits -= np.searchsorted(entered, keys, "right") - np.searchsorted(entered, keys)
    episode, first = np.divmod(np.repeat(keys, np.maximum(visits, 0)), width)
    return first if np.array_equal(episode, np.arange(rows["begins"].sum())) else None


def _is_bare(rows: Rows) -> Bools:
    """Rows that show a state but no step from it."""
    bare: Bools = np.zeros(len(rows), bool)
    if "action" in rows:
        bare = rows["action"] == BLANK
    elif "reward" in rows:
        bare = np.isnan(rows["reward"])
    return bare


def _defer_flags(rows: Rows) -> None:
    """A flag on a step moves to the next row if that only shows where the step led."""
    continued = after((_is_bare(rows) | rows["terminal"]) & ~rows["begins"]) & ~rows["terminal"]
    for part in ("terminated", "truncated"):
        rows[part] = (rows[part] & ~continued) | before(rows[part] & continued)


def _last_rows(rows: Rows, last: Bools, ends: str | None) -> tuple[Bools, Bools]:
    """The last rows that were entered on termination, and those whose own step terminated."""
    stops = last & ~(rows["terminal"] | rows["terminated"] | rows["truncated"])
    if ends is None:
        rows.refuse(
            stops,
            f"is the last of a sequence that just stops ({stops.sum():,} of {last.sum():,} do). "
            "Pass ends='terminal' if the process ended there, as when a user drops out: nothing "
            "more is earned. Pass ends='censored' if only the observation ended: the process went "
            "on unseen",
        )
    bare = _is_bare(rows)
    ended = rows["terminated"] | (stops & (ends == "terminal"))
    arrives = rows["terminal"] | (ended & bare & ~rows["begins"])
    if "reward" in rows:
        rows.refuse(
            arrives & (np.abs(rows["reward"]) > 0),
            "has a reward but no step: a row's reward is for the step out of its state. Move the "
            "reward to the row before, pay for entering a state with rewards=, or leave the state "
            "out of terminal_states=",
        )
    cut = last & ~(arrives | ended | bare)
    exits = ended & ~arrives
    if (exits & rows["terminated"]).any() and cut.any():
        exits &= ~_at_time_limit(rows, cut)
    return arrives, exits


def _at_time_limit(rows: Rows, cut: Bools) -> Bools:
    """The steps to leave out, however they turned out, because those that were `cut` must be.

    A cut step did not terminate, and its next state is lost. Keeping only the steps beside it that
    did terminate would overstate termination. At a time limit they are known by their depth. One
    other cut is harmless, as the last draw of a log that was stopped.
    """
    depth = depths(rows["begins"])
    deepest: Bools = depth == depth.max()
    if "reward" in rows:
        elsewhere = cut & ~deepest & ~np.isnan(rows["reward"])
        rows.refuse(
            elsewhere & (elsewhere.sum() > 1),
            "ends its episode with a step that was taken and did not terminate, but whose next "
            "state is missing. Leaving out only such steps would overstate termination. Add a "
            "next_state column, or end those episodes with a row that holds the state alone",
        )
    return deepest & (cut & deepest).any()


def _sequence_notes(rows: Rows, counted: bool) -> list[str]:
    notes = []
    if counted and (skipped := skipped_steps(rows)).any():
        notes.append(
            f"The time jumps at row {rows['number'][skipped.argmax()]} ({skipped.sum():,} in all). "
            "Each jump counts as one step."
        )
    if over := np.count_nonzero(rows["begins"] & rows["terminal"]):
        notes.append(
            f"Episodes that begin in a terminal state ({over:,}) count with a return of 0."
        )
    return notes
