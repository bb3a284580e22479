"""`read_log`: from a table of recorded steps to a `Log`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from bellcert._space import Labels
from bellcert._types import Label


def read_log(
    data: Any,
    *,
    reward_range: tuple[float, float] | None = None,
    columns: Mapping[str, str | None] | None = None,
    rewards: Mapping[Any, float] | Callable[[Any, Any, Any], float] | None = None,
    states: Labels | None = None,
    actions: Labels | None = None,
    terminal_states: Iterable[Label] = (),
    ends: Literal["terminal", "censored"] | None = None,
    after_terminal: Literal["drop", "restart"] | None = None,
    repeated_times: Literal["keep", "first", "last"] | None = None,
    time_format: str | None = None,
    terminates: bool = True,
    deterministic_rewards: bool = False,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    sheet: str | None = None,
) -> Any:
    """Read recorded steps, for `evaluate`, `optimize` and `compare`.

    The columns are state, action, reward, next_state, terminated, truncated, episode, time and
    count; only state is always needed. With next_state, each row is a transition, or `count` of
    them. Without it, the rows of an episode form a sequence, and each leads to the next.

    Parameters
    ----------
    data
        The path of a CSV, TSV, Parquet or xlsx file, or a polars or pandas frame.
    reward_range
        The lowest and the highest reward that one step can ever pay. It follows from `rewards`
        if that is a mapping.
    columns
        Maps our column names to yours, as in {"episode": "user"}. None ignores a column.
    rewards
        In place of a reward column: a mapping from the state entered to the reward (0 for the
        states left out), or a function `rewards(state, action, next_state)`.
    states
        Declares that there are no other states: a list of labels, or n for 0…n−1. Labels in
        options match those in the log by their text.
    actions
        The actions of every state, if the log does not show them all.
    terminal_states
        Entering one of these ends the episode.
    ends
        What it means when a sequence just stops: "terminal" if the process ended there, as
        when a user drops out, or "censored" if only the observation did.
    after_terminal
        For rows that follow the end of their episode: "drop" them, or "restart" to read them
        as a new episode.
    repeated_times
        For rows of one episode with the same time: "keep" all in the order of the file, or, in
        a sequence, only the "first" or the "last".
    time_format
        How times are written, such as "%d-%m-%Y". Numbers and ISO 8601 need none.
    terminates
        False declares that the process never ends.
    deterministic_rewards
        True declares that the reward is a function of the state and the action.
    encoding
        The encoding of a text file, such as "cp1252" or "utf-16".
    separator
        The character between fields, if it is not a comma, semicolon, tab or bar.
    decimal
        The decimal mark, for numbers such as 1,250 that can be read in two ways.
    sheet
        The name of the sheet, if several in the workbook hold a log.
    """
    raise NotImplementedError
