"""How much should a shop order each day? The simulator is one plain function."""

import numpy as np

import bellcert as bc

SHELF, PRICE, COST, STORAGE = 4, 3.0, 1.0, 0.2


def day(stock: int, order: int, rng: np.random.Generator) -> tuple[int, float, bool]:
    sold = min(stock + order, rng.poisson(1.5))
    left = stock + order - sold
    return left, PRICE * sold - COST * order - STORAGE * left, False


shop = bc.Simulator(
    day,
    states=SHELF + 1,
    actions=lambda stock: SHELF - stock + 1,
    reward_range=(-(COST + STORAGE) * SHELF, PRICE * SHELF),
    terminates=False,
)
result = bc.optimize(shop, gamma=0.9, epsilon=0.5, start=0, rng=0)
print(result)
print("orders by stock:", result.policy)
