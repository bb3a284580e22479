"""Policies in files: a table of states and actions, an array, or an object in Python code."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias
from zipfile import BadZipFile

import numpy as np

from bellcert._cli.matching import Matcher
from bellcert._cli.user_code import existing, load_object, names_code, split_name
from bellcert._errors import InputError
from bellcert._policy import Policy
from bellcert._report.labels import literal_of, text_of, unescape_formula
from bellcert._space import Space
from bellcert._types import Label

_Entries: TypeAlias = dict[Label, dict[Label, float]]


def read_policy(text: str, space: Space, horizon: int | None, encoding: str) -> Policy:
    """The policy in the file that `text` names, in the labels of `space`."""
    path, name = split_name(text)
    policy: Policy
    if names_code(text):
        policy = load_object(text)
    elif path.suffix.lower() in (".npy", ".npz"):
        policy = _read_array(existing(path), name)
    else:
        policy = _read_table(existing(path), space, horizon, encoding)
    return policy


def _read_array(path: Path, name: str) -> Any:
    try:
        stored = np.load(path)
        if isinstance(stored, np.ndarray):
            return stored
        with stored:
            arrays = dict(stored)
    except (ValueError, EOFError, BadZipFile) as error:
        raise InputError(f"{path} cannot be read as an array of numbers: {error}") from None
    if name not in arrays:
        raise InputError(f"Say which array to use, as in {path}:name; it has {', '.join(arrays)}.")
    return arrays[name]


def _read_table(path: Path, space: Space, horizon: int | None, encoding: str) -> Policy:
    rows = _rows(path, encoding)
    if "step" in rows[0] and horizon is None:
        raise InputError(f"{path} has a step column, so it needs --horizon.")
    listed = space.closed and bool(space.states)
    state_of = Matcher(space.states, "states", complete=listed)
    complete = bool(space.actions) and (listed or space.actions_at is None)
    action_of = Matcher(space.actions, "actions", complete=complete)
    steps: dict[Any, _Entries] = {}
    for row in rows:
        try:
            state, action = state_of(row["state"]), action_of(row["action"])
            step = literal_of(row.get("step", "0") or "")
            entry = steps.setdefault(step, {}).setdefault(state, {})
            if action in entry or (entry and "probability" not in row):
                raise InputError(
                    "This state already has a row. Give each state one row or, with a "
                    "probability column, one for each action."
                )
            entry[action] = _probability(row.get("probability") or "1")
        except InputError as error:
            cells = ", ".join(f"{name} {cell}" for name, cell in row.items())
            raise InputError(f"{path}, in the row with {cells}: {error}") from None
    policies = {step: s if listed else _ByText(s, space) for step, s in steps.items()}
    if horizon is None or "step" not in rows[0]:
        return policies[0]
    if policies.keys() != set(range(horizon)):
        raise InputError(
            f"With --horizon {horizon} the steps must be 0 to {horizon - 1}, but {path} has "
            f"{len(steps)} steps, from {next(iter(steps))!r} to {next(reversed(steps))!r}."
        )
    return [policies[step] for step in range(horizon)]


def _rows(path: Path, encoding: str) -> list[dict[str, Any]]:
    """The rows that name an action; --out leaves it blank where a state has none."""
    from bellcert._logs.files import read_text_table

    table = read_text_table(path, encoding=encoding)
    if "action" not in table.columns or table["action"].is_null().all():
        raise InputError(
            f"{path} gives no actions. A policy needs the columns state and action, and may have "
            f"probability and step; this one has {', '.join(table.columns)}."
        )
    table = table.select(n for n in ("step", "state", "action", "probability") if n in table)
    rows = table.drop_nulls("action").to_dicts()
    for row in rows:
        for name in ("state", "action"):
            cell = row[name] or ""
            row[name] = cell if path.suffix.lower() == ".parquet" else unescape_formula(cell)
    return rows


def _probability(cell: str) -> float:
    # No probability has thousands, so a comma can only be the decimal mark.
    try:
        return float(cell.removesuffix("%").replace(",", ".")) / (100 if "%" in cell else 1)
    except ValueError:
        raise InputError(f"The probability must be a number, not {cell!r}.") from None


class _ByText(Mapping[Label, Any]):
    """A policy for states that are not listed in advance: each is matched when it is first met."""

    def __init__(self, written: _Entries, space: Space) -> None:
        self._written, self._space = written, space
        self._met: _Entries = {}

    def __getitem__(self, state: Label) -> dict[Label, float]:
        if state not in self._met:
            entry = self._written[state if state in self._written else literal_of(text_of(state))]
            if self._space.actions_at is not None:
                offered = Space.of([state], self._space.actions_at).actions
                action_of = Matcher(offered, "actions", complete=False)
                entry = {action_of(text_of(action)): p for action, p in entry.items()}
            self._met[state] = entry
        return self._met[state]

    def __iter__(self) -> Iterator[Label]:
        return iter(self._written)

    def __len__(self) -> int:
        return len(self._written)
