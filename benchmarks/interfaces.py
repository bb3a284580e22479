"""Wall time of each feature from Python and from the command line, on small and large inputs.

python benchmarks/interfaces.py [--write]
"""

import argparse
import contextlib
import runpy
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from publish import publish
from scale import ACTIONS, table, timed

import bellcert as bc

SIZES = {"small": (20, 10**4), "large": (5000, 2 * 10**6)}
ASKED = {"gamma": 0.9, "epsilon": 0.3, "rng": 0}
FLAGS = "--gamma 0.9 --epsilon 0.3 --rng 0"
SIMULATOR = """
import bellcert as bc

def step(state, action, rng):
    return (7 * state + action + int(3 * rng.random())) % {states}, rng.random(), False

source = bc.Simulator(step, states={states}, actions=4, reward_range=(0, 1), start=0)
"""


def write_inputs(states, rows):
    rng = np.random.default_rng(0)
    bc.Model.from_arrays(*table("mixing", ACTIONS * states), layout="sas", start=0).save("m.npz")
    Path("sim.py").write_text(SIMULATOR.format(states=states))
    for action in (0, 1):
        pl.DataFrame({"state": range(states), "action": action}).write_csv(f"p{action}.csv")
    sizes = {"state": states, "action": ACTIONS, "next_state": states}
    columns = {name: rng.integers(size, size=rows) for name, size in sizes.items()}
    pl.DataFrame(columns | {"reward": rng.random(rows)}).write_csv("log.csv")


def features(states):
    """Each feature as a Python call and as the arguments of the command."""
    model, simulator = bc.Model.load("m.npz"), runpy.run_path("sim.py")["source"]
    first, second = [0] * states, [1] * states
    evaluate = partial(bc.evaluate, policy=first, **ASKED)
    optimize = partial(bc.optimize, **ASKED)
    of_model, of_simulator = (
        f"evaluate {s} --policy p0.csv {FLAGS}" for s in ("m.npz", "sim.py:source")
    )
    return {
        "evaluate a model's start": (lambda: evaluate(model), of_model),
        "evaluate all its states": (
            lambda: evaluate(model, start=bc.ALL),
            f"{of_model} --start all",
        ),
        "optimise it": (lambda: optimize(model), f"optimize m.npz {FLAGS}"),
        "optimise it, horizon 10": (
            lambda: optimize(model, horizon=10),
            f"optimize m.npz {FLAGS} --horizon 10",
        ),
        "compare two policies": (
            lambda: bc.compare(model, first, second, **ASKED),
            f"compare m.npz p0.csv p1.csv {FLAGS}",
        ),
        "evaluate a Python simulator": (lambda: evaluate(simulator), of_simulator),
        "the same, with a checkpoint": (
            lambda: evaluate(simulator, checkpoint="python.ckpt"),
            f"{of_simulator} --checkpoint command.ckpt",
        ),
        "the same, with a plot": (
            lambda: evaluate(simulator).plot().savefig("python.png"),
            f"{of_simulator} --plot command.png",
        ),
        "read and optimise a log": (
            lambda: bc.optimize(bc.read_log("log.csv", reward_range=(0, 1)), gamma=0.9),
            "optimize log.csv --gamma 0.9 --reward-range 0 1",
        ),
    }


def measure(states, rows, *, commands=True):
    """For each feature, its seconds from Python and from the command line."""
    times = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs(states, rows)
        for name, (call, arguments) in features(states).items():
            command = [sys.executable, "-m", "bellcert", *arguments.split()]
            run = partial(subprocess.run, command, check=True, capture_output=True)
            times[name] = [timed(call), timed(run) if commands else None]
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update docs/benchmarks.md")
    write = parser.parse_args().write
    measure(5, 100, commands=False)  # loads the libraries and the compiled code
    small, large = (measure(*size) for size in SIZES.values())
    lines = [
        "| Feature | Small, Python | Small, command | Large, Python | Large, command |",
        "|---|--:|--:|--:|--:|",
    ]
    for name in small:
        seconds = " | ".join(f"{each:.2f}" for each in small[name] + large[name])
        lines.append(f"| {name} | {seconds} |")
    print("\n".join(lines))
    if write:
        publish("interfaces", "\n".join(lines))


if __name__ == "__main__":
    main()
