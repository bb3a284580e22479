"""The progress bar: width, samples and estimated time left, on stderr or in a notebook cell."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from rich.table import Table

Show: TypeAlias = Callable[[int, float, float | None, int | None], None]
"""`show(samples, error, goal, samples_left)`; the last two are None where they are not known."""

_Paint: TypeAlias = Callable[["Table"], object]

_SECONDS_PER_FRAME = 0.1
_SECONDS_PER_LOG_LINE = 10.0
_YEAR = 365 * 86400


@contextmanager
def progress_bar(progress: bool | None) -> Iterator[Show]:
    """A function to call as often as is convenient. None means on for terminals and notebooks."""
    notebook = "ipykernel" in sys.modules
    terminal = sys.stderr is not None and sys.stderr.isatty()
    if not (notebook or terminal if progress is None else progress):
        yield lambda samples, error, goal, samples_left: None
    elif terminal or notebook:
        with _terminal() if terminal else _notebook() as paint:
            yield _throttled(paint, _SECONDS_PER_FRAME)
    else:
        from rich.console import Console

        yield _throttled(Console(stderr=True).print, _SECONDS_PER_LOG_LINE)


@contextmanager
def _terminal() -> Iterator[_Paint]:
    from rich.console import Console
    from rich.live import Live

    # No refresh thread, since workers may be started meanwhile; and stdout stays the user's.
    with Live(
        console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False
    ) as live:
        yield lambda line: live.update(line, refresh=True)


@contextmanager
def _notebook() -> Iterator[_Paint]:
    # rich's own live display needs ipywidgets; an updatable output needs only the kernel.
    handle = sys.modules["IPython.display"].display({}, raw=True, display_id=True)
    try:
        yield handle.update
    finally:
        handle.update({"text/plain": ""}, raw=True)


def _throttled(paint: _Paint, pause: float) -> Show:
    first: tuple[float, int] | None = None
    due = -math.inf

    def show(samples: int, error: float, goal: float | None, samples_left: int | None) -> None:
        nonlocal first, due
        now = time.monotonic()
        if now < due:
            return
        due = now + pause
        # The pace counts from the first call: a resumed run starts with samples already made.
        first = first or (now, samples)
        seconds_left = None
        if samples_left is not None and samples > first[1]:
            seconds_left = samples_left * (now - first[0]) / (samples - first[1])
        paint(_line(samples, error, goal, samples_left, seconds_left))

    return show


def _line(
    samples: int,
    error: float,
    goal: float | None,
    samples_left: int | None,
    seconds_left: float | None,
) -> "Table":
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    words = f"±{error:.3g}" if goal is None else f"±{error:.3g} (goal ±{goal:.3g})"
    words += f"  {samples:,} samples"
    if seconds_left is not None and seconds_left > _YEAR:
        words += "  over a year left"
    elif seconds_left is not None:
        words += f"  about {timedelta(seconds=math.ceil(seconds_left))} left"
    total = None if samples_left is None else samples + samples_left
    line = Table.grid(padding=(0, 1))
    line.add_row(ProgressBar(total, samples, width=16), words)
    return line
