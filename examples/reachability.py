"""Is a message lost less than once in a hundred? Sampling stops as soon as that is decided."""

import numpy as np

import bellcert as bc

TRIES, DROP = 4, 0.2


def send(failures: int, _: None, rng: np.random.Generator) -> tuple[int, float, bool]:
    """A reward of 1 on losing the message makes the value a probability."""
    if rng.random() >= DROP:
        return failures, 0.0, True
    lost = failures + 1 == TRIES
    return failures + 1, float(lost), lost


link = bc.Simulator(send, states=TRIES, reward_range=(0, 1), start=0)
result = bc.evaluate(link, gamma=1, threshold=0.01, return_range=(0, 1), rng=0)
print(result)
