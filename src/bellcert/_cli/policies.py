"""Policies in files: a table of states and actions, an array, or an object in Python code."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias
from zipfile import BadZipFile

import numpy as np

from bellcert._cli.matching import Matcher, is_listed
from bellcert._cli.user_code import existing, load_object, names_code, split_name
from bellcert._errors import InputError
from bellcert._policy import Policy
from bellcert._report.labels import literal_of, text_of, unescape_formula
from bellcert._report.tables import FIRST_ACTION, OTHER_STATES
from bellcert._space import Space, preview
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
    steps: Mapping[Any, Mapping[Label, Any]] = _entries_by_step(path, rows, space)
    if not is_listed(space):
        else_first = rows[0].get(OTHER_STATES) == FIRST_ACTION
        steps = {step: _ByText(steps[step], else_first, space) for step in steps}
    if horizon is None or "step" not in rows[0]:
        return steps[0]
    if set(steps) != set(range(horizon)):
        raise InputError(
            f"With --horizon {horizon} the steps must be 0 to {horizon - 1}, "
            f"but {path} has {preview(list(steps))}."
        )
    return [steps[step] for step in range(horizon)]


def _entries_by_step(path: Path, rows: list[dict[str, Any]], space: Space) -> dict[Any, _Entries]:
    state_of = Matcher(space.states, "states", complete=is_listed(space))
    action_of = Matcher(space.actions, "actions", complete=bool(space.actions))
    steps: dict[Any, _Entries] = {}
    for row in rows:
        try:
            state, action = state_of(row["state"]), action_of(row["action"])
            entry = steps.setdefault(literal_of(row.get("step", "0")), {}).setdefault(state, {})
            if action in entry or (entry and "probability" not in row):
                raise InputError(
                    "This state already has a row. Give each state one row or, with a "
                    "probability column, one for each action."
                )
            entry[action] = _probability(row.get("probability") or "1")
        except InputError as error:
            cells = ", ".join(f"{name} {cell}" for name, cell in row.items())
            raise InputError(f"{path}, in the row with {cells}: {error}") from None
    return steps


def _rows(path: Path, encoding: str) -> list[dict[str, Any]]:
    """The rows that name an action; --out leaves it blank where a state has none."""
    from bellcert._logs.files import read_text_table

    table = read_text_table(path, encoding=encoding)
    if not {"state", "action"} <= set(table.columns) or table["action"].is_null().all():
        raise InputError(
            f"{path} holds no policy. It needs rows under the columns state and action, and may "
            f"have probability and step; its columns are {', '.join(table.columns)}."
        )
    used = ("step", "state", "action", "probability", OTHER_STATES)
    rows = table.select(n for n in used if n in table).drop_nulls("action").fill_null("").to_dicts()
    if path.suffix.lower() != ".parquet":
        rows = [{name: unescape_formula(cell) for name, cell in row.items()} for row in rows]
    return rows


def _probability(cell: str) -> float:
    # No probability has thousands, so a comma can only be the decimal mark.
    try:
        return float(cell.removesuffix("%").replace(",", ".")) / (100 if "%" in cell else 1)
    except ValueError:
        raise InputError(f"The probability must be a number, not {cell!r}.") from None


@dataclass(frozen=True)
class _ByText(Mapping[Label, Any]):
    """A policy for states that are not listed in advance: each is matched when it is first met."""

    written: Mapping[Label, Any]
    else_first: bool
    # A checkpoint recognises a policy by its repr, which therefore must not change.
    space: Space = field(repr=False)
    _met: _Entries = field(default_factory=dict, repr=False)

    def __getitem__(self, state: Label) -> dict[Label, float]:
        if state not in self._met:
            self._met[state] = self._match(state)
        return self._met[state]

    def _match(self, state: Label) -> dict[Label, float]:
        key = state if state in self.written else literal_of(text_of(state))
        offered = self.space.offered(state)
        if key not in self.written and self.else_first:
            return dict.fromkeys(offered[:1], 1.0)
        action_of = Matcher(offered, "actions", complete=False)
        return {action_of(text_of(action)): p for action, p in self.written[key].items()}

    def __iter__(self) -> Iterator[Label]:
        return iter(self.written)

    def __len__(self) -> int:
        return len(self.written)
