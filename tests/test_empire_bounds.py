"""EmpIRE's formulas and guarantees, against closed forms, brute force and the truth."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

from bellcert import Model, empire
from bellcert.empire._covariance import NoiseEstimate, streaming_covariance
from bellcert.empire._sampler import Sampler
from bellcert.empire._theorems import Theorem


def example(gamma=0.9, lam=1.0, actions=1):
    return empire.two_state(gamma, lam, actions).simulator(deterministic_rewards=True)


def awkward_model(seed):
    """It terminates, its rewards depend on the next state, and its actions on the state."""
    rng = np.random.default_rng(seed)
    rows = [
        (state, action, successor % 4, p, rng.normal() + 2 * successor, successor == 4)
        for state in range(4)
        for action in range(1 + state % 3)
        for successor, p in enumerate(rng.dirichlet(np.full(5, 0.5)))
    ]
    return Model.from_outcomes(*zip(*rows, strict=True))


MIXED = {0: 0, 1: {0: 0.3, 1: 0.7}, 2: {0: 0.5, 2: 0.5}, 3: 0}


def data_of(source, policy, gamma, seed=0, **options):
    problem = empire.Problem.of(source, policy, gamma, optimizing=False)
    return empire.Samples(Sampler(problem), np.random.default_rng(seed), **options)


@dataclass
class PlugInWith:
    phi_f: float
    phi_s: float = 0.0

    def contract(self, problem, delta):
        return empire.Contract(self.phi_f, self.phi_s)

    def start(self, data):
        return empire.PlugIn().start(data)


def test_check_values():
    model = empire.two_state(0.9, 1, actions=2)
    np.testing.assert_allclose(model.solve(0.9).q, [[9.75, 8.775], [9, 8.1]])
    nu, sigma, _, exact = empire.complexity(model, 0.9)
    assert (nu, sigma) == pytest.approx((0.956066, 0.127475), abs=1e-6)
    assert exact


@pytest.mark.parametrize("actions", [1, 2])
@pytest.mark.parametrize(("gamma", "lam"), [(0.3, 0.5), (0.9, 0), (0.95, 1), (0.99, 1.5)])
def test_closed_forms_of_the_examples(gamma, lam, actions):
    model, H = empire.two_state(gamma, lam, actions), 1 / (1 - gamma)
    absorbed = (1 - H**-lam) * H
    np.testing.assert_allclose(
        model.solve(gamma).value, [absorbed + 0.75 * H ** (1 - lam), absorbed], atol=1e-12
    )
    sigma = math.sqrt(4 * gamma - 1) / 4 * H ** (0.5 - lam)
    assert empire.complexity(model, gamma)[:3] == pytest.approx(
        (0.75 * H * sigma, sigma, H * sigma)
    )


def test_nu_is_the_plug_ins_standard_deviation():
    model, n = awkward_model(0), 10**8
    estimates = [data_of(model, MIXED, 0.8, seed).draw(n).solve() for seed in range(600)]
    spread = math.sqrt(n) * np.std(estimates, axis=0).max()
    assert spread == pytest.approx(empire.complexity(model, 0.8, MIXED).nu, rel=0.1)


def test_nu_is_the_largest_over_all_optimal_policies():
    # Rewards are set so that every action is optimal; (25) is then computed as it is written.
    rng, gamma, S, A = np.random.default_rng(1), 0.8, 3, 2
    P, V = rng.dirichlet(np.ones(S), (S, A)), rng.normal(size=S)
    variance = (gamma**2 * (P @ V**2 - (P @ V) ** 2)).ravel()
    nus = []
    for policy in itertools.product(range(A), repeat=S):
        between_pairs = (P[..., None] * np.eye(A)[list(policy)]).reshape(S * A, S * A)
        G = np.linalg.inv(np.eye(S * A) - gamma * between_pairs)
        nus.append(math.sqrt((G**2 @ variance).max()))
    found = empire.complexity(Model.from_arrays(P, V[:, None] - gamma * P @ V, layout="sas"), gamma)
    assert max(nus) > 1.02 * nus[0]
    assert found.nu == pytest.approx(max(nus))
    assert found.exact
    assert found.nu <= found.h_sigma


def test_too_many_optimal_policies_are_flagged():
    P = np.random.default_rng(0).dirichlet(np.ones(11), (11, 2))
    assert not empire.complexity(Model.from_arrays(P, np.ones((11, 2)), layout="sas"), 0.5).exact


def test_streaming_covariance_is_the_pair_sum():
    data, theta = data_of(awkward_model(1), MIXED, 0.9), np.array([3.0, -1.0, 4.0, 0.5])
    blocks = [block for size in (1, 7, 12) for block in data.sweeps(size)]
    values = np.append(theta, 0)
    Y = np.concatenate([reward + 0.9 * values[successor] for successor, reward in blocks])
    pair_sum = sum(np.outer(a - b, a - b) for a, b in itertools.combinations(Y, 2)) / (20 * 19)
    np.testing.assert_allclose(streaming_covariance(data.problem, blocks, theta), pair_sum)
    np.testing.assert_allclose(data.empirical.variance(theta), np.diag(pair_sum))


def test_replay_gives_the_same_sweeps_and_counts_them():
    data = data_of(awkward_model(1), MIXED, 0.9, replayable=True)
    data.draw(30)
    list(data.sweeps(20))
    covariance = streaming_covariance(data.problem, data.replay(), np.arange(4.0))
    np.testing.assert_allclose(np.diag(covariance), data.empirical.variance(np.arange(4.0)))
    assert (data.size, data.steps) == (50, 2 * 50 * 4)


@pytest.mark.parametrize("full", [False, True])
def test_the_noise_estimate_converges_to_nu(full):
    model = awkward_model(2)
    data = data_of(model, MIXED, 0.8, replayable=full)
    estimate = NoiseEstimate(data, full=full).at(data.draw(100_000).solve(), 10**6)
    assert estimate == pytest.approx(empire.complexity(model, 0.8, MIXED).nu, rel=0.02)


def test_the_error_estimates_are_14_and_32():
    n, asked = 10**6, {"gamma": 0.9, "estimator": PlugInWith(2, 500), "centered": False, "rng": 0}
    result = empire.evaluate(example(), sweeps=n, delta=0.06, **asked)
    tail = 6 * 2 * 0.9 * result.value.max() * 10 * math.sqrt(math.log(16 / 0.02)) / (n - 1)
    assert result.error == pytest.approx(2 * 6**0.5 * 2 * result.standard_error + 1000 / n + tail)
    assert result.samples == 2 * (n + 2 * math.ceil(3200 * math.log(16 / 0.02)))
    assert result.standard_error == pytest.approx(0.956066 / 1000, rel=0.1)

    result = empire.optimize(example(actions=2), sweeps=n, delta=0.06, **asked)
    tail = 8 * 2 * 0.9 * result.q.max() * 10 * math.sqrt(2 * math.log(4 / 0.03)) / (n - 1)
    assert result.error == pytest.approx(2 * 2**0.5 * 2 * result.standard_error + 1000 / n + tail)
    assert result.samples == 4 * n
    assert result.standard_error == pytest.approx(1.27475 / 1000, rel=0.02)


@pytest.mark.parametrize(
    ("model", "policy", "gamma"),
    [
        (empire.two_state(0.9, 1), None, 0.9),
        (empire.two_state(0.99, 0), None, 0.99),
        (empire.two_state(0.9, 1.5, actions=2), None, 0.9),
        (awkward_model(3), MIXED, 0.9),
        (awkward_model(4), None, 0.9),
        (awkward_model(5), MIXED, 0.0),
        (awkward_model(5), None, 0.0),
    ],
)
def test_the_estimate_lies_between_the_error_and_its_ceiling(model, policy, gamma):
    """(15a), (15b), (33a) and (33b), at the smallest n that the theorems accept."""
    optimizing = policy is None and len(model.actions) > 1
    problem = empire.Problem.of(model, policy, gamma, optimizing=optimizing)
    theorem, truth = Theorem.of(problem, empire.PlugIn(), 0.05), model.solve(gamma, policy)
    theta = truth.q[~np.isnan(truth.q)] if optimizing else truth.value
    functionals, n = empire.complexity(model, gamma, policy), theorem.least_sweeps
    noise = functionals.h_sigma if optimizing else functionals.nu
    ceiling = theorem.ceiling(n, noise, problem.b(theta, centered=True))
    failures = 0
    for seed in range(60):
        if optimizing:
            result = empire.optimize(model, gamma=gamma, sweeps=n, rng=seed)
            error = np.nanmax(np.abs(result.q - truth.q))
        else:
            result = empire.evaluate(model, policy, gamma=gamma, sweeps=n, rng=seed)
            error = np.abs(result.value - truth.value).max()
        failures += not error <= result.error <= ceiling
    assert stats.binomtest(failures, 60, 0.05, alternative="greater").pvalue > 0.01


@pytest.mark.parametrize("optimizing", [False, True])
def test_a_reward_too_rare_to_see_is_covered(optimizing):
    model = Model.from_outcomes([0, 0], None, [0, 0], [1 - 1e-5, 1e-5], [0, 1000])
    ask = empire.optimize if optimizing else empire.evaluate
    result = ask(model, gamma=0.5, sweeps=10_000, rng=0)
    assert result.value[0] == 0
    assert result.upper[0] >= model.solve(0.5).value[0] > 0


@pytest.mark.parametrize(
    ("actions", "estimator", "centered", "epochs", "sweeps"),
    [
        (1, PlugInWith(1), False, 1, [92_335, 369_334, 9_233_290]),
        (1, empire.AsPrinted(empire.PlugIn()), False, 1, [289_252, 1_157_001, 28_924_969]),
        (1, empire.PlugIn(), True, 1, [991_482, 3_965_922, 99_147_998]),
        (2, PlugInWith(1), False, 2, [100_452, 401_806, 10_045_137]),
        (2, empire.AsPrinted(empire.PlugIn()), False, 1, [264_129, 1_056_516, 26_412_876]),
        (2, empire.PlugIn(), True, 1, [591_736, 2_366_942, 59_173_529]),
    ],
)
@pytest.mark.parametrize("lam", [1, 1.5])
def test_sweeps_on_the_papers_examples(actions, estimator, centered, epochs, sweeps, lam):
    """For instance, 92,335 = ⌈64H²·log(4S/δ₁)⌉ + 2⌈32H²·log(4S²/δ₁)⌉ at δ₁ = 0.05/6."""
    ask, epsilon = (empire.evaluate, 0.1) if actions == 1 else (empire.optimize, 0.05)
    for gamma, expected in zip((0.9, 0.95, 0.99), sweeps, strict=True):
        asked = {"gamma": gamma, "epsilon": epsilon, "estimator": estimator, "centered": centered}
        result = ask(example(gamma, lam, actions), rng=0, **asked)
        assert (result.samples, len(result.history)) == (2 * actions * expected, epochs)


@pytest.mark.parametrize(("ask", "actions"), [(empire.evaluate, 1), (empire.optimize, 2)])
def test_every_epoch_is_valid_and_the_corollaries_bound_the_last(ask, actions):
    source, asked = example(actions=actions), {"gamma": 0.9, "epsilon": 0.001}
    bound = empire.stopping_bound(source, **asked)
    for seed in range(10):
        result = ask(source, rng=seed, **asked)
        assert all(check.lower <= 9.75 <= check.upper for check in result.history)
        assert result.error <= 0.001 < result.history[-2].error
        assert bound.epochs - 4 <= len(result.history) <= bound.epochs
        assert result.samples == result.history[-1].samples <= bound.samples


@pytest.mark.parametrize(("ask", "actions"), [(empire.evaluate, 1), (empire.optimize, 2)])
def test_printed_steps_predicts_a_run(ask, actions):
    asked = {"gamma": 0.9, "epsilon": 0.002}
    estimator = empire.AsPrinted(empire.PlugIn())
    result = ask(example(actions=actions), estimator=estimator, centered=False, rng=0, **asked)
    assert len(result.history) > 3
    assert empire.printed_steps(empire.two_state(0.9, 1, actions), **asked) == result.samples


def test_shifting_the_rewards_changes_no_centered_bound():
    def error(shift):
        model = Model.from_outcomes(
            [0, 0, 1], None, [0, 1, 0], [0.5, 0.5, 1], np.r_[0, 1, 3] + shift
        )
        return empire.evaluate(model, gamma=0.9, sweeps=10**6, rng=0).error

    assert error(1e4) == pytest.approx(error(0), rel=1e-5)


def test_the_policy_gap_covers_a_wrong_choice():
    model = Model.from_outcomes(
        [0] * 3, [0, 0, 1], [0] * 3, [0.5, 0.5, 1], reward=[0, 1, 0.5 - 1e-4]
    )
    results = [empire.optimize(model, gamma=0.8, epsilon=0.1, rng=seed) for seed in range(10)]
    losses = [2.5 - model.solve(0.8, result.policy).value[0] for result in results]
    assert max(losses) > 4e-4
    assert all(loss <= r.policy_gap for loss, r in zip(losses, results, strict=True))
    assert empire.optimize(model, gamma=0.8, epsilon=1e-5, rng=0).policy_gap == 0
