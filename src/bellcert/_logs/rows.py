"""The rows of a log as arrays of numbers."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bellcert._errors import InputError
from bellcert._logs.distinct import Coder, keys_of
from bellcert._logs.files import Sheet, is_blank
from bellcert._logs.labels import BLANK, Vocabulary
from bellcert._logs.values import BadValue, Numbers, Times, flag, refuse
from bellcert._numbering import Numbering
from bellcert._types import Bools, Ints


@dataclass
class Rows:
    """One array for each part that the log has, and each row's "number" for messages.

    Labels are codes, a blank reward is NaN, and both flags are always there.
    """

    sheet: Sheet
    arrays: dict[str, NDArray[Any]]

    @staticmethod
    def join(batches: Iterable["Rows"]) -> "Rows":
        """All of at least one batch."""
        parts: dict[str, list[NDArray[Any]]] = {}
        for rows in batches:
            for part, array in rows.arrays.items():
                parts.setdefault(part, []).append(array)
        return Rows(rows.sheet, {part: np.concatenate(parts.pop(part)) for part in list(parts)})

    def __len__(self) -> int:
        return len(self["state"])

    def __contains__(self, part: str) -> bool:
        return part in self.arrays

    def __getitem__(self, part: str) -> NDArray[Any]:
        return self.arrays[part]

    def __setitem__(self, part: str, array: NDArray[Any]) -> None:
        self.arrays[part] = array

    def keep(self, chosen: Bools | Ints) -> None:
        """Select or reorder in place, so that only one array at a time is held twice."""
        for part, array in self.arrays.items():
            self[part] = array[chosen]

    def between(self, start: int, stop: int) -> "Rows":
        return Rows(self.sheet, {part: array[start:stop] for part, array in self.arrays.items()})

    def narrowed(self) -> "Rows":
        return Rows(self.sheet, {part: narrowed(array) for part, array in self.arrays.items()})

    def refuse(self, wrong: Bools, complaint: str, kind: type[InputError] = InputError) -> None:
        if wrong.any():
            raise self.sheet.error(self["number"][wrong.argmax()], complaint, kind)


class Parser:
    """Reads the columns at `positions`, and numbers their labels in `states` and `actions`."""

    def __init__(
        self,
        sheet: Sheet,
        positions: Mapping[str, int],
        states: Vocabulary,
        actions: Vocabulary,
        times: Times,
        decimal: str | None,
    ) -> None:
        self._sheet, self._positions = sheet, positions
        self._ids = Numbering()
        rewards, counts = Numbers(decimal), Numbers(decimal)
        self._readers: dict[str, Callable[[pl.Series], NDArray[Any]]] = {
            "state": Coder(states.code),
            "next_state": Coder(states.code),
            "action": Coder(actions.code),
            "reward": lambda column: rewards.real(column).to_numpy(),
            "count": lambda column: counts.counts(column).to_numpy(),
            "terminated": partial(_flags, Coder(flag)),
            "truncated": partial(_flags, Coder(flag)),
            "episode": self._episodes,
            "time": lambda column: times(column).to_numpy(),
        }

    def __iter__(self) -> Iterator[Rows]:
        positions = list(self._positions.values())
        if len(positions) == 1:  # only the other columns can tell a blank row from a missing state
            positions += [p for p in range(len(self._sheet.header)) if p not in positions]
        empty = True
        for first, frame in self._sheet.batches(positions):
            numbers = np.arange(first, first + frame.height)
            filled = _filled_rows(frame)
            if filled is not None:
                frame, numbers = frame.filter(filled), numbers[filled]
            if frame.height:
                empty = False
                yield self._parse(frame, numbers)
        if empty:
            raise InputError(f"{self._sheet.name} has no rows below its header.")

    def _parse(self, frame: pl.DataFrame, numbers: Ints) -> Rows:
        self._refuse_second_header(frame, numbers)
        unset = np.zeros(frame.height, bool)
        arrays = {"number": numbers, "terminated": unset, "truncated": unset}
        for (part, position), column in zip(self._positions.items(), frame, strict=False):
            name = self._sheet.header[position]
            try:
                arrays[part] = self._readers[part](column)
            except BadValue as bad:
                value = column[bad.position]
                shown = "nothing" if value is None else f"{value!r:.60}"
                complaint = f"has {shown} in column {name!r}, {bad.complaint}"
                raise self._sheet.error(numbers[bad.position], complaint) from None
            except pl.exceptions.PolarsError:
                raise InputError(
                    f"Column {name!r} of {self._sheet.name} holds {column.dtype}, which cannot be "
                    f"read as the {part}. Convert it to numbers or text."
                ) from None
        rows = Rows(self._sheet, arrays)
        rows.refuse(rows["state"] == BLANK, "has no state. Fill it in")
        return rows

    def _refuse_second_header(self, frame: pl.DataFrame, numbers: Ints) -> None:
        if self._sheet.typed or len(self._positions) == 1:
            return
        names = (self._sheet.header[position] for position in self._positions.values())
        same = reduce(operator.and_, map(operator.eq, frame[:, :2], names))
        if same.any():
            raise self._sheet.error(
                numbers[same.arg_true()[0]],
                "repeats the header, as when files are joined. Remove it, and see that no two "
                "files use the same episode id",
            )

    def _episodes(self, column: pl.Series) -> NDArray[Any]:
        """Equal integers for equal ids. There may be millions, so Python sees none of them."""
        refuse(is_blank(column), "but every row needs its episode. Fill it in")
        ids = column.str.strip_chars() if column.dtype == pl.String else column
        return self._ids(keys_of(ids))[0]


def _flags(coder: Coder, column: pl.Series) -> NDArray[Any]:
    return column.fill_null(False).to_numpy() if column.dtype == pl.Boolean else coder(column) == 1


def _filled_rows(frame: pl.DataFrame) -> Bools | None:
    """Which rows are not blank; None, at little cost, if all of them."""
    if not all(is_blank(column).any() for column in frame):
        return None
    return ~reduce(operator.and_, map(is_blank, frame)).to_numpy()


def narrowed(array: NDArray[Any]) -> NDArray[Any]:
    """Integers in as little memory as holds them."""
    if array.dtype.kind in "iu" and len(array):
        return array.astype(np.min_scalar_type(min(int(array.min()), -int(array.max()) - 1)))
    return array
