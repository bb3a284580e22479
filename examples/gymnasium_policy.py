"""What is sticking at 17 worth in Blackjack? The environment is only reset and stepped."""

import bellcert as bc


def stick_at_17(hand: tuple[int, int, int]) -> int:
    return int(hand[0] < 17)


result = bc.evaluate(bc.from_gymnasium("Blackjack-v1"), stick_at_17, gamma=1, epsilon=0.05, rng=0)
print(result)
