"""Every form of a policy means the same."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from data.simulators import CELLS, Counted, climb, holds, ladder, ladder_value

import bellcert as bc

PAYS_ITS_ACTION = bc.Model.from_arrays(np.full((2, 2, 2), 0.5), [[0, 1], [0, 1]], layout="sas")
OWN_RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("policy", "mean"),
    [
        ([0, 1], 0.5),
        (np.array([1, 1]), 1),
        (np.array([[0.25, 0.75 + 2e-16]] * 2), 0.75),
        ({0: 1, 1: {0: 0.5, 1: 0.5}}, 0.75),
        (defaultdict(lambda: 1), 1),
        (lambda state: np.int64(state), 0.5),
        (lambda state: {0: 0.9, 1: 0.1}, 0.1),
    ],
)
def test_each_form(policy, mean):
    start = {0: 0.5, 1: 0.5}
    result = bc.evaluate(PAYS_ITS_ACTION, policy, gamma=0.5, epsilon=0.02, start=start, rng=0)
    assert holds(result, 2 * mean)


def test_one_mapping_for_each_step():
    stages = [{0: action, 1: action} for action in (1, 0, 1)]
    result = bc.evaluate(
        PAYS_ITS_ACTION, stages, gamma=0.5, horizon=3, epsilon=0.02, start=0, rng=0
    )
    assert holds(result, 1.25)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (None, "needs a policy"),
        ([0], "1 entries but there are 2 states"),
        ([0, 2], "takes action 2 in state 1"),
        (np.ones((2, 3)) / 3, r"must have shape \(2, 2\)"),
        (np.full((2, 2), 0.4), "sum to 1"),
        ({0: {0: "half"}}, "sum to 1"),
        ({0: 0}, "no action for state 1"),
        ({"0": 0}, "no action for any state"),
        (pd.Series({1: 0, 0: 1}), "A frame is not a policy"),
        ("up", "A policy is a sequence"),
        (lambda state: OWN_RNG.integers(2), "draws its action at random"),
    ],
)
def test_a_bad_policy(policy, message):
    with pytest.raises(bc.InputError, match=message) as caught:
        bc.evaluate(PAYS_ITS_ACTION, policy, gamma=0.5, epsilon=0.1, rng=0)
    assert not hasattr(caught.value, "result")


def test_a_discovered_state_without_an_entry_keeps_the_bounds_so_far():
    policy, counted = dict.fromkeys(CELLS, "push"), Counted(climb)

    def step(state, action, rng):
        row = counted(state, action, rng)
        return ("roof", 0.0, False) if counted.calls == 3000 else row

    with pytest.raises(bc.InputError, match="no action for state 'roof'") as caught:
        bc.evaluate(ladder(step, states=None), policy, gamma=0.8, epsilon=0.01, rng=0)
    assert holds(caught.value.result, ladder_value(0.8, policy))
    assert caught.value.result.error < 1
