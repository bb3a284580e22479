"""Known tables: their layouts, their files, their exact values and their draws."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from quantecon.markov import DiscreteDP
from scipy import sparse, stats

import bellcert as bc


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(st.integers(1, 6), st.integers(1, 4), st.floats(0.01, 0.999), st.integers(0, 99))
def test_every_layout_agrees_with_quantecon(states, actions, gamma, seed):
    rng = np.random.default_rng(seed)
    P, R = (
        rng.dirichlet(np.full(states, 0.3), (states, actions)),
        rng.normal(size=(states, actions)),
    )
    R[:, 1:][rng.random((states, actions - 1)) < 0.2] = -np.inf
    truth, by_action = DiscreteDP(R, P, gamma).solve("pi").v, P.transpose(1, 0, 2)
    for model in (
        bc.Model.from_arrays(P, R, layout="sas"),
        bc.Model.from_arrays(sparse.csr_array(P.reshape(-1, states)), R.ravel(), layout="sas"),
        bc.Model.from_arrays(by_action, R, layout="ass"),
        bc.Model.from_arrays([sparse.csr_array(p) for p in by_action], R.T.ravel(), layout="ass"),
    ):
        solution = model.solve(gamma)
        assert solution.value == pytest.approx(truth, abs=1e-6)
        assert model.solve(gamma, solution.policy).value == pytest.approx(truth, abs=1e-6)


def test_rewards_for_each_outcome():
    P, R = np.full((2, 2), 0.5), np.array([[0, 2], [4, 8]])
    assert bc.Model.from_arrays(P, R, layout="sas").solve(0).value == pytest.approx([1, 6])


def test_frozen_lake_has_three_right_answers():
    lake = bc.Model.from_gymnasium("FrozenLake-v1")
    values = [lake.solve(0.99).start, lake.solve(1, horizon=100).start, lake.solve(1).start]
    assert values == pytest.approx([0.542026, 0.744190, 0.823529], abs=1e-6)


def test_labels_survive_a_file(tmp_path):
    states = [("a", 1), "007"]
    model = bc.Model.from_outcomes(states, None, states[::-1], [1, 1], [2, 3], [0, 1], start="007")
    model.save(tmp_path / "model.npz")
    loaded = bc.Model.load(tmp_path / "model.npz")
    assert (loaded.states, loaded.start) == (states, {"007": 1})
    assert loaded.solve(0.5).value == pytest.approx([3.5, 3])


def test_draws_are_multinomial_at_any_size():
    p = np.array([0.5, 0.3, 0.2 - 1e-6, 1e-6])
    source = bc.Model.from_arrays(np.tile(p, (4, 1)), np.zeros(4), layout="sas").simulator()
    rng, size = np.random.default_rng(0), 10**12
    tally = source.draw(source.space, np.array([2]), np.array([size]), rng, {})
    assert stats.chisquare(tally.count, size * p).pvalue > 0.001


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: bc.Model.from_arrays([[0.9]], [0], layout="sas"), "sum to 0.9"),
        (lambda: bc.Model.from_arrays([[1]], [np.nan], layout="sas"), "make it finite"),
        (lambda: bc.Model.from_arrays([[1]], [0, 0], layout="sas"), "R must have shape"),
        (lambda: bc.Model.from_arrays([[1], [0, 1]], [0], layout="sas"), "array of numbers"),
        (lambda: bc.Model.from_arrays(np.ones((1, 2, 2)) / 2, [0], layout="sas"), "not the layout"),
        (lambda: bc.Model.from_outcomes([0], None, [1], [1], [0]), "has no outcomes"),
        (lambda: bc.Model.from_outcomes([0], None, [0], [1], [0], ["False"]), "True or False"),
        (lambda: bc.Model.from_gymnasium("CartPole-v1"), "publishes no table"),
        (lambda: bc.Model.load(__file__), "cannot be read as a model"),
    ],
)
def test_a_bad_model(build, message):
    with pytest.raises(bc.InputError, match=message):
        build()
