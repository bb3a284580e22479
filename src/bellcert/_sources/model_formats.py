"""The layouts in which known models arrive: outcome rows, arrays, environments and files."""

import json
import os
from collections.abc import Sequence
from typing import Any
from zipfile import BadZipFile

import numpy as np
from scipy import sparse

from bellcert._arguments import PROBABILITY_TOLERANCE
from bellcert._errors import MAX_STATES, InputError, require_within
from bellcert._labels import label_from_json, label_to_json
from bellcert._space import Space, is_positional
from bellcert._table import Table
from bellcert._types import END, Bools, Floats, Ints, Label

_COLUMNS = ("state", "action", "next_state", "probability", "reward", "terminated")
_FORMAT = 1


def table_of_outcomes(
    state: Any, action: Any, next_state: Any, probability: Any, reward: Any, terminated: Any
) -> Table:
    """From columns of labels."""
    size = len(state) if hasattr(state, "__len__") else 1
    ended = np.zeros(size, bool) if terminated is None else terminated
    given = zip(_COLUMNS, (state, action, next_state, probability, reward, ended), strict=True)
    for name, column in given:
        is_column = hasattr(column, "__len__") and len(column) == size
        if not is_column and (name != "action" or column is not None):
            raise InputError(f"{name} must be a list with an entry for each of {size} outcomes.")
    states, (origin, successor) = _number(state, next_state)
    actions: Sequence[Label] = [None]
    taken: Ints = np.zeros(size, np.int64)
    if action is not None:
        actions, (taken,) = _number(action)
    return _table(states, actions, origin, taken, successor, probability, reward, ended)


def table_of_arrays(P: Any, R: Any, layout: str) -> Table:
    """From the arrays of QuantEcon ("sas") or pymdptoolbox ("ass")."""
    if layout not in ("sas", "ass"):
        raise InputError(
            "layout must be 'sas' for P[state, action, next] or 'ass' for P[action, state, next], "
            f"not {layout!r}."
        )
    matrix = _pair_rows(P, layout, "P")
    n_states = matrix.shape[1]
    n_actions = matrix.shape[0] // n_states
    entries = matrix.tocoo()
    state, action = np.divmod(entries.row.astype(np.int64), n_actions)
    reward, offered = _rewards(R, layout, entries)
    empty = offered & (np.diff(matrix.indptr) == 0)
    if empty.any():
        origin, taken = divmod(int(empty.argmax()), n_actions)
        raise InputError(
            f"The probabilities at state {origin}, action {taken} sum to 0; make them sum to 1, "
            "or give the action a reward of -inf to mark it as unavailable."
        )
    kept = offered[entries.row]
    # These layouts write the end of the process as a state that stays where it is, unpaid.
    active = kept & (entries.data != 0) & ((entries.col != state) | (reward != 0))
    absorbing = (np.bincount(state, active, n_states) == 0) & (
        np.bincount(state, kept, n_states) > 0
    )
    columns = (state, action, entries.col, entries.data, reward, absorbing[entries.col])
    return _table(range(n_states), range(n_actions), *(column[kept] for column in columns))


