"""Time and peak memory of `read_log` on large logs, against bare polars on the same file.

    python benchmarks/logs.py [--rows 50000000] [--repeats 3] [--only transitions]

Each run has a process of its own, and reads a small file first so that imports and compiled code
are loaded. Files go to a temporary folder, one at a time.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import bellcert as bc

STATES, ACTIONS, SUCCESSORS, EPISODE_LENGTH = 1000, 4, 5, 20


def transitions(rows: int, rng: np.random.Generator) -> Iterator[pl.DataFrame]:
    for start in range(0, rows, 1_000_000):
        size = min(rows - start, 1_000_000)
        state, action = rng.integers(STATES, size=size), rng.integers(ACTIONS, size=size)
        yield pl.DataFrame(
            {
                "state": state,
                "action": action,
                "reward": rng.random(size).round(3),
                "next_state": (7 * state + action + rng.integers(SUCCESSORS, size=size)) % STATES,
                "terminated": rng.random(size) < 0.05,
            }
        )


def sequences(rows: int, rng: np.random.Generator) -> Iterator[pl.DataFrame]:
    """One step of every episode at a time, in a random order of both."""
    size = rows // EPISODE_LENGTH
    moves = rng.integers(SUCCESSORS, size=(EPISODE_LENGTH, size), dtype=np.int16)
    moves[0] = rng.integers(STATES, size=size)
    states = moves.cumsum(axis=0, dtype=np.int16) % STATES
    for step in rng.permutation(EPISODE_LENGTH):
        order = rng.permutation(size)
        yield pl.DataFrame({"episode": order, "time": step, "state": states[step, order]})


def episodes(rows: int, rng: np.random.Generator) -> Iterator[pl.DataFrame]:
    """Transition rows with episode ids and times, which must be put in order as well."""
    steps = pl.concat(sequences(rows, rng)).sort("episode", "time")
    last = pl.col("time") == EPISODE_LENGTH - 1
    yield steps.with_columns(
        action=rng.integers(ACTIONS, size=steps.height),
        reward=rng.random(steps.height).round(3),
        next_state=pl.when(~last).then(pl.col("state").shift(-1)),
        terminated=last,
    )


def scan(path: Path) -> pl.LazyFrame:
    return pl.scan_csv(path) if path.suffix == ".csv" else pl.scan_parquet(path)


def group(path: Path) -> None:
    cell = ("state", "action", "next_state", "terminated")
    scan(path).group_by(cell).agg(pl.len(), pl.col("reward").mean()).collect()


def sort_and_group(path: Path) -> None:
    steps = scan(path).sort("episode", "time").with_columns(next=pl.col("state").shift(-1))
    within = pl.col("episode") == pl.col("episode").shift(-1)
    steps.filter(within).group_by("state", "next").len().collect()


def read_transitions(path: Path) -> None:
    bc.read_log(path, reward_range=(0, 1))


def read_sequences(path: Path) -> None:
    bc.read_log(path, rewards={0: 1}, ends="censored")


CASES = {
    "transitions": (transitions, group, read_transitions),
    "episodes": (episodes, group, read_transitions),
    "sequences": (sequences, sort_and_group, read_sequences),
}


def write(case: str, rows: int, path: Path) -> None:
    frame = pl.concat(CASES[case][0](rows, np.random.default_rng(0)))
    (frame.write_csv if path.suffix == ".csv" else frame.write_parquet)(path)


def measure(task: Callable[[Path], None], small: Path, large: Path) -> tuple[float, float]:
    task(small)
    began = time.perf_counter()
    task(large)
    peak_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.perf_counter() - began, peak_kib * 1024 / 1e9


def isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def compare(case: str, suffix: str, rows: int, repeats: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, f"small.{suffix}"), Path(folder, f"large.{suffix}")
        isolated(write, case, 10_000, small)
        isolated(write, case, rows, large)
        runs = np.array(
            [[isolated(measure, t, small, large) for t in CASES[case][1:]] for _ in range(repeats)]
        )
        size = large.stat().st_size / 1e9
    (bare, ours), (bare_peak, our_peak) = runs[..., 0].min(axis=0), runs[..., 1].max(axis=0)
    return (
        f"| {case}, {suffix}, {size:.2f} GB | {ours:.1f} s, {our_peak:.2f} GB "
        f"| {bare:.1f} s, {bare_peak:.2f} GB | {ours / bare:.1f}× |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="the fastest run counts")
    parser.add_argument("--only", choices=CASES)
    options = parser.parse_args()
    print("| Log | `read_log` | Bare polars | Time ratio |\n|---|---|---|---|")
    for case in [options.only] if options.only else CASES:
        for suffix in ("parquet", "csv"):
            print(compare(case, suffix, options.rows, options.repeats), flush=True)


if __name__ == "__main__":
    main()
