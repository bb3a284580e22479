"""Puts rows in the order of their episodes, and settles what that order leaves open."""

from collections.abc import Iterable, Iterator
from itertools import pairwise, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellcert._compiled import kernel
from bellcert._logs.rows import Rows
from bellcert._space import pointer
from bellcert._types import Bools, Ints


class Scattered(Exception):
    """The log cannot be read a few episodes at a time."""


def whole_episodes(batches: Iterable[Rows]) -> Iterator[Rows]:
    """The same rows, in batches that split no episode, if each episode's rows are together."""
    held: list[Rows] = []
    latest = 0
    for rows in filter(len, batches):
        episode = rows["episode"]  # numbered in order of first appearance
        if episode[0] < latest or not _is_sorted(episode, None):
            raise Scattered
        head = int(np.searchsorted(episode, latest, "right"))
        if head < len(rows) and held:
            yield Rows.join([*held, rows.between(0, head)])
            held, rows = [], rows.between(head, len(rows))
        held.append(rows)
        latest = episode[-1]
    if not held:
        raise Scattered
    yield Rows.join(held)


def whole_runs(rows: Rows, size: int) -> Iterator[Rows]:
    """Sorted rows in batches of about `size`, each of which "begins" an episode."""
    starts = np.append(np.flatnonzero(rows["begins"]), len(rows))
    cuts = starts[np.searchsorted(starts, [*range(0, len(rows), size), len(rows)])]
    return starmap(rows.between, pairwise(np.unique(cuts)))


def sort_rows(rows: Rows, repeated_times: str | None) -> None:
    """Sort by episode and time, and add "begins", which marks each episode's first row."""
    episode = rows.arrays.pop("episode", np.zeros(len(rows), np.int32))
    if not _is_sorted(episode, rows.arrays.get("time")):
        episode = (episode - episode.min()).astype(np.int32, copy=False)
        starts = pointer(episode, 0)
        order = _grouped(episode, starts)
        if "time" in rows:
            wide = np.promote_types(rows["time"].dtype, np.int32)  # fewer kernels to compile
            _sort_runs(order, starts, rows["time"].astype(wide, copy=False))
        rows.keep(order)
        episode = np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))
    rows["begins"] = episode != before(episode)
    rows["begins"][:1] = True
    if "time" in rows:
        _settle_repeated_times(rows, repeated_times)


def settle_late_rows(rows: Rows, closes: Bools, after_terminal: str | None) -> None:
    """Deal with rows that follow one which `closes` their episode."""
    late = before(closes) & ~rows["begins"]
    if not late.any():
        return
    if after_terminal is None:
        rows.refuse(
            late,
            f"follows row {rows['number'][late.argmax() - 1]}, which ended its episode. Pass "
            "after_terminal='drop' to ignore such rows, or after_terminal='restart' to read them "
            "as a new episode",
        )
    if after_terminal == "drop":
        passed = np.cumsum(late)
        rows.keep(passed == np.maximum.accumulate(passed * rows["begins"]))
    else:
        rows["begins"] = rows["begins"] | late
        rows.keep(~(late & rows["terminal"]))  # a stay in a terminal state is not a new episode


def counts_steps(rows: Rows) -> bool:
    """Whether times that are numbers mostly go up by 1, so that a jump shows a missing step."""
    within = ~rows["begins"]
    single = within & (_jumps(rows) == 1)
    return bool(2 * np.count_nonzero(single) > np.count_nonzero(within))


def skipped_steps(rows: Rows) -> Bools:
    """Where times count steps: the rows that come after a jump."""
    jump = _jumps(rows)
    skipped: Bools = ~rows["begins"] & (jump != 1) & (jump != 0)
    return skipped


def before(array: NDArray[Any]) -> NDArray[Any]:
    """Each row's predecessor. The first row gets the last."""
    return np.roll(array, 1)


def after(array: NDArray[Any]) -> NDArray[Any]:
    """Each row's successor. The last row gets the first, so `after(begins)` marks last rows."""
    return np.roll(array, -1)


def depths(begins: Bools) -> Ints:
    """Each row's place in its episode, from 0."""
    places = np.arange(len(begins), dtype=np.int32)
    places -= np.maximum.accumulate(places * begins)
    return places


def _jumps(rows: Rows) -> NDArray[Any]:
    jumps: NDArray[Any] = rows["time"] - before(rows["time"])
    return jumps.round(5) if jumps.dtype.kind == "f" else jumps  # 2.3 − 1.3 is not quite 1


def _is_sorted(episode: Ints, time: NDArray[Any] | None) -> bool:
    if (episode[1:] < episode[:-1]).any():
        return False
    return time is None or not ((time[1:] < time[:-1]) & (episode[1:] == episode[:-1])).any()


def _settle_repeated_times(rows: Rows, repeated_times: str | None) -> None:
    repeats = (rows["time"] == before(rows["time"])) & ~rows["begins"]
    if repeated_times == "keep" or not repeats.any():
        return
    if repeated_times is None:
        rows.refuse(
            repeats,
            f"has the same time as row {rows['number'][repeats.argmax() - 1]} of its episode. "
            "Pass repeated_times='keep' if both are steps, in the order of the file, or "
            "repeated_times='first' or repeated_times='last' to count only one. If they belong to "
            "different episodes, use columns= to map episode to its column",
        )
    begins = rows["begins"][~repeats]
    rows.keep(~repeats if repeated_times == "first" else ~after(repeats))
    rows["begins"] = begins


@kernel
def _grouped(episode: Ints, starts: Ints) -> Ints:
    """A stable counting sort."""
    order, free = np.empty(len(episode), np.int32), starts.copy()
    for row in range(len(episode)):
        order[free[episode[row]]] = row
        free[episode[row]] += 1
    return order


@kernel
def _sort_runs(order: Ints, starts: Ints, time: Ints) -> None:
    for episode in range(len(starts) - 1):
        run = order[starts[episode] : starts[episode + 1]]
        if len(run) > 1:
            run[:] = run[np.argsort(time[run], kind="mergesort")]
