"""The base algorithms against their recursions, written out plainly, and the draws they get."""

import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from test_empire_bounds import MIXED, awkward_model, data_of, example

from bellcert import InputError, empire
from bellcert.empire._lottery import Lottery
from bellcert.empire._sampler import Sampler
from bellcert.empire._variance_reduced import tuning

ESTIMATORS = [
    empire.RootSA(),
    empire.RootSA(step_size=0.3, burn_in=50),
    empire.RootSA(restarts=5, warm_start=False),
    empire.VarianceReduced(),
]


def replayable(gamma):
    problem = empire.Problem.of(awkward_model(0), None, gamma, optimizing=True)
    return empire.Samples(Sampler(problem), np.random.default_rng(0), replayable=True)


def operators(data):
    """The noisy Bellman operator of each sweep in `data`."""
    owner = data.problem.space.pair_state

    def operator(successor, reward):
        return lambda q: (
            reward
            + data.problem.gamma
            * np.array([0 if x < 0 else q[owner == x].max() for x in successor])
        )

    return [operator(*sweep) for block in data.replay() for sweep in zip(*block, strict=True)]


def plain_root_sa(J, theta, burn_in, step_size):
    v, old = np.mean([J_t(theta) - theta for J_t in J[:burn_in]], axis=0), theta
    for t, J_t in enumerate(J[burn_in:], burn_in + 1):
        v = J_t(theta) - theta + (t - 1) / t * (v - J_t(old) + old)
        theta, old = theta + (step_size or t**-0.5) * v, theta
    return theta


@pytest.mark.parametrize(("step_size", "restarts"), [(None, 0), (0.2, 0), (None, 2)])
def test_root_sa_is_its_recursion_across_epochs(step_size, restarts):
    data = replayable(0.9)
    estimator = empire.RootSA(burn_in=5, step_size=step_size, restarts=restarts, warm_start=False)
    fit = estimator.start(data)
    fit(40, 0.05)
    found, J, theta = fit(90, 0.05), operators(data), np.zeros(7)
    for restart in range(restarts):
        theta = plain_root_sa(J[10 * restart : 10 * restart + 10], theta, 5, step_size)
    np.testing.assert_allclose(found, plain_root_sa(J[10 * restarts :], theta, 5, step_size))


def test_variance_reduction_is_its_recursion():
    data = replayable(0.1)
    found = empire.VarianceReduced(warm_start=False).start(data)(2000, 0.05)
    steps, batches = tuning(data.problem, 2000, 0.05)
    assert (steps, batches) == (250, [300, 1200])
    J, anchor = iter(operators(data)), np.zeros(7)
    for batch in batches:
        recentred, q = np.mean([next(J)(anchor) for _ in range(batch)], axis=0), anchor
        for k in range(1, steps + 1):
            J_k, step = next(J), 1 / (1 + 0.9 * k)
            q = (1 - step) * q + step * (J_k(q) - J_k(anchor) + recentred)
        anchor = q
    np.testing.assert_allclose(found, anchor)


@pytest.mark.parametrize(
    ("estimator", "sweeps"),
    [
        (empire.RootSA(), 600),
        (empire.RootSA(restarts=5, warm_start=False), 10_000),
        (empire.VarianceReduced(), 50_000),
    ],
)
def test_error_is_close_to_the_plug_ins(estimator, sweeps):
    source, squares = example(), np.zeros(2)
    for seed in range(150):
        data = data_of(source, None, 0.9, seed)
        theta = estimator.start(data)(sweeps, 0.05)
        squares += (np.array([theta[0], data.empirical.solve()[0]]) - 9.75) ** 2
    assert np.sqrt(squares[0] / squares[1]) < 1.35


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_each_estimator_is_covered_over_several_epochs_conditionally(estimator):
    model, asked = awkward_model(1), {"gamma": 0.6, "epsilon": 0.2, "estimator": estimator}
    evaluated = empire.evaluate(model, MIXED, rng=0, **asked)
    optimized = empire.optimize(model, rng=0, **asked)
    assert np.abs(evaluated.value - model.solve(0.6, MIXED).value).max() <= evaluated.error
    assert np.nanmax(np.abs(optimized.q - model.solve(0.6).q)) <= optimized.error
    for result in (evaluated, optimized):
        assert result.certified
        assert len(result.history) > 1
        assert "conditional" in result.notes[0]


def test_only_the_plug_in_itself_is_unconditional():
    class Mine(empire.PlugIn):
        pass

    def notes(estimator):
        return empire.evaluate(example(), gamma=0.9, epsilon=1, estimator=estimator, rng=0).notes

    assert notes(empire.PlugIn()) == ()
    assert "conditional" in notes(Mine())[0]
    assert "conditional" in notes(empire.AsPrinted(empire.PlugIn()))[0]


@pytest.mark.parametrize("estimator", [empire.RootSA(), empire.VarianceReduced()])
def test_memory_does_not_grow_with_n(estimator):
    def peak(sweeps):
        tracemalloc.start()
        try:
            empire.evaluate(example(), gamma=0.9, sweeps=sweeps, estimator=estimator, rng=0)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10**6)  # compiles
    assert peak(10**7) < 1.2 * peak(10**6)


def test_the_example_of_a_users_estimator():
    script = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "own_estimator.py"))
    result = empire.evaluate(
        example(), gamma=0.9, epsilon=0.05, estimator=script["AveragedTD"](), rng=0
    )
    assert np.abs(result.value - [9.75, 9]).max() <= result.error <= 0.05
    assert "conditional" in result.notes[0]


@pytest.mark.parametrize(
    ("contract", "drawn", "theta", "message"),
    [
        (lambda: (2.0, 0.0), 0, [0, 0], "return empire.Contract"),
        (lambda: empire.Contract(0.5, 0), 0, [0, 0], "phi_f must be"),
        (lambda: empire.Contract(1, -1), 0, [0, 0], "phi_s must be"),
        (lambda: empire.Contract(1, 0), -1, [0, 0], "Draw n − data.size"),
        (lambda: empire.Contract(1, 0), 0, [0], "2 finite numbers"),
        (lambda: empire.Contract(1, 0), 0, [0, np.nan], "2 finite numbers"),
    ],
)
def test_a_broken_estimator_is_refused(contract, drawn, theta, message):
    class Broken:
        def contract(self, problem, delta):
            return contract()

        def start(self, data):
            return lambda n, delta: data.draw(n + drawn) and theta

    with pytest.raises(InputError, match=message):
        empire.evaluate(example(), gamma=0.9, epsilon=1, estimator=Broken(), rng=0)


@pytest.mark.parametrize(
    "bad", [{"burn_in": 0}, {"step_size": 0}, {"step_size": 2}, {"restarts": -1}]
)
def test_bad_tuning_is_refused(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        empire.RootSA(**bad)


def test_a_lottery_follows_its_probabilities():
    rng, sizes, times = np.random.default_rng(0), [1, 2, 7, 30], 200_000
    probability = np.concatenate([rng.dirichlet(np.ones(size)) for size in sizes])
    row = np.repeat(np.arange(4), sizes)
    lottery = Lottery(row, probability)
    picks = lottery.picks(times, rng)
    assert (row[picks] == np.arange(4)).all()
    for counts in (np.bincount(picks.ravel(), minlength=40), lottery.counts(times, rng)):
        assert stats.chisquare(counts, times * probability, ddof=3).pvalue > 0.001
