"""`read_log`: from a table of recorded steps to a `Log`."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Literal

from bellcert._errors import InputError
from bellcert._logs.assemble import assemble
from bellcert._logs.cells import Cells
from bellcert._logs.columns import column_names, find_columns
from bellcert._logs.files import Sheet, open_sheet
from bellcert._logs.labels import Vocabulary
from bellcert._logs.log import Log
from bellcert._logs.notes import column_notes, label_notes
from bellcert._logs.passes import Reader
from bellcert._logs.rewards import implied_range
from bellcert._logs.rows import Parser
from bellcert._logs.steps import Endings
from bellcert._logs.values import Times
from bellcert._sources.declared import Declared
from bellcert._space import Actions, Labels, Space, preview
from bellcert._types import Label


def read_log(
    data: Any,
    *,
    reward_range: tuple[float, float] | None = None,
    columns: Mapping[str, str | None] | None = None,
    rewards: Mapping[Any, float] | Callable[[Any, Any, Any], float] | None = None,
    states: Labels | None = None,
    actions: Actions = None,
    terminal_states: Iterable[Label] | None = None,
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
) -> Log:
    """Read recorded steps, for `evaluate`, `optimize` and `compare`.

    The columns are state, action, reward, next_state, terminated, truncated, episode, time and
    count; only state is always needed. With next_state, each row is a transition, or `count` of
    them. Without it, the rows of an episode form a sequence, and each leads to the next.

    Parameters
    ----------
    data
        The path of a CSV, TSV, Parquet or xlsx file or of a folder of Parquet files, or a polars
        or pandas frame.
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
        The actions of every state, if the log does not show them all; or a mapping or function
        from a state to its own.
    terminal_states
        Entering one of these ends the episode.
    ends
        What it means when a sequence just stops: "terminal" if the process ended there, as
        when a user drops out, or "censored" if only the observation did.
    after_terminal
        For rows that follow the end of their episode: "drop" them, or "restart" to read them
        as a new episode.
    repeated_times
        For rows of one episode with the same time: "keep" all in the order of the file, or only
        the "first" or the "last".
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
    _require_choice("ends", ends, "terminal", "censored")
    _require_choice("after_terminal", after_terminal, "drop", "restart")
    _require_choice("repeated_times", repeated_times, "keep", "first", "last")
    _require_choice("decimal", decimal, ".", ",")
    names = column_names(columns).values()
    table = open_sheet(data, names, encoding=encoding, separator=separator, sheet=sheet)
    parts = find_columns(table, columns)
    _require_rewards_and_actions(table, parts, rewards, actions)
    implied = implied_range(rewards)
    limits = implied if reward_range is None else reward_range
    declared = Declared.of(limits, terminates, deterministic_rewards)

    offered = actions if callable(actions) or isinstance(actions, Mapping) else None
    actions = actions if offered is None else None
    listed = Space.of(states, actions)
    state_codes = Vocabulary("states", None if states is None else listed.states, table.typed)
    action_codes = Vocabulary("actions", None if actions is None else listed.actions, table.typed)
    terminal = _as_list(terminal_states)
    endings = Endings(
        state_codes, terminal, ends or (None if terminates else "censored"), after_terminal
    )
    times = Times(time_format, decimal)
    batches = Parser(table, parts, state_codes, action_codes, times, decimal)
    new_cells = partial(Cells, state_codes, action_codes, declared)
    cells, outline = Reader(batches, parts, endings, times, repeated_times, new_cells).read()
    log = assemble(cells, outline, endings, rewards, offered)
    log.notes = (
        *column_notes(table, parts, columns or {}, log),
        *log.notes,
        *label_notes(log, terminal, rewards),
    )
    return log


def _as_list(labels: Any) -> list[Label]:
    if isinstance(labels, Iterable) and not isinstance(labels, str):
        return list(labels)
    return [] if labels is None else [labels]


def _require_choice(name: str, value: Any, *choices: str) -> None:
    if value is not None and value not in choices:
        raise InputError(f"{name}= must be {' or '.join(map(repr, choices))}, not {value!r}.")


def _require_rewards_and_actions(
    table: Sheet, parts: Mapping[str, int], rewards: Any, actions: Any
) -> None:
    if "reward" in parts and rewards is not None:
        raise InputError(
            f"{table.name} has a reward column, and rewards= is given too. Drop rewards=, or use "
            "columns= to map reward to None."
        )
    if "reward" not in parts and rewards is None:
        raise InputError(
            f"{table.name} has no column 'reward'. Use columns= to map reward to one of "
            f"{preview(table.header, 20)}, or say what entering each state pays with rewards=."
        )
    if actions is not None and "action" not in parts:
        raise InputError(
            f"actions= is given, but {table.name} has no column 'action'. Use columns= to map "
            "action to its column."
        )
