"""An ordinary Q-learning loop that stops once its own table is certified, from its own steps."""

import gymnasium
import numpy as np

import bellcert as bc

GAMMA, EPSILON, LAKE = 0.8, 0.1, ["SF", "FG"]

monitor = bc.Monitor(gamma=GAMMA, states=4, actions=4, reward_range=(0, 1), return_range=(0, 1))
env = monitor.wrap(gymnasium.make("FrozenLake-v1", desc=LAKE))
rng, Q, visits = np.random.default_rng(0), np.zeros((4, 4)), np.zeros((4, 4))
state, _ = env.reset(seed=0)

while (result := monitor.result()).error_of(Q) > EPSILON:
    for _ in range(2000):
        action = rng.integers(4) if rng.random() < 0.5 else Q[state].argmax()
        after, reward, terminated, truncated, _ = env.step(action)
        visits[state, action] += 1
        target = reward + GAMMA * Q[after].max() * (not terminated)
        Q[state, action] += (target - Q[state, action]) / visits[state, action] ** 0.7
        state = env.reset()[0] if terminated or truncated else after

print(f"After {result.samples:,} steps, Q is within {result.error_of(Q):.3f} of the optimum.")
