"""Bellcert beside PyDSMC's sound mode, on episodes of the real FrozenLake-v1.

Needs `pip install pydsmc`. Exits with 1 if a target is missed.

python benchmarks/pydsmc_peer.py [--write]
"""

import logging
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from operator import attrgetter
from typing import NamedTuple

import gymnasium
import numpy as np
from publish import table
from report import Target, finish, options
from trials import ROUNDING, excludes

import bellcert as bc

try:
    import pydsmc
except ModuleNotFoundError:
    sys.exit("This benchmark needs PyDSMC: pip install pydsmc")

ENVIRONMENT, GAMMA, EPSILON, DELTA = "FrozenLake-v1", 0.95, 0.01, 0.05
# PyDSMC ends an episode at the time limit. Bellcert does so only if it is given a horizon.
HORIZON = gymnasium.spec(ENVIRONMENT).max_episode_steps
WARM_UP_EPSILON = 0.2
LEAST_GAIN = 5


class Counted(gymnasium.Wrapper):
    """Both tools' steps are counted here, whatever they report."""

    steps = 0

    def step(self, action):
        Counted.steps += 1
        return self.env.step(action)


class Run(NamedTuple):
    exact: float
    lower: float
    upper: float
    steps: int
    seconds: float

    @property
    def right(self) -> bool:
        narrow = self.upper - self.lower <= 2 * EPSILON + ROUNDING
        return narrow and not excludes(self.lower, self.exact, self.upper)


def with_bellcert(policy: np.ndarray, epsilon: float, horizon: int | None) -> tuple[float, float]:
    env = Counted(gymnasium.make(ENVIRONMENT))
    result = bc.evaluate(
        bc.from_gymnasium(env, reward_range=(0, 1), access="episodes"),
        policy,
        gamma=GAMMA,
        horizon=horizon,
        epsilon=epsilon,
        delta=DELTA,
        return_range=(0, 1),
        rng=0,
        progress=False,
    )
    return result.start.lower, result.start.upper


def with_pydsmc(policy: np.ndarray, epsilon: float, copies: int, batch: int) -> tuple[float, float]:
    # FrozenLake's step costs less than a message to a subprocess, so the copies run in this one.
    envs = pydsmc.create_eval_envs(
        1, copies, 0, ENVIRONMENT, wrappers=[Counted], vecenv_cls=gymnasium.vector.SyncVectorEnv
    )
    evaluator = pydsmc.Evaluator(envs, log_dir=None, log_level=logging.ERROR)
    value = pydsmc.create_predefined_property(
        "return", epsilon=epsilon, kappa=DELTA, sound=True, bounds=(0, 1), gamma=GAMMA
    )
    evaluator.register_property(value)
    evaluator.eval(
        predict_fn=lambda states, *_: (policy[states], None), num_episodes_per_policy_run=batch
    )
    return value.get_interval()[1]


def timed(tool: Callable[[float], tuple[float, float]], exact: float) -> Run:
    tool(WARM_UP_EPSILON)  # imports and compiled code are loaded outside the time
    Counted.steps, began = 0, time.perf_counter()
    lower, upper = tool(EPSILON)
    return Run(exact, lower, upper, Counted.steps, time.perf_counter() - began)


def main() -> None:
    asked = options(__doc__, rows=False)
    model = bc.Model.from_gymnasium(ENVIRONMENT)
    policy = np.array([model.solve(GAMMA).policy[state] for state in model.states])
    truths = {limit: model.solve(GAMMA, policy, horizon=limit).start for limit in (None, HORIZON)}
    ours = {
        f"Bellcert, `horizon={limit}`": timed(partial(with_bellcert, policy, horizon=limit), value)
        for limit, value in truths.items()
    }
    # One copy wastes no step. Eight, as in its manual, are faster; long batches keep them busy.
    theirs = {
        f"PyDSMC {version('pydsmc')}, {name}": timed(
            partial(with_pydsmc, policy, copies=copies, batch=batch), truths[HORIZON]
        )
        for name, copies, batch in [("one environment", 1, 50), ("eight environments", 8, 800)]
    }
    runs = ours | theirs
    lines = [
        [name, f"{exact:.6f}", f"[{lower:.4f}, {upper:.4f}]", f"{steps:,}", f"{seconds:.2f}"]
        for name, (exact, lower, upper, steps, seconds) in runs.items()
    ]
    targets = []
    for cost in ("steps", "seconds"):
        gain = min(map(attrgetter(cost), theirs.values())) / max(
            map(attrgetter(cost), ours.values())
        )
        wanted = f"PyDSMC's fewest {cost} ÷ Bellcert's most ≥ {LEAST_GAIN}"
        targets.append(Target(wanted, f"{gain:.1f}", gain >= LEAST_GAIN))
    right = sum(run.right for run in runs.values())
    wanted = f"Within ±{EPSILON}, and holds the exact value"
    targets.append(Target(wanted, f"{right} of {len(runs)}", right == len(runs)))
    header = ["Tool", "Exact", "Interval", "Steps", "Seconds"]
    finish("pydsmc", [table(header, lines)], targets, asked.write)


if __name__ == "__main__":
    main()
