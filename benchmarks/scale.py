"""Large models: one local certificate from cold beside a plain solve, and a whole run.

    python benchmarks/scale.py [--write]

Every measurement runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import math
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from publish import publish
from scipy import sparse

import bellcert as bc
from bellcert._analysis import Analysis, Budget, Knowledge
from bellcert._problem import Problem, Returns

ACTIONS, SUCCESSORS, DRAWS = 4, 5, 10**6
SHAPES = {"mixing": 0.99, "slowly mixing": 0.99}
EPSILON = 0.5
REPEATS = 3  # of the short measurements; the fastest counts


def table(shape, pairs):
    """Successors anywhere, or within three steps on a ring. Rewards are uniform."""
    rng, states = np.random.default_rng(0), pairs // ACTIONS
    if shape == "mixing":
        columns = rng.integers(states, size=(pairs, SUCCESSORS))
    else:
        steps = rng.permuted(np.tile(np.arange(-3, 4), (pairs, 1)), axis=1)[:, :SUCCESSORS]
        columns = (np.arange(pairs)[:, None] // ACTIONS + steps) % states
    shares = rng.dirichlet(np.ones(SUCCESSORS), pairs)
    pointer = np.arange(pairs + 1) * SUCCESSORS
    moves = sparse.csr_array((shares.ravel(), columns.ravel(), pointer), shape=(pairs, states))
    return moves, rng.random(pairs)


def source(shape, pairs):
    return bc.Model.from_arrays(*table(shape, pairs), layout="sas", start=0).simulator()


def timed(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def plain_solve(shape, pairs):
    """Seconds of the fastest of QuantEcon's and mdpsolver's methods, to an error of 1e-3."""
    import mdpsolver
    from quantecon.markov import DiscreteDP

    def quantecon(size):
        moves, rewards = table(shape, size)
        problem = DiscreteDP(rewards, moves, SHAPES[shape], *np.divmod(np.arange(size), ACTIONS))
        return timed(lambda: problem.solve("mpi", epsilon=1e-3, max_iter=10**4))

    quantecon(400)  # compiles it
    moves, rewards = table(shape, pairs)
    solver, nested = mdpsolver.model(), (-1, ACTIONS, SUCCESSORS)
    solver.mdp(
        discount=SHAPES[shape],
        rewards=rewards.reshape(-1, ACTIONS).tolist(),
        tranMatProbs=moves.data.reshape(nested).tolist(),
        tranMatColumns=moves.indices.reshape(nested).tolist(),
    )
    times = {
        "mdpsolver": timed(lambda: solver.solve(tolerance=1e-3)),
        "QuantEcon": quantecon(pairs),
    }
    return min((seconds, name) for name, seconds in times.items())


def certificate(shape, pairs):
    """Seconds for the plug-in solution and both sides of the local certificate, from no bounds."""

    def check(size):
        model = source(shape, size)
        problem = Problem(Returns(SHAPES[shape], None, model.declared), model.space)
        analysis = Analysis(problem, Knowledge.initial(problem, Budget(math.log(0.05))))
        rng = np.random.default_rng(1)
        analysis.add(model.draw(model.space, np.arange(size), np.full(size, DRAWS), rng, {}))
        return timed(analysis.check), analysis.known.values.sum(axis=0).max() / 2

    check(4000)  # loads the compiled code
    return check(pairs)


def whole_run(shape, pairs):
    """Seconds, samples and peak bytes of an optimisation, the model itself included."""
    model, began = source(shape, pairs), time.perf_counter()
    result = bc.optimize(model, gamma=SHAPES[shape], epsilon=EPSILON, rng=0, progress=False)
    assert result.certified
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.perf_counter() - began, result.samples, peak


def apart(function, *arguments):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update docs/benchmarks.md")
    write = parser.parse_args().write
    lines = [
        "| Model | Pairs | Fastest plain solve | Certificate (error) | Ratio "
        "| Whole run | Its steps | Its peak memory |",
        "|---|--:|--:|--:|--:|--:|--:|--:|",
    ]
    missed = False
    for shape in SHAPES:
        costs = []
        for pairs in (10**5, 10**6):
            plain, peer = min(apart(plain_solve, shape, pairs) for _ in range(REPEATS))
            ours, error = min(apart(certificate, shape, pairs) for _ in range(REPEATS))
            seconds, samples, peak = apart(whole_run, shape, pairs)
            costs.append(np.array([ours, seconds, peak]))
            lines.append(
                f"| {shape} | {pairs:,} | {plain:.2f} s ({peer}) | {ours:.2f} s ({error:.2f}) "
                f"| {ours / plain:.1f}× | {seconds:.1f} s | {samples:.1e} | {peak / 1e9:.2f} GB |"
            )
            print(lines[-1], flush=True)
        growth = costs[1] / costs[0]
        lines.append("| growth | 10× | | {:.1f}× | | {:.1f}× | | {:.1f}× |".format(*growth))
        missed |= ours > 10 * plain or peak > 2e9 or growth.max() > 15
    print("\n".join(lines))
    if write:
        publish("scale", "\n".join(lines))
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
