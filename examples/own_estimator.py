"""Error bars and early stopping for an estimator of your own: here, averaged TD(0)."""

import math

import numpy as np

from bellcert import empire


class AveragedTD:
    """Synchronous TD(0) on mini-batches, with Polyak–Ruppert averaging."""

    batch = 1000

    def contract(self, problem: empire.Problem, delta: float) -> empire.Contract:
        # Your promise: the error is at most φ_f·ν/√n + φ_s/n. The bounds are as good as it is.
        log = math.log(2 * problem.D / delta)
        phi_s = problem.H * problem.noise_bound * (log + self.batch)
        return empire.Contract(phi_f=1.5 * math.sqrt(2 * log), phi_s=phi_s)

    def start(self, data: empire.Samples) -> empire.Fit:
        theta = np.full(data.problem.entries, np.mean(data.problem.value_range))
        total = np.zeros_like(theta)

        def fit(n: int, delta: float) -> np.ndarray:
            nonlocal theta, total
            while data.size < n:
                size = min(self.batch, n - data.size)
                theta = data.draw(size).backup(theta)  # data.sweeps(size) gives single draws
                total += size * theta
            return total / n

        return fit


if __name__ == "__main__":
    model = empire.two_state(gamma=0.9, lam=1)
    result = empire.evaluate(model, gamma=0.9, epsilon=0.05, estimator=AveragedTD(), rng=0)
    print(result)
    print("true error:", np.abs(result.value - model.solve(0.9).value).max())
