"""Accuracy and speed of EmpIRE's base algorithms. Exits with 1 if a target is missed.

OPENBLAS_NUM_THREADS=1 python benchmarks/empire_estimators.py
"""

import sys
import time
from collections.abc import Callable

import numpy as np

from bellcert import Model, empire
from bellcert.empire._sampler import Sampler
from bellcert.empire._variance_reduced import run_round

MOST_ERROR_RATIO = 1.35
LEAST_UPDATES_PER_SECOND = 3e7
TRIALS = {0.9: 1000, 0.99: 100}  # by discount
SIZES = [
    ("ROOT-SA", empire.RootSA(), 6),
    ("ROOT-SA", empire.RootSA(), 20),
    ("ROOT-SA", empire.RootSA(), 100),
    ("variance-reduced", empire.VarianceReduced(), 500),
    ("variance-reduced", empire.VarianceReduced(), 1000),
]


def random_model(states: int, actions: int, branching: int) -> Model:
    rng = np.random.default_rng(0)
    pairs = states * actions
    state, action = np.divmod(np.repeat(np.arange(pairs), branching), actions)
    successor = np.concatenate([rng.choice(states, branching, replace=False) for _ in range(pairs)])
    probability = rng.dirichlet(np.ones(branching), pairs).ravel()
    reward = np.repeat(rng.random(pairs), branching)
    return Model.from_outcomes(state, action, successor, probability, reward)


def empty_data(model: Model, gamma: float, seed: int) -> empire.Samples:
    problem = empire.Problem.of(model, None, gamma, optimizing=True)  # one action: evaluation
    return empire.Samples(Sampler(problem), np.random.default_rng(seed))


def error_ratio(model: Model, gamma: float, estimator: empire.Estimator, multiple: int) -> float:
    """RMS error over that of the plug-in on the same sweeps."""
    truth, squares = model.solve(gamma).q.ravel(), np.zeros(2)
    for seed in range(TRIALS[gamma]):
        data = empty_data(model, gamma, seed)
        theta = estimator.start(data)(data.problem.horizons_squared(multiple), 0.05)
        squares += np.abs([theta - truth, data.empirical.solve() - truth]).max(axis=1) ** 2
    return float(np.sqrt(squares[0] / squares[1]))


def accuracy() -> bool:
    cases = [
        (f"{name}, γ = {gamma}", model, gamma)
        for gamma in TRIALS
        for name, model in (
            ("chain", empire.two_state(gamma, 1)),
            ("Example 1", empire.two_state(gamma, 1, actions=2)),
            ("20 states", random_model(20, 1, 20)),
        )
    ]
    print("| Estimator | n |", " | ".join(name for name, _, _ in cases), "|")
    worst = 0.0
    for name, estimator, multiple in SIZES:
        ratios = [error_ratio(model, gamma, estimator, multiple) for _, model, gamma in cases]
        print(f"| {name} | {multiple}H² |", " | ".join(f"{r:.2f}" for r in ratios), "|", flush=True)
        worst = max(worst, *ratios)
    return worst <= MOST_ERROR_RATIO


def compiled_root_sa(model: Model, sweeps: int) -> None:
    empire.RootSA(burn_in=1, warm_start=False).start(empty_data(model, 0.9, 0))(sweeps, 0.05)


def compiled_q_learning(model: Model, sweeps: int) -> None:
    """Only the sequential steps: the batches are multinomial draws, which would flatter it."""
    data = empty_data(model, 0.9, 0)
    run_round(data, np.zeros(data.problem.entries), batch=1, steps=sweeps)


def numpy_operators(model: Model) -> Callable[[], Callable[[np.ndarray], np.ndarray]]:
    """A function that draws one sweep and returns its noisy Bellman operator."""
    table, rng = model.table, np.random.default_rng(0)
    cumulative = table.probability.reshape(table.space.n_pairs, -1).cumsum(axis=1)[:, :-1]

    def draw() -> Callable[[np.ndarray], np.ndarray]:
        picks = table.pointer[:-1] + (rng.random((len(cumulative), 1)) > cumulative).sum(axis=1)
        reward, successor = table.reward[picks], table.successor[picks]
        return lambda q: reward + 0.9 * q.reshape(len(model.states), -1).max(axis=1)[successor]

    return draw


def numpy_root_sa(model: Model, sweeps: int) -> None:
    draw = numpy_operators(model)
    theta = old = v = np.zeros(model.table.space.n_pairs)
    for t in range(1, sweeps + 1):
        operator = draw()
        v = operator(theta) - theta + (t - 1) / t * (v - operator(old) + old)
        theta, old = theta + v / t**0.5, theta


def numpy_q_learning(model: Model, sweeps: int) -> None:
    draw = numpy_operators(model)
    theta = anchor = np.zeros(model.table.space.n_pairs)
    recentred = draw()(anchor)
    for k in range(1, sweeps + 1):
        operator = draw()
        theta = theta + (operator(theta) - operator(anchor) + recentred - theta) / (1 + 0.1 * k)


def rate(loop: Callable[[Model, int], None], model: Model, sweeps: int) -> float:
    """Pair updates per second of processor time: the median of five, after compilation."""
    loop(model, 10)
    seconds = []
    for _ in range(5):
        began = time.process_time()
        loop(model, sweeps)
        seconds.append(time.process_time() - began)
    return sweeps * model.table.space.n_pairs / float(np.median(seconds))


def speed() -> bool:
    print("| Estimator | States | Compiled | NumPy loop |")
    slowest = np.inf
    for name, compiled, plain in (
        ("ROOT-SA", compiled_root_sa, numpy_root_sa),
        ("variance-reduced", compiled_q_learning, numpy_q_learning),
    ):
        for states in (2, 1000):
            model = random_model(states, 2, min(states, 5))
            fast = rate(compiled, model, 10**7 // states)
            print(f"| {name} | {states:,} | {fast:.1e} | {rate(plain, model, 2000):.1e} |")
            slowest = min(slowest, fast)
    return slowest >= LEAST_UPDATES_PER_SECOND


if __name__ == "__main__":
    sys.exit(0 if all([speed(), accuracy()]) else 1)
