"""Small simulators with known values, and a way to compare the results of two runs."""

import numpy as np

import bellcert as bc

P_UP = {"rest": 0.3, "push": 0.7}
CELLS = [("cell", height) for height in range(3)]


def climb(state, action, rng):
    height = min(state[1] + 1, 2) if rng.random() < P_UP[action] else 0
    return ("cell", height), height / 2 - 0.1 * (action == "push"), False


def ladder(step=climb, **options):
    given = {"states": CELLS, "actions": list(P_UP), "reward_range": (-0.1, 1), "start": CELLS[0]}
    return bc.Simulator(step, **given | options)


def ladder_value(gamma, policy=None, **options):
    rows = [
        (state, action, ("cell", height), p, height / 2 - 0.1 * (action == "push"))
        for state in CELLS
        for action, up in P_UP.items()
        for height, p in ((min(state[1] + 1, 2), up), (0, 1 - up))
    ]
    model = bc.Model.from_outcomes(*zip(*rows, strict=True), start=CELLS[0])
    return model.solve(gamma, policy, **options).start


def queue(length, action, rng):
    after = length + (rng.random() < 0.4) - (length > 0 and rng.random() < 0.45 + action / 4)
    return after, -min(length, 10) / 10 - 0.2 * action, False


class Counted:
    """`step`, counting its calls, and raising `error` at call number `fail_at`."""

    def __init__(self, step=climb, fail_at=None, error=None):
        self.step, self.calls, self.fail_at, self.error = step, 0, fail_at, error

    def __call__(self, state, action, rng):
        self.calls += 1
        if self.calls == self.fail_at:
            raise self.error
        return self.step(state, action, rng)


def holds(result, truth):
    return result.start.lower - 1e-12 <= truth <= result.start.upper + 1e-12


def essence(result):
    """Everything in a result but the time that it took."""
    bounds = [np.asarray(array, float).tobytes() for array in (result.lower, result.q_upper)]
    checks = [check[:-1] for check in result.history]
    return result.start, result.policy, result.stop_reason, result.standard_error, checks, bounds
