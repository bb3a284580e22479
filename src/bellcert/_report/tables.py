"""A result as a data frame, as JSON, and as a file that can be read back as a policy."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bellcert._policy import OpenPolicy
from bellcert._report.labels import escape_formula, plain, text_of, texts_of
from bellcert._result import Check, Interval, Need, Result, Tables
from bellcert._types import Ints, Label

if TYPE_CHECKING:
    import polars

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
OTHER_STATES, FIRST_ACTION = "other_states", "first action"
"""The column, and its text, which say what a written policy does in the states not listed."""

_JSON_FIELDS = (
    *("start", "error", "policy_gap", "standard_error", "samples", "certified", "stop_reason"),
    *("decision", "certificates", "notes", "samples_needed", "needs", "states", "actions"),
    *("value", "lower", "upper", "q", "q_lower", "q_upper", "history"),
)


def policy_steps(result: Result) -> Sequence[Mapping[Any, Any]]:
    """The returned policy as one mapping for each step: none, one, or as many as the horizon."""
    return [result.policy] if isinstance(result.policy, Mapping) else result.policy or []


def has_open_policy(result: Result) -> bool:
    return any(isinstance(policy, OpenPolicy) for policy in policy_steps(result))


def draws_by_state(tables: Tables) -> Ints:
    return np.bincount(tables.space.pair_state, tables.draws, tables.space.n_states).astype(int)


def to_frame(result: Result) -> "polars.DataFrame":
    """One row for each state; or the one row "start", if single states were not certified.

    With a horizon, `value` and `action` are those of the first step.
    """
    import polars as pl

    tables = result.tables
    if tables is None:
        assert result.start is not None  # a result has a start or states
        return pl.DataFrame([{"state": "start", **result.start._asdict()}]).fill_nan(None)
    space = tables.space
    columns: dict[str, Any] = {"state": _label_column(space.states), **tables.values._asdict()}
    if steps := policy_steps(result):
        columns["action"] = _action_column(result, steps[0])
    columns["samples"] = draws_by_state(tables)
    if result.question.target == "q":
        grids = [space.to_grid(band) for band in tables.action_values]
        for number, action in enumerate(texts_of(space.actions)):
            for name, grid in zip(("q", "q_lower", "q_upper"), grids, strict=True):
                columns[f"{name}[{action}]"] = grid[:, number]
    return pl.DataFrame(columns).fill_nan(None)


def write_table(result: Result, path: Path) -> None:
    """Write `to_frame`, with what else the policy needs: later steps, and states not met."""
    import polars as pl

    frame = to_frame(result)
    if isinstance(result.policy, Sequence) and result.tables is not None:
        later = [
            pl.DataFrame({"state": frame["state"], "action": _action_column(result, policy)})
            for policy in result.policy[1:]
        ]
        frame = pl.concat([frame, *later], how="diagonal")
        frame.insert_column(0, (pl.int_range(pl.len()) // len(result.states)).alias("step"))
    if has_open_policy(result):
        frame = frame.with_columns(pl.lit(FIRST_ACTION).alias(OTHER_STATES))
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        frame.write_parquet(path)
    else:
        cells = pl.col(pl.String).map_elements(escape_formula, pl.String)
        frame.with_columns(cells).write_csv(path, separator="\t" if suffix == ".tsv" else ",")


def to_json(result: Result) -> str:
    """Strict JSON: an infinite bound and a missing entry are both null."""
    steps = [[policy.get(state) for state in result.states] for policy in policy_steps(result)]
    document = {
        "question": asdict(result.question),
        **{name: getattr(result, name) for name in _JSON_FIELDS},
        "policy": steps[0] if isinstance(result.policy, Mapping) else steps or None,
    }
    return json.dumps(_strict(document), allow_nan=False)


def _strict(item: Any) -> Any:
    if isinstance(item, np.ndarray):
        return np.ma.masked_invalid(item).tolist()
    if isinstance(item, Interval | Check | Need):
        item = item._asdict()
    if isinstance(item, dict):
        return {name: _strict(entry) for name, entry in item.items()}
    if isinstance(item, list | tuple):
        return [_strict(entry) for entry in item]
    item = plain(item)
    if isinstance(item, float):
        return item if math.isfinite(item) else None
    return item if item is None or isinstance(item, str | int) else text_of(item)


def _label_column(labels: Sequence[Label]) -> "polars.Series":
    """Whole numbers stay numbers; other labels, which no one column type holds, become text."""
    import polars as pl

    numbers = [plain(label) for label in labels]
    if all(type(number) is int and abs(number) < 2**63 for number in numbers):
        return pl.Series(numbers, dtype=pl.Int64)
    return pl.Series(texts_of(labels), dtype=pl.String)


def _action_column(result: Result, policy: Mapping[Any, Any]) -> "polars.Series":
    import polars as pl

    numbers = {action: number for number, action in enumerate(result.actions)}
    chosen = [numbers[policy[state]] if state in policy else None for state in result.states]
    return _label_column(result.actions).gather(pl.Series(chosen, dtype=pl.Int64))
