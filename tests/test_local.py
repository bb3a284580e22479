"""Theorem 2: the check turns any vector into a bound, and the search finds a tight one."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from known import random_model, random_policy
from scipy import sparse

import bellcert as bc
from bellcert._certificates import local
from bellcert._certificates.evidence import Evidence
from bellcert._planning.search import search
from bellcert._policy import tabulate
from bellcert._problem import Problem, Returns
from bellcert._solve.linear import Resolvent, Rows


def evidence_of(model, gamma, draws, policy=None, seed=0):
    source = model.simulator()
    space = source.space
    weights = None if policy is None else tabulate(policy, space)
    problem = Problem(Returns(gamma, None, source.declared), space, weights)
    pairs, rng = np.arange(space.n_pairs), np.random.default_rng(seed)
    tally = source.draw(space, pairs, np.full(len(pairs), draws), rng, {})
    return Evidence(problem, tally, math.log(0.01))


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    st.integers(0, 10**6),
    st.sampled_from([0.0, 0.5, 0.95, 1.0]),
    st.sampled_from([1, 30, 10**4]),
    st.sampled_from([0.0, 0.01, 1.0, 100.0]),
    st.booleans(),
)
def test_a_lying_solver_cannot_make_a_bound_false(seed, gamma, draws, lie, evaluates):
    model = random_model(seed, ties=seed % 2)
    policy = random_policy(model, seed) if evaluates else None
    evidence, truth = evidence_of(model, gamma, draws, policy, seed), model.solve(gamma, policy)
    for side, sign in enumerate((1, -1)):
        guess = sign * truth.value + lie * np.random.default_rng(seed).normal(-0.5, 1, 5)
        values, q, _ = local.certify(evidence, side, guess, evidence.problem.prior[side])
        assert (values >= sign * truth.value).all()
        assert (q >= sign * truth.q.ravel()).all()


@pytest.mark.parametrize(("gamma", "ending"), [(0.9, 0), (0.9999, 0), (1.0, 0.01)])
def test_the_search_takes_few_backups_and_leaves_little_slack(gamma, ending, monkeypatch):
    model = random_model(1, states=30, ending=ending)
    evidence, truth = evidence_of(model, gamma, 10**7), model.solve(gamma).value
    calls, backup = [], Evidence.backup
    monkeypatch.setattr(Evidence, "backup", lambda *a: calls.append(1) or backup(*a))
    known = evidence.problem.prior
    guess = search(evidence, 0, truth, known)
    assert len(calls) < 15
    values, _, view = local.certify(evidence, 0, guess, known[0])
    steps = 1 / (1 - gamma * (1 - ending))
    assert (values >= truth).all()
    assert (values - truth).max() < 1.5 * steps * view.bonus.max()


def test_the_search_settles_on_a_long_slowly_mixing_ring():
    rng, states = np.random.default_rng(0), 3000
    columns = (np.arange(4 * states)[:, None] // 4 + rng.integers(-3, 4, (4 * states, 5))) % states
    shares = rng.dirichlet(np.ones(5), 4 * states).ravel()
    moves = sparse.csr_array((shares, columns.ravel(), np.arange(4 * states + 1) * 5))
    model = bc.Model.from_arrays(moves, rng.random(4 * states), layout="sas")
    evidence, truth = evidence_of(model, 0.99, 300), model.solve(0.99).value
    guess = search(evidence, 0, truth, evidence.problem.prior)
    assert (local.image(evidence.problem, evidence.backup(guess, 0).ceiling, 0) <= guess).all()
    assert guess.max() < evidence.problem.prior[0].min()


@pytest.mark.parametrize("size", [20, 2000])
@pytest.mark.parametrize("shape", ["mixing", "line"])
@pytest.mark.parametrize("transposed", [False, True])
def test_linear_solves_are_accurate_on_every_kind_of_graph(size, shape, transposed):
    rng = np.random.default_rng(0)
    near = np.clip(np.arange(size)[:, None] + [-1, 0, 1], 0, size - 1)
    columns = near if shape == "line" else rng.integers(size, size=(size, 3))
    rows = Rows(np.full(3 * size, 0.99999 / 3), columns.ravel(), 3 * np.arange(size + 1))
    system, right = np.eye(size) - rows.to_sparse().toarray(), rng.random(size)
    expected = np.linalg.solve(system.T if transposed else system, right)
    assert Resolvent(rows).solve(right, transposed=transposed) == pytest.approx(
        expected, rel=1e-6, abs=1e-4
    )
