"""What Bellcert adds to the time of a simulator, as a Markdown table. Run it on two idle cores.

    python benchmarks/throughput.py [--write]

Every time is the best of a few runs, so compiled code is loaded and workers have started.
Work in one process is timed in processor seconds, and the rest by the clock.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from publish import publish

import bellcert as bc

STATES, STEPS, SLOW_STEPS, VECTOR_STEPS, UPDATES = 20, 1_000_000, 20_000, 50_000_000, 500_000
Row = tuple[str, str, str]


def seconds(
    work: Callable[[], Any], repeats: int = 3, clock: Callable[[], float] = time.perf_counter
) -> float:
    times = []
    for _ in range(repeats):
        began = clock()
        work()
        times.append(clock() - began)
    return min(times)


cpu_seconds = partial(seconds, clock=time.process_time)


def quick(state: int, action: int, rng: np.random.Generator) -> tuple[int, float, bool]:
    """About 2 µs, for which the target of 1.5× is set."""
    after = (state + int(3 * rng.random())) % STATES
    return after, rng.random() * rng.random() * rng.random(), rng.random() < 0.02


def slow(state: int, action: int, rng: np.random.Generator) -> tuple[int, float, bool]:
    until = time.thread_time() + 0.001
    while time.thread_time() < until:
        pass
    return quick(state, action, rng)


def vectorised(states: Any, actions: Any, rng: np.random.Generator) -> tuple[Any, Any, bool]:
    uniform = rng.random(len(states))
    return (uniform * STATES).astype(np.int64), uniform, False


def simulator(step: Any, **options: Any) -> bc.Simulator:
    return bc.Simulator(step, **{"states": STATES, "actions": 2, "reward_range": (0, 1)} | options)


def evaluate(source: bc.Simulator, steps: int, **options: Any) -> bc.Result:
    policy = dict.fromkeys(range(STATES), 0)
    return bc.evaluate(source, policy, gamma=0.95, max_samples=steps, rng=0, **options)


def python_steps() -> Iterator[Row]:
    def bare() -> None:
        rng = np.random.default_rng(0)
        for _ in range(STEPS):
            quick(0, 0, rng)

    for name, run in (
        ("single draws", partial(evaluate, simulator(quick), STEPS)),
        ("episodes", partial(evaluate, simulator(quick, states=None), STEPS, start=0, horizon=50)),
    ):
        # In turn, so that a slow spell of the machine falls on both.
        rounds = [[cpu_seconds(work, 1) for work in (bare, run)] for _ in range(5)]
        floor, taken = np.min(rounds, axis=0)
        what = f"Python step of {floor / STEPS * 1e6:.1f} µs, {name}: time over a bare loop"
        added = f"{(taken - floor) / STEPS * 1e6:.2f} µs more"
        yield what, f"{taken / floor:.2f}× ({added})", "at most 1.5×"


def slow_steps() -> Iterator[Row]:
    from dask import config
    from distributed import Client, LocalCluster

    run = partial(evaluate, simulator(slow), SLOW_STEPS)
    one, two = seconds(run, 1), seconds(partial(run, workers=2), 2)
    yield "1 ms steps: speed of 2 workers over one", f"{one / two:.2f}×", "at least 1.8×"
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # Dask's own profiling would take its share of the two cores.
    watchers = ("worker.profile.enabled", "admin.system-monitor.gil.enabled")
    quiet = config.set({f"distributed.{name}": False for name in watchers})
    with quiet, LocalCluster(n_workers=2, **local) as cluster, Client(cluster) as client:
        dask = seconds(partial(run, executor=client), 2)
    yield "1 ms steps: time of Dask over 2 workers", f"{dask / two:.2f}×", "at most 1.1×"


def vector_steps() -> Iterator[Row]:
    taken = cpu_seconds(partial(evaluate, simulator(vectorised, vectorized=True), VECTOR_STEPS), 2)
    yield "Vectorised simulator: draws a second", f"{VECTOR_STEPS / taken:.2g}", "at least 2e+07"


def monitor_updates() -> Iterator[Row]:
    rows = [(i % STATES, i % 2, 0.5, (7 * i) % STATES, i % 50 == 0) for i in range(UPDATES)]

    def append() -> None:
        kept = []
        for state, action, reward, after, ended in rows:
            kept.append((state, action, reward, after, ended))

    def update() -> None:
        monitor = bc.Monitor(gamma=0.9, states=STATES, actions=2, reward_range=(0, 1))
        for state, action, reward, after, ended in rows:
            monitor.update(state, action, reward, after, ended)

    extra = (cpu_seconds(update) - cpu_seconds(append)) / UPDATES * 1e6
    yield "`Monitor.update`: time beyond a list append", f"{extra:.2f} µs", "at most 1 µs"


def start_up() -> Iterator[Row]:
    small = "optimize FrozenLake-v1 --gamma 0.5 --epsilon 0.1 --rng 0"
    for name, arguments, target in (
        ("import bellcert", ["-c", "import bellcert"], 0.5),
        ("bellcert --help", ["-m", "bellcert", "--help"], 0.5),
        (f"bellcert {small}", ["-m", "bellcert", *small.split()], 2),
    ):
        run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
        yield f"`{name}`", f"{seconds(run):.2f} s", f"under {target} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update docs/benchmarks.md")
    write = parser.parse_args().write
    lines = ["| Measurement | Result | Target |", "|---|---|---|"]
    print(*lines, sep="\n")
    for measure in (python_steps, vector_steps, monitor_updates, start_up, slow_steps):
        for row in measure():
            lines.append(f"| {' | '.join(row)} |")
            print(lines[-1], flush=True)
    if write:
        publish("throughput", "\n".join(lines))


if __name__ == "__main__":
    main()