def _rewards(R: Any, layout: str, entries: Any) -> tuple[Floats, Bools]:
    """The reward of each of the `entries` of P, and which pairs are available."""
    n_pairs, n_states = entries.shape
    grid = (n_states, n_pairs // n_states)
    dense = None if _is_sparse(R) else _numbers(R, "R")
    if dense is not None and dense.shape in (grid, grid[:1], (n_pairs,)):
        if dense.shape == (n_pairs,) and layout == "ass":  # in the order of the rows of P
            dense = dense.reshape(-1, n_states).T
        per_pair = np.broadcast_to(dense.reshape(n_states, -1), grid).ravel()
        return per_pair[entries.row], per_pair != -np.inf
    if dense is None or (dense.size == n_pairs * n_states and dense.ndim > 1):
        per_outcome = _pair_rows(R, layout, "R")
        if per_outcome.shape == entries.shape:
            return np.asarray(per_outcome[entries.row, entries.col]), np.ones(n_pairs, bool)
    raise InputError(f"With this P, R must have shape {grid}, {grid[:1]} or the shape of P.")


def table_of_environment(env: Any, make_kwargs: dict[str, Any]) -> tuple[Table, Any]:
    """The table and the start distribution that a toy-text environment publishes."""
    from bellcert._sources.toy_text import is_plain, make_environment, own_start

    env = make_environment(env, make_kwargs)
    if not hasattr(env.unwrapped, "P") or not is_plain(env):
        raise InputError(
            f"{env} publishes no table P that describes it, with its wrappers and options. "
            "Use bellcert.from_gymnasium, which steps the environment itself."
        )
    rows = [
        (state, action, successor, probability, reward, ended)
        for state, by_action in env.unwrapped.P.items()
        for action, outcomes in by_action.items()
        for probability, successor, reward, ended in outcomes
    ]
    return table_of_outcomes(*zip(*rows, strict=True)), own_start(env)


def read_table(path: str | os.PathLike[str]) -> tuple[Table, Any]:
    """The table and the start distribution in an .npz file."""
    try:
        with np.load(path) as file:
            stored = dict(file)
        columns = [stored[name] for name in _COLUMNS]
        sizes = int(stored["n_states"]), int(stored["n_actions"])
        if len({column.shape for column in columns}) > 1:
            raise ValueError("the columns differ in length")
    except (OSError, ValueError, TypeError, EOFError, BadZipFile, KeyError) as error:
        raise InputError(
            f"{os.fspath(path)} cannot be read as a model ({error!r}). It must be an .npz file "
            f"with the arrays {', '.join(_COLUMNS)}, n_states and n_actions."
        ) from None
    if stored.get("format", _FORMAT) > _FORMAT:
        raise InputError(f"{os.fspath(path)} is from a newer Bellcert; upgrade to read it.")
    require_within(max(sizes), MAX_STATES, "states", "merge states that behave alike")
    states, actions = (
        [label_from_json(x) for x in json.loads(str(stored[name]))] if name in stored else range(n)
        for name, n in zip(("states", "actions"), sizes, strict=True)
    )
    start = {states[s]: p for s, p in enumerate(stored.get("start", ())) if p}
    return _table(states, actions, *columns), start or None


def write_table(path: str | os.PathLike[str], table: Table, start: Floats | None) -> None:
    space = table.space
    state, ended = space.pair_state[table.pair], table.successor == END
    columns = (state, space.pair_action[table.pair], np.where(ended, state, table.successor))
    stored: dict[str, Any] = dict(
        zip(_COLUMNS, (*columns, table.probability, table.reward, ended), strict=True)
    )
    stored |= {"format": _FORMAT, "n_states": space.n_states, "n_actions": len(space.actions)}
    stored["start"] = np.zeros(space.n_states) if start is None else start
    for name, labels in (("states", space.states), ("actions", space.actions)):
        if not is_positional(labels):
            stored[name] = json.dumps([label_to_json(label) for label in labels])
    with open(path, "wb") as file:
        np.savez_compressed(file, **stored)


def _number(*columns: Any) -> tuple[Sequence[Label], list[Ints]]:
    """The distinct labels of `columns`, and each column as numbers. Integers are sorted."""
    if all(isinstance(column, np.ndarray) and column.dtype.kind in "iu" for column in columns):
        distinct, numbers = np.unique(np.concatenate(columns), return_inverse=True)
        labels: list[Any] = distinct.tolist()
        encoded = np.split(numbers, len(columns))
    else:
        plain = [column.tolist() if hasattr(column, "tolist") else column for column in columns]
        try:
            labels = list(dict.fromkeys(label for column in plain for label in column))
        except TypeError:
            raise InputError("Labels must be hashable: use tuples for lists and arrays.") from None
        if all(isinstance(label, int | np.integer) for label in labels):
            labels = sorted(int(x) if isinstance(x, np.integer) else x for x in labels)
        index = {label: number for number, label in enumerate(labels)}
        encoded = [np.array([index[label] for label in column], np.int64) for column in plain]
    return (range(len(labels)) if is_positional(labels) else labels), encoded


def _is_sparse(array: Any) -> bool:
    """Whether `array` is a sparse matrix or a list of them."""
    listed = isinstance(array, list | tuple) or getattr(array, "dtype", None) == np.object_
    return any(map(sparse.issparse, array if listed else [array]))


def _numbers(array: Any, name: str) -> Floats:
    try:
        return np.asarray(array, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers, not {array!r:.100}.") from None


def _pair_rows(array: Any, layout: str, name: str) -> Any:
    """A CSR array of shape (S·A, S), with the pairs of one state consecutive."""
    if not _is_sparse(array):
        array = _numbers(array, name)
        square = array.ndim == 3 and array.shape[layout == "ass"] == array.shape[2]
        if not array.size or not (square or array.ndim == 2):
            raise InputError(f"{name} has shape {array.shape}, which is not the layout {layout!r}.")
        array = array.reshape(-1, array.shape[-1])
    elif isinstance(array, list | tuple | np.ndarray):
        array = sparse.vstack(list(array))
    rows = sparse.csr_array(array, dtype=float)
    if rows.shape[0] % rows.shape[1]:
        raise InputError(f"{name} has {rows.shape[0]} rows, not one for each state and action.")
    if layout == "ass":
        return rows[np.arange(rows.shape[0]).reshape(-1, rows.shape[1]).T.ravel()]
    return rows


def _table(states: Sequence[Label], actions: Sequence[Label], *columns: Any) -> Table:
    """From numbered columns, in the order of `_COLUMNS`."""
    state, action, successor = (np.asarray(column, np.int64) for column in columns[:3])
    probability, reward = _numbers(columns[3], "probability"), _numbers(columns[4], "reward")
    ended = np.asarray(columns[5])
    if not len(state):
        raise InputError("The model has no outcomes; give at least one.")
    if ended.dtype.kind not in "biuf" or not np.isin(ended, (0, 1)).all():
        raise InputError("terminated must be True or False for each outcome.")
    for numbers, labels in ((state, states), (action, actions), (successor, states)):
        if numbers.min() < 0 or numbers.max() >= len(labels):
            raise InputError("The model numbers a state or action outside n_states or n_actions.")
    keys, pair = np.unique(state * len(actions) + action, return_inverse=True)
    space = Space(states, actions, *np.divmod(keys, len(actions)))
    successor = np.where(ended, END, successor)
    totals = np.bincount(pair, probability)
    stranded = (successor != END) & (np.diff(space.first_pair) == 0)[successor] & (probability > 0)
    unbalanced = abs(totals - 1)[pair] > PROBABILITY_TOLERANCE
    for broken, fault in (
        (~(probability >= 0), "has the probability {p}; make it at least 0"),
        (unbalanced, "has probabilities that sum to {total:.9g}; make them sum to 1"),
        (~np.isfinite(reward), "has the reward {r}; make it finite"),
        (stranded, "leads to {outcome}, which has no outcomes; add some, or mark it terminated"),
    ):
        if broken.any():
            row = broken.argmax()
            details = {"p": probability[row], "total": totals[pair[row]], "r": reward[row]}
            fault = fault.format(outcome=space.describe_outcome(successor[row]), **details)
            raise InputError(f"The model at {space.describe(pair[row])} {fault}.")
    order = np.lexsort((successor, pair))
    order = order[probability[order] > 0]
    share = probability[order] / totals[pair[order]]
    return Table(space, pair[order], successor[order], share, reward[order])
