"""Draws the paper's figures and writes their numbers."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import loky
import numpy as np
import polars as pl
from matplotlib.figure import Figure
from rich.console import Console
from rich.progress import track

from bellcert._arguments import whole_number
from bellcert._errors import InputError
from bellcert.empire._experiments import CASES, one_run, summarise, trial
from bellcert.empire._figures import error_figure, run_figure, saving_figure

__all__ = ["reproduce"]

DEFAULT_TRIALS = 20


def reproduce(
    out: Path, *, trials: int | None = None, rng: int | None = None, progress: bool | None = None
) -> list[Path]:
    """Write Figures 1a, 1b, 2, 3 and 4 into the folder `out`, as PNG and as CSV, using every core.

    Parameters
    ----------
    trials
        Runs for each point; 20 by default, and 1000 in the paper.
    rng
        A seed. The numbers do not depend on how many cores there are.
    progress
        Whether to show a progress bar; by default on terminals and in notebooks.

    Returns
    -------
    The files written.
    """
    trials = DEFAULT_TRIALS if trials is None else whole_number(trials, "trials")
    generator = np.random.default_rng(None if rng is None else whole_number(rng, "rng", 0))
    out = Path(out)
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{out} cannot be the output folder ({error}); choose another.") from None
    first, *seeds = generator.integers(2**63, size=1 + trials * len(CASES)).tolist()
    summary = summarise(_run_trials(seeds, progress))
    written = []
    for name, figure, numbers in _drawings(one_run(first), summary):
        picture, table = out / f"figure-{name}.png", out / f"figure-{name}.csv"
        figure.savefig(picture)
        numbers.write_csv(table)
        written += [picture, table]
    return written


def _run_trials(seeds: list[int], progress: bool | None) -> pl.DataFrame:
    console = Console(stderr=True)
    shown = console.is_terminal or console.is_jupyter if progress is None else progress
    executor = loky.ProcessPoolExecutor(env={"OPENBLAS_NUM_THREADS": "1"})
    try:
        futures = [executor.submit(trial, case, seed) for case, seed in zip(cycle(CASES), seeds)]
        watched = track(futures, "Trials", console=console, disable=not shown)
        return pl.DataFrame([row for future in watched for row in future.result()])
    finally:
        executor.shutdown(kill_workers=True)  # after Ctrl-C, do not wait for the queued trials


def _drawings(
    points: pl.DataFrame, summary: pl.DataFrame
) -> Iterator[tuple[str, Figure, pl.DataFrame]]:
    yield "1a", run_figure(points), points
    shared = ("rule", "lam", "gamma", "epsilon", "trials")
    for optimizing, saving, error in ((False, "1b", "2"), (True, "3", "4")):
        rows = summary.filter(optimizing=optimizing)
        yield saving, saving_figure(rows), rows.select(*shared, "median_sweeps", "^.*_saving$")
        yield error, error_figure(rows), rows.select(*shared, "^.*_(error|bound)$", "violations")
